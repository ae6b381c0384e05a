//go:build pmix

// Quad-pmix serves PMIx, which Open MPI needs, to the steps on a node. A shepherd starts it.
// It is optional, and is built with cgo and the tag "pmix".
package main

import (
	"log"
	"os"

	"quad/internal/mpi/pmix/helper"
	"quad/internal/mpi/pmix/openpmix"
)

func main() {
	if err := helper.Main(os.Args[1:], openpmix.Start); err != nil {
		log.Fatalf("quad-pmix: %v", err)
	}
}
