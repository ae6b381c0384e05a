package admin

import (
	"errors"

	"github.com/spf13/cobra"

	"quad/internal/home"
)

// JoinOptions is the command line of "quad join".
type JoinOptions struct{ Address, Token, Name string }

// Join declares "quad join".
func Join(run func(JoinOptions) error) *cobra.Command {
	var options JoinOptions
	command := &cobra.Command{
		Use:   "join ADDRESS TOKEN",
		Short: "Add this machine to a cluster",
		Long: `Make a key, have the controller at ADDRESS certify it, and start this machine's daemons.
"quad node token", on the controller, prints the whole command. Afterwards "quad up",
"quad down" and "quad status" act on this machine's part of that cluster.`,
		Example:           "  quad join head:7817 quad_...\n  quad join --name gpu1 head:7817 quad_...",
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(_ *cobra.Command, args []string) error {
			if len(args) != 2 {
				return errors.New(`give an address and a token; "quad node token", on the controller, prints both`)
			}
			options.Address, options.Token = args[0], args[1]
			return run(options)
		},
	}
	command.Flags().StringVar(&options.Name, "name", "", "join as node `NAME` (default: the token's name, or else the host name)")
	return command
}

// DoctorOptions is the command line of "quad doctor".
type DoctorOptions struct {
	Users []string
	JSON  bool
}

// Doctor declares "quad doctor".
func Doctor(run func(DoctorOptions) error) *cobra.Command {
	var options DoctorOptions
	command := &cobra.Command{
		Use:   "doctor",
		Short: "Find what is wrong with the cluster, and say what to do",
		Long: `Check the settings, the daemons, disk space, cgroups, and each machine's link, clock,
release and accounts. The exit status is 1 if anything has failed, and else 0.`,
		Example:           "  quad doctor\n  quad doctor --user ada,bob --json",
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              func(*cobra.Command, []string) error { return run(options) },
	}
	command.Flags().StringSliceVar(&options.Users, "user", nil, "also look for the accounts `NAMES` on every machine (administrators only)")
	command.Flags().BoolVar(&options.JSON, "json", false, "print JSON")
	return command
}

// CapOptions is the command line of "quad cap-users".
type CapOptions struct {
	CPUs, Processes uint
	Memory          string
	Print           bool
}

// CapUsers declares "quad cap-users".
func CapUsers(run func(CapOptions) error) *cobra.Command {
	var options CapOptions
	command := &cobra.Command{
		Use:   "cap-users",
		Short: "Limit what each user can take of a login node",
		Long: `Write systemd drop-ins that cap all of each user's logins on this machine together.
Root is not capped, and neither are jobs.`,
		Example:           "  quad cap-users --cpus 4 --memory 16G\n  quad cap-users --print",
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              func(*cobra.Command, []string) error { return run(options) },
	}
	command.Flags().UintVar(&options.CPUs, "cpus", 4, "the CPU time of `N` CPUs")
	command.Flags().StringVar(&options.Memory, "memory", "8G", "`SIZE` of memory")
	command.Flags().UintVar(&options.Processes, "processes", 4096, "`N` processes and threads")
	command.Flags().BoolVar(&options.Print, "print", false, "show the files, and write nothing")
	return command
}

// PAMOptions is the command line of "quad pam".
type PAMOptions struct{ Home string }

// PAM declares "quad pam".
func PAM(run func(PAMOptions) error) *cobra.Command {
	var options PAMOptions
	command := &cobra.Command{
		Use:   "pam",
		Short: "Admit to a compute node only users with a job there (for pam_exec)",
		Long: `As an account module, refuse a user who has no job on this machine. As a session
module, also move the login into that job, with whose limits and end it then lives.
Root is always let in.`,
		Example: `  # At the end of /etc/pam.d/sshd:
  account required pam_exec.so quiet stdout /usr/local/bin/quad pam
  session required pam_exec.so quiet stdout /usr/local/bin/quad pam`,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              func(*cobra.Command, []string) error { return run(options) },
	}
	command.Flags().StringVar(&options.Home, "home", string(home.System), "the cluster's `FOLDER` on this machine")
	return command
}
