package simulate

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"quad/internal/job"
	"quad/internal/node"
	"quad/internal/sched"
	"quad/internal/site"
	"quad/internal/timespec"
	"quad/internal/workload"
	"quad/internal/workspace"
)

// shareEvery is how often, at most, fair share follows usage. Over years of
// virtual time, the live cluster's few minutes would be most of the work.
const shareEvery = timespec.Hour

// Site is the cluster that a workload is replayed on.
type Site struct {
	Settings *site.Settings
	// Detected is the hardware of nodes whose settings leave it to be detected.
	Detected map[string]*node.Hardware
	// pool means that it is one node, on which only CPUs count.
	pool bool
}

// Pool is so many identical CPUs and nothing else, under the policy of some settings.
func Pool(settings *site.Settings, cpus uint32) *Site {
	s := *settings
	s.Nodes = []*node.Node{{Name: "pool", Hardware: &node.Hardware{Cpus: cpus, Memory: uint64(cpus)}, Partitions: []string{"pool"}}}
	s.Partitions = []*node.Partition{{Name: "pool", Nodes: []string{"pool"}, Default: true, Tier: 1, DefaultMemoryPerCpu: 1}}
	return &Site{Settings: &s, pool: true}
}

// Under returns the site with another order of jobs. Nobody is turned away for
// who they are or for a full queue, since the log shows that they were not.
func (s *Site) Under(order sched.Order) *Site {
	changed, settings := *s, *s.Settings
	settings.Policy.Order, settings.Policy.Enforce = order, sched.Enforcement{}
	settings.Policy.CalcPeriod = max(settings.Policy.CalcPeriod, shareEvery)
	settings.Jobs.MaxJobs = math.MaxUint32
	changed.Settings = &settings
	return &changed
}

// Hardware returns each node's, as it is scheduled.
func (s *Site) Hardware() []*node.Hardware {
	var all []*node.Hardware
	for _, n := range s.Settings.Nodes {
		if h := n.Hardware; h.GetCpus() == 0 || h.GetMemory() == 0 {
			all = append(all, s.Detected[n.Name])
		} else {
			all = append(all, h)
		}
	}
	return all
}

// CPUs is the size of the site.
func (s *Site) CPUs() (total uint64) {
	for _, h := range s.Hardware() {
		total += uint64(h.GetCpus())
	}
	return total
}

// records gives each account of a log, and each user within it, an equal share.
// A log with no accounts is from a site that kept none, and gets them only so
// that fair share has something to go by.
func (s *Site) records(w *workload.Workload) *workspace.Records {
	records := workspace.Initial()
	if s.Settings.Policy.Order != sched.FairShare && !slices.ContainsFunc(w.Jobs, func(j workload.Job) bool { return j.Account != "" }) {
		return records
	}
	spaces, members := map[string]*workspace.Workspace{workspace.Root: records.Workspaces[0]}, map[workspace.Association]bool{}
	users := map[string]bool{workspace.Root: true}
	members[workspace.Association{Workspace: workspace.Root, User: workspace.Root}] = true
	for _, j := range w.Jobs {
		member := workspace.Association{Workspace: cmp.Or(strings.ToLower(j.Account), workspace.Root), User: j.User}
		if j.User == "" || members[member] {
			continue
		}
		members[member] = true
		space := spaces[member.Workspace]
		if space == nil {
			space = &workspace.Workspace{Id: member.Workspace, Parent: workspace.Root}
			spaces[space.Id], records.Workspaces = space, append(records.Workspaces, space)
		}
		space.Members = append(space.Members, &workspace.Member{User: j.User})
		if !users[j.User] {
			users[j.User], records.Users = true, append(records.Users, &workspace.User{Name: j.User, DefaultWorkspace: space.Id})
		}
	}
	return records
}

// describe fills in the request that would have given a job what it had.
func (s *Site) describe(spec *job.Spec, j *workload.Job) {
	if s.pool {
		spec.Shape = &job.Shape{CpusPerTask: j.CPUs}
		return
	}
	spec.Shape = &job.Shape{Tasks: j.CPUs, MinNodes: j.Nodes, MaxNodes: j.Nodes, Gpus: j.GPUs}
	if j.Memory > 0 && j.Nodes > 0 {
		spec.Shape.MemoryBasis, spec.Shape.Memory = job.MemoryBasis_PER_NODE, max(j.Memory/uint64(j.Nodes), 1)
	}
	if slices.ContainsFunc(s.Settings.Partitions, func(p *node.Partition) bool { return p.Name == j.Partition }) {
		spec.Partitions = []string{j.Partition}
	}
}
