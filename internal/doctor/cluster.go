package doctor

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"quad/internal/api"
	"quad/internal/hostlist"
)

// ailments gathers the nodes that have the same thing wrong with them.
type ailments map[ailment][]string

// ailment is a finding whose text has one %s, for the nodes.
type ailment struct {
	check   string
	verdict Verdict
	format  string
}

func (a ailments) note(node, check string, verdict Verdict, format string) {
	a[ailment{check, verdict, format}] = append(a[ailment{check, verdict, format}], node)
}

// literal makes text safe within a format.
func literal(text string) string { return strings.ReplaceAll(text, "%", "%%") }

func (r *Report) addAll(found ailments) {
	for _, a := range slices.SortedFunc(maps.Keys(found), func(a, b ailment) int { return strings.Compare(a.check+a.format, b.check+b.format) }) {
		r.add(a.check, a.verdict, a.format, hostlist.Fold(found[a]))
	}
}

// checkNodes goes by what the controller knows without asking anyone.
func (r *Report) checkNodes(cluster *api.Cluster, roll *api.Roll) {
	if cluster.Trouble != "" {
		r.add("disk", Failed, "%s", cluster.Trouble)
	}
	if roll.Trouble != "" {
		r.add("link", Failed, "%s", roll.Trouble)
	}
	found := ailments{}
	otherRelease := func(node, release string) {
		if release != "" && release != cluster.Version {
			found.note(node, "release", Warning, "different release: Quad "+literal(release)+" runs on %s, and "+literal(cluster.Version)+
				` on the controller; install one release everywhere, then run "quad down --keep-jobs && quad up" there`)
		}
	}
	// absent is the nodes whose silence is explained.
	absent, members := map[string]bool{}, map[string]*api.Member{}
	for _, name := range roll.Awaited {
		absent[name] = true
		found.note(name, "link", Warning, `no machine has joined as %s yet; run "quad node token"`)
	}
	for _, m := range roll.Members {
		absent[m.Name], members[m.Name] = !m.Linked, m
		switch {
		case m.RevokedAt != 0:
			found.note(m.Name, "link", Warning, `revoked: %s; "quad node remove NAME" forgets a machine, and "quad node token --name NAME" admits it again`)
		case m.Linked:
			otherRelease(m.Name, m.Version)
		case m.Problem != "":
			found.note(m.Name, "link", Failed, "%s is refused: "+literal(m.Problem))
		default:
			found.note(m.Name, "link", Failed, `no link from %s; run "quad doctor" there`)
		}
	}
	for _, n := range cluster.Nodes {
		switch m := members[n.Name]; {
		case m != nil && !m.Roles.GetCompute():
			found.note(n.Name, "settings", Warning, "the settings declare %s, which joined only to log in to, and so runs no jobs; take it out")
		case absent[n.Name]:
		case !n.Responding:
			found.note(n.Name, "daemons", Failed, `no agent responds for %s; run "quad up" on its machine`)
		default:
			if m == nil || m.Version != n.Agent.GetVersion() {
				otherRelease(n.Name, n.Agent.GetVersion())
			}
			if !strings.HasPrefix(n.Agent.GetIsolation(), "cgroup") {
				found.note(n.Name, "cgroups", Warning, "no cgroups on %s, so memory is only sampled; the agent's log says why, and running it as root usually mends it")
			}
		}
	}
	r.addAll(found)
	r.otherwise("daemons", "the controller and every agent that can reach it respond")
	r.otherwise("cgroups", "every responding node confines its jobs")
	r.otherwise("release", "Quad %s throughout", cluster.Version)
	if len(roll.Members) > 0 {
		r.otherwise("link", "every joined machine is linked to %s", roll.Listening)
	}
}

// checkMachines compares each linked machine with the controller's.
func (r *Report) checkMachines(all *api.Inspections) {
	const remedy = "; give each account the same name and UID on every machine"
	found, reference := ailments{}, all.Controller
	if reference.GetProblem() != "" {
		r.add("accounts", Failed, "on the controller's machine: %s", reference.Problem)
		return
	}
	for _, user := range all.Users {
		if _, known := reference.GetUids()[user]; !known {
			r.add("accounts", Failed, "user %s is missing on the controller's machine"+remedy, user)
		}
	}
	for _, m := range all.Members {
		if m.Problem != "" {
			found.note(m.Name, "link", Failed, "%s could not be examined: "+literal(m.Problem))
			continue
		}
		r.checkClock(m.Name, time.Duration(m.Clock)*time.Millisecond)
		r.checkDisk(m.Name, m.FreeBytes)
		for user, want := range reference.GetUids() {
			if uid, known := m.Uids[user]; !known {
				found.note(m.Name, "accounts", Failed, "user "+literal(user)+" is missing on %s"+remedy)
			} else if uid != want {
				found.note(m.Name, "accounts", Failed, fmt.Sprintf("user %s has UID %d on %%s, but %d on the controller's machine", literal(user), uid, want)+remedy)
			}
		}
	}
	r.addAll(found)
	r.otherwise("clock", "every linked machine agrees with the controller")
	r.otherwise("accounts", "the same on every linked machine: %s", strings.Join(all.Users, ", "))
}
