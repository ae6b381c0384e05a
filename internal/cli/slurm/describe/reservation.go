package describe

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"quad/internal/api"
	"quad/internal/cli"
	"quad/internal/cli/slurm"
	"quad/internal/hostlist"
	"quad/internal/node"
	"quad/internal/workspace"
)

// Reservation is a reservation at its present or next occurrence.
type Reservation struct {
	*workspace.Reservation
	From, Until int64
	// State is ACTIVE or INACTIVE.
	State string
	// CPUs is what its nodes have.
	CPUs uint32
}

// Reservations describes the reservations that have not ended, soonest first.
func Reservations(records *api.Records, nodes []*node.Node) (list []Reservation) {
	cpus := map[string]uint32{}
	for _, n := range nodes {
		cpus[n.Name] = n.Hardware.GetCpus()
	}
	for _, r := range records.Records.GetReservations() {
		from, until, pending := r.Occurrence(records.Now, time.Local)
		if !pending {
			continue
		}
		d := Reservation{Reservation: r, From: from, Until: until, State: "INACTIVE"}
		if from <= records.Now {
			d.State = "ACTIVE"
		}
		for _, name := range r.Nodes {
			d.CPUs += cpus[name]
		}
		list = append(list, d)
	}
	slices.SortStableFunc(list, func(a, b Reservation) int { return int(a.From - b.From) })
	return list
}

// NodeList is its nodes as a host list.
func (r Reservation) NodeList() string { return hostlist.FoldSorted(r.Nodes) }

// Flags lists its flags by Slurm's names.
func (r Reservation) Flags() []string {
	flags := []string{}
	add := func(set bool, name string) {
		if set {
			flags = append(flags, name)
		}
	}
	add(r.Maintenance, "MAINT")
	add(r.Overlap, "OVERLAP")
	add(r.IgnoreJobs, "IGNORE_JOBS")
	add(r.Repeat != workspace.Reservation_ONCE, r.Repeat.String())
	return append(flags, "SPEC_NODES")
}

type reservationJSON struct {
	Name      string       `json:"name"`
	Start     slurm.Number `json:"start_time"`
	End       slurm.Number `json:"end_time"`
	NodeList  string       `json:"node_list"`
	NodeCount int          `json:"node_count"`
	CoreCount uint32       `json:"core_count"`
	Partition string       `json:"partition"`
	Flags     []string     `json:"flags"`
	TRES      string       `json:"tres"`
	Users     string       `json:"users"`
	Accounts  string       `json:"accounts"`
	Comment   string       `json:"comment"`
}

// WriteReservations answers --json.
func WriteReservations(p *cli.Process, list []Reservation, cluster *api.Cluster) error {
	out := make([]reservationJSON, len(list))
	for i, r := range list {
		out[i] = reservationJSON{
			r.Name, slurm.Set(r.From), slurm.Set(r.Until), r.NodeList(), len(r.Nodes), r.CPUs, r.Partition, r.Flags(),
			fmt.Sprint("cpu=", r.CPUs), strings.Join(r.Users, ","), strings.Join(r.Workspaces, ","), r.Comment,
		}
	}
	return slurm.WriteList(p, "reservations", out, cluster.Name, cluster.Now)
}
