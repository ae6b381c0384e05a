// Package scontrol is Slurm's scontrol: it shows and changes jobs, nodes and
// partitions.
package scontrol

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"slices"

	"golang.org/x/term"

	"quad/internal/api"
	"quad/internal/cli"
	"quad/internal/cli/option"
	"quad/internal/cli/slurm"
	"quad/internal/cli/slurm/request"
	"quad/internal/client"
	"quad/internal/version"
)

// Command is scontrol.
var Command = cli.Command{Name: "scontrol", Summary: "Show and change jobs, nodes and partitions", Run: run, Reference: reference}

func reference() []cli.Section {
	return []cli.Section{
		{Title: "Options", Entries: syntax().Options.Docs()},
		{Title: "Commands", Entries: commands().docs()},
		{Title: "What show takes", Entries: entities().docs()},
		{Title: "Keys of a job's update", Entries: jobKeys().docs()},
		{Title: "Keys of a node's update", Entries: nodeKeys().docs()},
		{Title: "Keys of a partition's update", Entries: partitionKeys().docs()},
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

Shows and changes jobs, nodes and partitions. With no command, reads commands
from standard input. "scontrol help" lists them.

  scontrol show job 12
  scontrol update JobId=12 TimeLimit=2:00:00
  scontrol update NodeName=n3 State=DRAIN Reason="bad disk"`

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

func commands() vocabulary[action] {
	const jobs = "IDS|JobName=NAME"
	all := vocabulary[action]{
		{name: "show", args: "THING [NAME]", help: "describe jobs, nodes, partitions and more", meaning: show},
		{name: "update", args: "KEY=VALUE...", help: "change a job, a node or a partition", meaning: update},
		{name: "hold", args: jobs, help: "keep jobs from starting", meaning: control(api.ControlJobsRequest_HOLD)},
		{name: "uhold", args: jobs, help: "hold jobs so that their owner can release them", meaning: control(api.ControlJobsRequest_USER_HOLD)},
		{name: "release", args: jobs, help: "let held jobs start", meaning: control(api.ControlJobsRequest_RELEASE)},
		{name: "requeue", args: "[Incomplete] IDS", help: "run jobs again from the start", meaning: requeue(api.ControlJobsRequest_REQUEUE)},
		{name: "requeuehold", args: "[Incomplete] IDS", help: "requeue jobs, and hold them", meaning: requeue(api.ControlJobsRequest_REQUEUE_HOLD)},
		{name: "suspend", args: jobs, help: "stop running jobs' processes", meaning: control(api.ControlJobsRequest_SUSPEND)},
		{name: "resume", args: jobs, help: "let suspended jobs carry on", meaning: control(api.ControlJobsRequest_RESUME)},
		{name: "notify", args: "ID MESSAGE", help: "write to a job's error file", meaning: notify},
		{name: "wait_job", args: "ID", help: "wait until a job is running", meaning: waitJob},
		{name: "write", args: "batch_script ID [FILE|-]", help: "save a job's script", meaning: write},
		{name: "completing", help: "list the jobs that are being ended", meaning: alone(completing)},
		{name: "ping", help: "say whether the controller answers", meaning: alone(ping)},
		{name: "reconfigure", help: "read the settings file again", meaning: alone(reconfigure)},
		{name: "version", help: "show the version of Slurm that Quad answers as", meaning: alone(showVersion)},
		{name: "help", help: "list the commands and keys", meaning: help},
		{name: "exit,quit", help: "stop reading commands", meaning: func(*session, []string) error { return errQuit }},
	}
	for _, mode := range modes() {
		all = append(all, keyword[action]{name: mode.Long, help: mode.Help, meaning: alone(func(s *session) error { return mode.Set(s, "") })})
	}
	return slices.Concat(all,
		refuse[action]("create delete", `edit the settings file, then run "scontrol reconfigure"`),
		refuse[action]("shutdown abort", `use "quad down"`),
		refuse[action]("top", `put your other jobs behind it with "scontrol update JobId=ID Nice=100"`),
		refuse[action]("reboot cancel_reboot power", "drain the node, then restart it yourself"),
		refuse[action]("listpids listjobs liststeps pidinfo", "use squeue -w NODE, and ps on the node"),
		refuse[action]("setdebug setdebugflags schedloglevel", "the daemons' logs have one level"),
		refuse[action]("takeover cluster", "there is one cluster, with one controller"),
		refuse[action]("token", "callers are known by their socket's credentials"),
		refuse[action]("fsdampeningfactor", "jobs are ordered by partition tier, nice value and age"),
		refuse[action]("getaddrs", `use "scontrol show node"`),
		refuse[action]("errnumstr", "errors are reported in words"),
	)
}

var errQuit = errors.New("quit")

func run(p *cli.Process) error {
	s := &session{Process: p}
	words, err := syntax().Parse(p, s)
	if err != nil {
		return err
	}
	if err := request.CheckClusters(p, s.clusters); err != nil {
		return err
	}
	if len(words) == 0 {
		return s.converse()
	}
	if err := s.execute(words); !errors.Is(err, errQuit) {
		return err
	}
	return nil
}

func (s *session) execute(words []string) error {
	if len(words) == 0 {
		return nil
	}
	do, err := commands().find(words[0], "keyword")
	if err != nil {
		return err
	}
	return do(s, words[1:])
}

// converse carries out each line of standard input, and fails if any line did.
func (s *session) converse() (failure error) {
	file, isFile := s.Stdin.(*os.File)
	prompts := isFile && term.IsTerminal(int(file.Fd()))
	lines := bufio.NewScanner(s.Stdin)
	for {
		if prompts {
			fmt.Fprint(s.Stdout, "scontrol: ")
		}
		if !lines.Scan() {
			break
		}
		words, err := splitLine(lines.Text())
		if err == nil {
			err = s.execute(words)
		}
		if errors.Is(err, errQuit) {
			break
		}
		if s.Status(err) != 0 {
			failure = cli.Exit(1)
		}
	}
	if err := lines.Err(); err != nil {
		return fmt.Errorf("read a command of at most %d bytes: %w", bufio.MaxScanTokenSize, err)
	}
	return failure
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
	fmt.Fprintln(s.Stdout, usage)
	for _, section := range reference() {
		fmt.Fprintf(s.Stdout, "\n%s:\n", section.Title)
		option.WriteHelp(s.Stdout, section.Entries)
	}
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
