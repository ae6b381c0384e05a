package request

import (
	"strings"

	"quad/internal/cli"
)

// Variables looks up the variables of a command's options, which begin with
// prefix, and the other names that two of them have.
func Variables(p *cli.Process, prefix string) func(string) (string, bool) {
	// Few variables are options, and there are many options to look up.
	relevant := &cli.Process{}
	for _, entry := range p.Env {
		if strings.HasPrefix(entry, prefix) || strings.HasPrefix(entry, "SLURM_") {
			relevant.Env = append(relevant.Env, entry)
		}
	}
	return func(name string) (string, bool) {
		value, set := relevant.LookupEnv(name)
		switch name = strings.TrimPrefix(name, prefix); {
		case set:
		case name == "CLUSTERS":
			return relevant.LookupEnv("SLURM_CLUSTERS")
		case name == "HINT" && relevant.Getenv("SLURM_JOB_ID") == "": // in a job, it is for that job's steps
			return relevant.LookupEnv("SLURM_HINT")
		}
		return value, set
	}
}
