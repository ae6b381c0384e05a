package admin

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"quad/internal/api"
	"quad/internal/cli"
	"quad/internal/daemon"
	"quad/internal/home"
	"quad/internal/hostlist"
	"quad/internal/resource"
	"quad/internal/timespec"
)

// Status is how a cluster is doing.
type Status struct {
	// State is "up", "degraded" when Problems lists any, or "down".
	State    string   `json:"state"`
	Home     home.Dir `json:"home"`
	Problems []string `json:"problems"`
	// Joined is set on a machine that has joined a cluster.
	Joined *home.Membership `json:"joined,omitempty"`

	Cluster   string `json:"cluster,omitempty"`
	Version   string `json:"version,omitempty"`
	StartedAt int64  `json:"started_at,omitempty"`
	// Process IDs are shown only to the cluster's owner.
	ControllerPid int          `json:"controller_pid,omitempty"`
	RunningJobs   uint64       `json:"running_jobs"`
	WaitingJobs   uint64       `json:"waiting_jobs"`
	Nodes         []NodeStatus `json:"nodes"`
	// Listening is the TCP address at which other machines reach the controller.
	Listening string `json:"listening,omitempty"`
	// Awaited is the nodes that the settings declare, and that have yet to join.
	Awaited []string `json:"awaited,omitempty"`
}

// NodeStatus is one node of a Status.
type NodeStatus struct {
	Name       string `json:"name"`
	Responding bool   `json:"responding"`
	AgentPid   int    `json:"agent_pid,omitempty"`
	CPUs       uint32 `json:"cpus"`
	MemoryMiB  uint64 `json:"memory_mib"`
	GPUs       string `json:"gpus,omitempty"`
	Isolation  string `json:"isolation,omitempty"`
}

func statusCommand(p *cli.Process) *cobra.Command {
	var asJSON bool
	command := &cobra.Command{
		Use:               "status",
		Short:             "Show whether the cluster is up",
		Long:              "Show the daemons, the hardware and the number of jobs. The exit status is 0 when all is\nwell, 1 when the cluster is down, and 2 when it is up but something is wrong.",
		Example:           "  quad status\n  quad status --json",
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(*cobra.Command, []string) (err error) {
			s := statusOf(home.Find())
			if asJSON {
				err = WriteJSON(p.Stdout, s)
			} else {
				err = s.Write(p.Stdout)
			}
			if code := slices.Index([]string{"up", "down", "degraded"}, s.State); err == nil && code > 0 {
				return cli.Exit(code)
			}
			return err
		},
	}
	command.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return command
}

func statusOf(dir home.Dir) *Status {
	cluster, err := daemon.Ask(dir)
	if err == nil {
		return Describe(dir, cluster)
	}
	s := &Status{State: "down", Home: dir, Problems: []string{daemon.Diagnose(dir, err)}, Nodes: []NodeStatus{}}
	s.ControllerPid, _ = daemon.Daemon{Home: dir}.Pid()
	s.Joined, _ = dir.Joined()
	return s
}

// WriteJSON prints the answer to --json.
func WriteJSON[T any](w io.Writer, answer T) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(answer)
}

// Describe is the status of a cluster whose controller has answered.
func Describe(dir home.Dir, cluster *api.Cluster) *Status {
	s := &Status{
		State: "up", Home: dir, Problems: []string{},
		Cluster: cluster.Name, Version: cluster.Version, StartedAt: cluster.StartedAt,
		RunningJobs: cluster.RunningJobs, WaitingJobs: cluster.WaitingJobs,
	}
	s.ControllerPid, _ = daemon.Daemon{Home: dir}.Pid()
	s.Joined, _ = dir.Joined()
	roll, _ := daemon.AskRoll(dir)
	s.Listening = roll.GetListening()
	s.Awaited = roll.GetAwaited()
	awaited := map[string]bool{}
	for _, name := range s.Awaited {
		awaited[name] = true
	}
	var silent []string
	for _, n := range cluster.Nodes {
		pid, _ := daemon.Daemon{Home: dir, Node: n.Name}.Pid()
		s.Nodes = append(s.Nodes, NodeStatus{
			Name: n.Name, Responding: n.Responding, AgentPid: pid,
			CPUs: n.Hardware.GetCpus(), MemoryMiB: n.Hardware.GetMemory(), GPUs: n.Hardware.Gres(), Isolation: n.Agent.GetIsolation(),
		})
		if !n.Responding && !awaited[n.Name] {
			silent = append(silent, n.Name)
		}
	}
	if silent != nil {
		s.Problems = append(s.Problems, fmt.Sprintf(`no agent responds for %s; "quad up" on its machine starts one that has stopped, and "quad doctor" says more`, hostlist.Fold(silent)))
	}
	for _, trouble := range []string{cluster.Trouble, roll.GetTrouble()} {
		if trouble != "" {
			s.Problems = append(s.Problems, trouble)
		}
	}
	if len(s.Problems) > 0 {
		s.State = "degraded"
	}
	return s
}

// Write prints the status for people.
func (s *Status) Write(w io.Writer) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	row := func(label, text string) { fmt.Fprintf(table, "  %s\t%s\n", label, cli.Printable(text)) }
	fmt.Fprintf(table, "Quad is %s.\n", s.State)
	row("folder", string(s.Home))
	if j := s.Joined; j != nil {
		row("joined", fmt.Sprintf("%s as %s, with the role %s", j.Address, j.Name, (&api.Roles{Compute: j.Compute, Login: j.Login}).Word()))
	}
	if s.Cluster != "" {
		controller := fmt.Sprintf("version %s, since %s", s.Version, timespec.Format(s.StartedAt))
		if s.ControllerPid != 0 {
			controller += fmt.Sprintf(", process %d", s.ControllerPid)
		}
		row("cluster", s.Cluster)
		if s.Listening != "" {
			controller += ", listening on " + s.Listening
		}
		row("controller", controller)
		label := "nodes"
		for _, line := range hardware(s.Nodes) {
			row(label, line)
			label = ""
		}
		if len(s.Awaited) > 0 {
			row("to join", hostlist.Fold(s.Awaited)+`; see "quad node token"`)
		}
		row("jobs", fmt.Sprintf("%d running, %d waiting", s.RunningJobs, s.WaitingJobs))
	}
	for _, problem := range s.Problems {
		row("problem", problem)
	}
	return table.Flush()
}

// hardware describes the nodes, with one line for those that are alike.
func hardware(nodes []NodeStatus) []string {
	var kinds []string
	names := map[string][]string{}
	for _, n := range nodes {
		cpus := fmt.Sprintf("%d CPUs", n.CPUs)
		if n.CPUs == 1 {
			cpus = "1 CPU"
		}
		parts := []string{cpus, resource.FormatBytes(n.MemoryMiB<<20) + " of memory", cmp.Or(n.GPUs, "no GPUs")}
		if n.Isolation != "" {
			parts = append(parts, "isolation by "+n.Isolation)
		}
		kind := strings.Join(parts, ", ")
		if names[kind] == nil {
			kinds = append(kinds, kind)
		}
		names[kind] = append(names[kind], n.Name)
	}
	for i, kind := range kinds {
		kinds[i] = hostlist.Fold(names[kind]) + ": " + kind
	}
	return kinds
}
