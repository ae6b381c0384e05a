// Package scontrol is Slurm's scontrol: it shows and changes jobs, nodes,
// partitions and reservations.
package scontrol

import (
	"bufio"
	"fmt"
	"slices"

	"quad/internal/api"
	"quad/internal/cli"
	"quad/internal/cli/option"
	"quad/internal/cli/slurm"
	"quad/internal/cli/slurm/keyword"
	"quad/internal/cli/slurm/request"
	"quad/internal/client"
	"quad/internal/version"
)

// Command is scontrol.
var Command = cli.Command{Name: "scontrol", Summary: "Show and change jobs, nodes, partitions and reservations", Run: run, Reference: reference}

func reference() []cli.Section {
	return []cli.Section{
		{Title: "Options", Entries: syntax().Options.Docs()},
		{Title: "Commands", Entries: commands().Docs()},
		{Title: "What show takes", Entries: entities().Docs()},
		{Title: "Keys of a job's update", Entries: jobKeys().Docs()},
		{Title: "Keys of a node's update", Entries: nodeKeys().Docs()},
		{Title: "Keys of a partition's update", Entries: partitionKeys().Docs()},
		{Title: "Keys of a reservation", Entries: reservationKeys().Docs()},
	}
}

// session is the process, with the settings that its commands share.
type session struct {
	*cli.Process
	all, details, oneLine, quiet, json bool
	clusters                           string
}

// action carries out a command, given the words after its name.
type action func(s *session, args []string) error

const usage = `Usage: scontrol [OPTION...] [COMMAND]

Shows and changes jobs, nodes, partitions and reservations. With no command,
reads commands from standard input. "scontrol help" lists them.

  scontrol show job 12
  scontrol update JobId=12 TimeLimit=2:00:00
  scontrol update NodeName=n3 State=DRAIN Reason="bad disk"
  scontrol create reservation StartTime=now Duration=120 Accounts=cs101 NodeCnt=2`

// modes are the settings that are options and, on standard input, commands too.
func modes() option.Table[session] {
	return option.Table[session]{
		{Long: "all", Short: 'a', Env: "SCONTROL_ALL", Help: "show hidden partitions too", Set: func(s *session, _ string) error { s.all = true; return nil }},
		{Long: "hide", Help: "leave out hidden partitions", Set: func(s *session, _ string) error { s.all = false; return nil }},
		{Long: "details", Short: 'd', Help: "show more", Set: func(s *session, _ string) error { s.details = true; return nil }},
		{Long: "oneliner", Short: 'o', Help: "show each record on one line", Set: func(s *session, _ string) error { s.oneLine = true; return nil }},
		{Long: "quiet", Short: 'Q', Help: "print no remarks", Set: func(s *session, _ string) error { s.quiet = true; return nil }},
		{Long: "verbose", Short: 'v', Help: "print remarks, as is the default", Set: func(s *session, _ string) error { s.quiet = false; return nil }},
	}
}

func syntax() *slurm.Syntax[session] {
	return &slurm.Syntax[session]{Usage: usage, Options: slices.Concat(modes(), slurm.FederationOptions[session](), option.Table[session]{
		{Long: "json", Arg: "VERSION", Optional: true, Help: "answer in JSON",
			Set: func(s *session, v string) error { s.json = true; return slurm.CheckJSONVersion(v) }},
		{Long: "clusters", Short: 'M', Arg: "NAME", Env: "SLURM_CLUSTERS", Help: "this cluster's name",
			Set: func(s *session, v string) error { s.clusters = v; return nil }},
		{Long: "future", Short: 'F', Note: "no node is in the FUTURE state"},
		{Long: "yaml", Arg: "VERSION", Optional: true, Refuse: "use --json, which YAML parsers also read"},
		{Long: "uid", Short: 'u', Arg: "USER", Refuse: "run scontrol as that user, with sudo -u or runuser"},
	})}
}

func commands() keyword.Vocabulary[action] {
	const jobs = "IDS|JobName=NAME"
	all := keyword.Vocabulary[action]{
		{Name: "show", Args: "THING [NAME]", Help: "describe jobs, nodes, partitions and more", Meaning: show},
		{Name: "update", Args: "KEY=VALUE...", Help: "change a job, a node, a partition or a reservation", Meaning: update},
		{Name: "create", Args: "reservation KEY=VALUE...", Help: "reserve nodes", Meaning: create},
		{Name: "delete", Args: "ReservationName=NAME", Help: "end a reservation", Meaning: remove},
		{Name: "hold", Args: jobs, Help: "keep jobs from starting", Meaning: control(api.ControlJobsRequest_HOLD)},
		{Name: "uhold", Args: jobs, Help: "hold jobs so that their owner can release them", Meaning: control(api.ControlJobsRequest_USER_HOLD)},
		{Name: "release", Args: jobs, Help: "let held jobs start", Meaning: control(api.ControlJobsRequest_RELEASE)},
		{Name: "requeue", Args: "[Incomplete] IDS", Help: "run jobs again from the start", Meaning: requeue(api.ControlJobsRequest_REQUEUE)},
		{Name: "requeuehold", Args: "[Incomplete] IDS", Help: "requeue jobs, and hold them", Meaning: requeue(api.ControlJobsRequest_REQUEUE_HOLD)},
		{Name: "suspend", Args: jobs, Help: "stop running jobs' processes", Meaning: control(api.ControlJobsRequest_SUSPEND)},
		{Name: "resume", Args: jobs, Help: "let suspended jobs carry on", Meaning: control(api.ControlJobsRequest_RESUME)},
		{Name: "notify", Args: "ID MESSAGE", Help: "write to a job's error file", Meaning: notify},
		{Name: "wait_job", Args: "ID", Help: "wait until a job is running", Meaning: waitJob},
		{Name: "write", Args: "batch_script ID [FILE|-]", Help: "save a job's script", Meaning: write},
		{Name: "completing", Help: "list the jobs that are being ended", Meaning: alone(completing)},
		{Name: "ping", Help: "say whether the controller answers", Meaning: alone(ping)},
		{Name: "reconfigure", Help: "read the settings file again", Meaning: alone(reconfigure)},
		{Name: "version", Help: "show the version of Slurm that Quad answers as", Meaning: alone(showVersion)},
		{Name: "help", Help: "list the commands and keys", Meaning: help},
		{Name: "exit,quit", Help: "stop reading commands", Meaning: func(*session, []string) error { return keyword.ErrQuit }},
	}
	for _, mode := range modes() {
		all = append(all, keyword.Word[action]{Name: mode.Long, Help: mode.Help, Meaning: alone(func(s *session) error { return mode.Set(s, "") })})
	}
	return slices.Concat(all,
		keyword.Refuse[action]("shutdown abort", `use "quad down"`),
		keyword.Refuse[action]("top", `put your other jobs behind it with "scontrol update JobId=ID Nice=100"`),
		keyword.Refuse[action]("reboot cancel_reboot power", "drain the node, then restart it yourself"),
		keyword.Refuse[action]("listpids listjobs liststeps pidinfo", "use squeue -w NODE, and ps on the node"),
		keyword.Refuse[action]("setdebug setdebugflags schedloglevel", "the daemons' logs have one level"),
		keyword.Refuse[action]("takeover cluster", "there is one cluster, with one controller"),
		keyword.Refuse[action]("token", "callers are known by their socket's credentials"),
		keyword.Refuse[action]("fsdampeningfactor", "Fair Tree ranks users, and has nothing to dampen"),
		keyword.Refuse[action]("getaddrs", `use "scontrol show node"`),
		keyword.Refuse[action]("errnumstr", "errors are reported in words"),
	)
}

func run(p *cli.Process) error {
	s := &session{Process: p}
	words, err := syntax().Parse(p, s)
	if err != nil {
		return err
	}
	if err := request.CheckClusters(p, s.clusters); err != nil {
		return err
	}
	return keyword.Converse(p, words, bufio.NewScanner(p.Stdin), s.execute)
}

func (s *session) execute(words []string) error {
	do, err := commands().Find(words[0], "keyword")
	if err != nil {
		return err
	}
	return do(s, words[1:])
}

// alone makes an action of a command that takes no arguments.
func alone(do func(*session) error) action {
	return func(s *session, args []string) error {
		if len(args) > 0 {
			return fmt.Errorf("too many arguments, from %.40q on", args[0])
		}
		return do(s)
	}
}

// remark prints a line that --quiet leaves out.
func (s *session) remark(format string, args ...any) {
	if !s.quiet {
		fmt.Fprintf(s.Stdout, format+"\n", args...)
	}
}

func (s *session) cluster(request *api.GetClusterRequest) (*api.Cluster, error) {
	return client.Call(s.Client(), api.GetCluster, request)
}

func help(s *session, _ []string) error {
	keyword.WriteHelp(s.Process, usage, reference())
	return nil
}

func showVersion(s *session) error {
	_, err := fmt.Fprintln(s.Stdout, "slurm", version.Slurm)
	return err
}

func reconfigure(s *session) error {
	_, err := client.Call(s.Client(), api.Reconfigure, &api.ReconfigureRequest{})
	return err
}
