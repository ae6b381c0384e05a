package slurm

import "quad/internal/cli/option"

// FederationOptions returns the options that choose between a cluster and its
// federation. A cluster of Quad's is in none, so each selects the same jobs.
func FederationOptions[T any]() option.Table[T] {
	const help = "show this cluster, which is in no federation"
	same := func(*T, string) error { return nil }
	return option.Table[T]{
		{Long: "local", Help: help, Set: same},
		{Long: "federation", Help: help, Set: same},
		{Long: "sibling", Help: help, Set: same},
	}
}
