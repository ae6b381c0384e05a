// Quadd is the controller, the agent and the gateway. It also does the work of
// the commands that would make quad slow to start, such as up, down and join.
package main

import (
	"os"

	"quad/internal/cli"
	"quad/internal/cli/quadd"
)

func main() {
	p := cli.NewProcess("quadd", os.Args[1:])
	os.Exit(p.Status(quadd.Run(p)))
}
