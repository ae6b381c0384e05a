package scontrol

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"quad/internal/cli"
	"quad/internal/cli/slurm/keyword"
	"quad/internal/hostlist"
)

// viewer shows the things named, or all of its kind for no name.
type viewer func(s *session, name string) error

func entities() keyword.Vocabulary[viewer] {
	return slices.Concat(keyword.Vocabulary[viewer]{
		{Name: "jobs,jobid", Args: "[IDS]", Help: "jobs that wait, run or ended lately", Meaning: showJobs},
		{Name: "steps,stepid", Args: "[ID[.STEP]]", Help: "the steps that are running", Meaning: textOnly(showSteps)},
		{Name: "nodes,nodename", Args: "[NODES]", Help: "nodes", Meaning: showNodes},
		{Name: "partitions,partitionname", Args: "[NAME]", Help: "partitions", Meaning: showPartitions},
		{Name: "config", Help: "the cluster's settings", Meaning: textOnly(showConfig)},
		{Name: "hostnames", Args: "[LIST]", Help: "the names in a host list, by default the job's", Meaning: textOnly(showHostnames)},
		{Name: "hostlist", Args: "NAMES|/FILE", Help: "names as a host list", Meaning: textOnly(foldHosts(false))},
		{Name: "hostlistsorted", Args: "NAMES|/FILE", Help: "the same, sorted", Meaning: textOnly(foldHosts(true))},
		{Name: "reservations,reservationname", Args: "[NAME]", Help: "reservations", Meaning: showReservations},
		{Name: "licenses", Args: "[NAME]", Help: "licences, and how many are in use", Meaning: showLicenses},
	},
		keyword.Refuse[viewer]("assoc_mgr cache", `use "sacctmgr show assoc" for limits, and "sshare -l" for usage`),
		keyword.Refuse[viewer]("aliases daemons slurmd", `use "scontrol show node" or "quad status"`),
		keyword.Refuse[viewer]("burstbuffer bbstat dwstat federation frontend topology", "Quad has no such thing"),
	)
}

func show(s *session, args []string) error {
	if len(args) == 0 {
		return errors.New("say what to show: job, node, partition, config or hostnames")
	}
	entity, name, attached := strings.Cut(args[0], "=")
	view, err := entities().Find(entity, "entity")
	if err != nil {
		return err
	}
	names := args[1:]
	if attached {
		names = append([]string{name}, names...)
	}
	return view(s, strings.Join(names, ","))
}

func textOnly(view viewer) viewer {
	return func(s *session, name string) error {
		if s.json {
			return errors.New("--json is not supported here; it works for jobs, nodes, partitions, reservations, licenses and ping")
		}
		return view(s, name)
	}
}

// record is the lines that describe one thing.
type record []string

func (r *record) add(format string, args ...any) {
	*r = append(*r, cli.Printable(fmt.Sprintf(format, args...)))
}

// addIfSet adds a line for a key that has a value.
func (r *record) addIfSet(key, value string) {
	if value != "" {
		r.add("%s=%s", key, value)
	}
}

// writeRecords prints a record for each item or, for none, a remark.
func writeRecords[T any](s *session, items []T, plural string, describe func(T) record) error {
	if len(items) == 0 {
		s.remark("No %s in the system", plural)
	}
	between, after := "\n   ", "\n\n"
	if s.oneLine {
		between, after = " ", "\n"
	}
	out := bufio.NewWriter(s.Stdout)
	for _, item := range items {
		fmt.Fprint(out, strings.Join(describe(item), between), after)
	}
	return out.Flush()
}

func showHostnames(s *session, list string) error {
	if list == "" {
		list = s.Getenv("SLURM_JOB_NODELIST")
	}
	if list == "" {
		return errors.New("host list is empty; give one, or run this inside a job")
	}
	names, err := hostlist.Expand(list)
	if err != nil || len(names) == 0 {
		return err
	}
	_, err = fmt.Fprintln(s.Stdout, strings.Join(names, "\n"))
	return err
}

// maxHostFile is the most bytes that are read from a file of host names.
const maxHostFile = 16 << 20

func readHostFile(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, maxHostFile+1))
	if len(text) > maxHostFile {
		return "", fmt.Errorf("%s is over %d bytes, too long for a list of hosts", path, maxHostFile)
	}
	return string(text), err
}

func foldHosts(sorted bool) viewer {
	return func(s *session, list string) (err error) {
		if strings.HasPrefix(list, "/") {
			if list, err = readHostFile(list); err != nil {
				return err
			}
		}
		names, err := hostlist.Expand(list)
		if err != nil {
			return err
		}
		if len(names) == 0 {
			return errors.New("host list is empty; give names such as n1,n2, or the absolute path of a file of them")
		}
		if sorted {
			slices.SortFunc(names, hostlist.Compare)
		}
		_, err = fmt.Fprintln(s.Stdout, hostlist.Fold(names))
		return err
	}
}
