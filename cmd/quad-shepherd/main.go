// Quad-shepherd runs and watches jobs on a node. The node's agent starts it.
package main

import (
	"log"
	"os"
	"runtime"

	"quad/internal/shepherd"
)

// The first thread stays with main, so that the shepherd gets another.
func init() { runtime.LockOSThread() }

func main() {
	config, err := shepherd.ParseArguments(os.Args[1:])
	if err == nil {
		done := make(chan error)
		go func() { done <- shepherd.Serve(config) }()
		err = <-done
	}
	if err != nil {
		log.Fatalf("quad-shepherd: %v", err)
	}
}
