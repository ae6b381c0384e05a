// Package quadd is the command line of quadd: the daemons, and the commands
// that quad hands over.
package quadd

import (
	"github.com/spf13/cobra"

	"quad/internal/cli"
	"quad/internal/cli/admin"
	"quad/internal/cli/simulate"
)

// Run carries out the process's command line.
func Run(p *cli.Process) error {
	root := &cobra.Command{
		Use:               "quadd",
		Short:             `Quad's daemons. "quad up" starts them.`,
		SilenceErrors:     true,
		SilenceUsage:      true,
		CompletionOptions: cobra.CompletionOptions{DisableDefaultCmd: true},
	}
	root.AddCommand(controllerCommand(p), agentCommand(p), gatewayCommand(p), linkCommand(), admin.Version(p))
	for _, command := range []*cobra.Command{
		admin.Up(func() error { return up(p) }),
		admin.Down(func(options admin.DownOptions) error { return down(p, options) }),
		admin.Join(func(options admin.JoinOptions) error { return join(p, options) }),
		admin.Doctor(func(options admin.DoctorOptions) error { return examine(p, options) }),
		admin.CapUsers(func(options admin.CapOptions) error { return capUsers(p, options) }),
		admin.PAM(func(options admin.PAMOptions) error { return pam(p, options) }),
		admin.Import(func(options admin.ImportOptions) error { return importConf(p, options) }),
		admin.Simulate(func(options admin.SimulateOptions) error { return simulate.Run(p, options) }),
	} {
		command.PreRun = func(*cobra.Command, []string) { p.Name = "quad" } // what the user typed
		root.AddCommand(command)
	}
	root.SetArgs(p.Args)
	root.SetOut(p.Stdout)
	root.SetErr(p.Stderr)
	return root.Execute()
}
