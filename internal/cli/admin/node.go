package admin

import (
	"cmp"
	"fmt"
	"io"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"quad/internal/api"
	"quad/internal/cli"
	"quad/internal/client"
	"quad/internal/timespec"
)

func nodeCommand(p *cli.Process) *cobra.Command {
	command := &cobra.Command{
		Use:     "node",
		Short:   "Add machines to the cluster, list them, and shut them out",
		Example: "  quad node token\n  quad node list\n  quad node revoke n3",
		Args:    cobra.NoArgs,
		RunE:    func(command *cobra.Command, _ []string) error { return command.Help() },
	}
	command.AddCommand(tokenCommand(p), listCommand(p),
		memberCommand(p, "revoke", api.RevokeMember, "Shut a machine out at once",
			"%s is revoked. Its jobs fail or are requeued once node_timeout has passed.\n"),
		memberCommand(p, "remove", api.RemoveMember, "Shut a machine out, and take its node out of the cluster",
			"%s is removed. Run \"quad down\" on it, and delete its folder.\n"),
	)
	return command
}

func tokenCommand(p *cli.Process) *cobra.Command {
	var role string
	var life time.Duration
	var asJSON bool
	request := &api.MakeTokenRequest{}
	command := &cobra.Command{
		Use:   "token",
		Short: "Print the command that adds a machine",
		Long: `Print the command to run, as root, on a machine that is to join. The first token opens
the controller's TCP port. Whoever has a token can join, so keep it as a password.

A compute node runs jobs. A login node is where users submit them, and is trusted to
say who they are.`,
		Example:           "  quad node token\n  quad node token --role login --name login1\n  quad node token --uses 40 --ttl 4h",
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(*cobra.Command, []string) (err error) {
			if request.Roles, err = api.ParseRoles(role); err != nil {
				return err
			}
			request.Life = int64(life / time.Second)
			reply, err := client.Call(p.Client(), api.MakeToken, request)
			if err != nil {
				return err
			}
			if reply.Opened != "" {
				fmt.Fprintf(p.Stderr, "The controller now listens on TCP %s, for machines with a token or a certificate.\n", reply.Opened)
			}
			if asJSON {
				return WriteJSON(p.Stdout, struct {
					Address   string `json:"address"`
					Token     string `json:"token"`
					ExpiresAt int64  `json:"expires_at"`
				}{reply.Address, reply.Token, reply.ExpiresAt})
			}
			machines := "the machine to add"
			if request.Uses > 1 {
				machines = fmt.Sprintf("each of up to %d machines", request.Uses)
			}
			fmt.Fprintf(p.Stderr, "Run this on %s (role: %s), before %s:\n", machines, role, timespec.Format(reply.ExpiresAt))
			_, err = fmt.Fprintf(p.Stdout, "quad join %s %s\n", cli.Printable(ShellWord(reply.Address)), reply.Token)
			return err
		},
	}
	command.Flags().StringVar(&role, "role", "compute", "the machine's `ROLE`: compute, login or both")
	command.Flags().StringVar(&request.Name, "name", "", "admit only as node `NAME`, even if that replaces another machine")
	command.Flags().DurationVar(&life, "ttl", time.Hour, "expire after `TIME`, such as 10m or 48h")
	command.Flags().Uint32Var(&request.Uses, "uses", 1, "admit up to `N` machines")
	command.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return command
}

func memberCommand(p *cli.Process, verb string, route api.Unary[api.MemberRequest, api.Done], summary, outcome string) *cobra.Command {
	return &cobra.Command{
		Use:               verb + " NAME",
		Short:             summary,
		Example:           "  quad node " + verb + " n3",
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(_ *cobra.Command, args []string) error {
			if len(args) != 1 {
				return fmt.Errorf(`name one machine, as in "quad node %s n3"`, verb)
			}
			if _, err := client.Call(p.Client(), route, &api.MemberRequest{Name: args[0]}); err != nil {
				return err
			}
			_, err := fmt.Fprintf(p.Stdout, outcome, args[0])
			return err
		},
	}
}

// machine is one row of "quad node list".
type machine struct {
	Name string `json:"name"`
	Role string `json:"role"`
	// State is "local", "linked", "unlinked", "revoked" or "awaited".
	State    string `json:"state"`
	Address  string `json:"address,omitempty"`
	Version  string `json:"version,omitempty"`
	JoinedAt int64  `json:"joined_at,omitempty"`
	Problem  string `json:"problem,omitempty"`
}

type machineList struct {
	Listening string    `json:"listening"`
	Machines  []machine `json:"machines"`
}

func listCommand(p *cli.Process) *cobra.Command {
	var asJSON bool
	command := &cobra.Command{
		Use:               "list",
		Short:             "Show the machines, their roles and their links",
		Example:           "  quad node list\n  quad node list --json",
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(*cobra.Command, []string) error {
			roll, err := client.Call(p.Client(), api.ListMembers, &api.ListMembersRequest{})
			if err != nil {
				return err
			}
			if roll.Trouble != "" {
				p.Warn("%s", roll.Trouble)
			}
			if asJSON {
				return WriteJSON(p.Stdout, listOf(roll))
			}
			if roll.Listening != "" {
				fmt.Fprintf(p.Stderr, "The controller listens on TCP %s.\n", roll.Listening)
			}
			return listOf(roll).write(p.Stdout)
		},
	}
	command.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return command
}

func listOf(roll *api.Roll) machineList {
	list := machineList{Listening: roll.Listening, Machines: []machine{}}
	for _, name := range roll.Local {
		list.Machines = append(list.Machines, machine{Name: name, Role: "both", State: "local"})
	}
	for _, m := range roll.Members {
		row := machine{m.Name, m.Roles.Word(), "unlinked", m.Address, m.Version, m.JoinedAt, m.Problem}
		if m.RevokedAt != 0 {
			row.State, row.Problem = "revoked", ""
		} else if m.Linked {
			row.State = "linked"
		}
		list.Machines = append(list.Machines, row)
	}
	for _, name := range roll.Awaited {
		list.Machines = append(list.Machines, machine{Name: name, Role: "compute", State: "awaited"})
	}
	return list
}

func (l machineList) write(w io.Writer) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "NAME\tROLE\tSTATE\tADDRESS\tVERSION\tPROBLEM")
	cell := func(text string) string { return cli.Printable(cmp.Or(text, "-")) }
	for _, m := range l.Machines {
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\t%s\n", m.Name, m.Role, m.State, cell(m.Address), cell(m.Version), cell(m.Problem))
	}
	return table.Flush()
}
