// Package version names this release.
package version

// Quad is the release of these programs.
const Quad = "0.1.0"

// Slurm is the release of Slurm whose commands Quad answers as. Tools parse it.
const Slurm = "26.05.3"
