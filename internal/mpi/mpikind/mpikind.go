// Package mpikind names the values of srun's --mpi option. It stands apart from package mpi so that
// commands can check the option without linking the servers.
package mpikind

import (
	"fmt"
	"strings"
)

// Kind says which start-up protocols a step's tasks are served. Its text is fit to send and to store.
type Kind string

// The kinds.
const (
	// Default serves PMI-1 and PMI-2, and PMIx too if the step has two or more tasks and quad-pmix is installed.
	Default Kind = ""
	// None serves nothing.
	None Kind = "none"
	// PMI2 serves PMI-1 and PMI-2, and PMIx as Default does.
	PMI2 Kind = "pmi2"
	// PMIx serves all three, and fails where quad-pmix is missing.
	PMIx Kind = "pmix"
)

// List is what "srun --mpi=list" prints. Scripts search it for the name of a kind.
const List = "MPI plugin types are...\n\tnone\n\tpmi2\n\tpmix\n"

// Parse reads a value of --mpi or SLURM_MPI_TYPE, other than "list". The empty text is Default.
func Parse(text string) (Kind, error) {
	switch kind := Kind(strings.TrimPrefix(text, "mpi/")); kind {
	case Default, None, PMI2, PMIx:
		return kind, nil
	case "pmix_v2", "pmix_v3", "pmix_v4", "pmix_v5", "pmix_v6":
		// The PMIx library agrees on a version with each client.
		return PMIx, nil
	}
	return Default, fmt.Errorf("%q is not a kind of MPI that Quad serves; use none, pmi2 or pmix, or leave --mpi out to serve either MPI", text)
}
