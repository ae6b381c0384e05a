// Package doctor examines a cluster from one of its machines, and says of each
// fault what it is and what to do. It changes nothing but a certificate that is due.
package doctor

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"time"

	"quad/internal/account"
	"quad/internal/api"
	"quad/internal/client"
	"quad/internal/daemon"
	"quad/internal/gateway"
	"quad/internal/home"
	"quad/internal/link"
	"quad/internal/pki"
	"quad/internal/refusal"
	"quad/internal/resource"
	"quad/internal/site"
	"quad/internal/version"
)

// Verdict is how a check came out.
type Verdict string

// A warning leaves the cluster healthy.
const (
	OK      Verdict = "ok"
	Warning Verdict = "warning"
	Failed  Verdict = "failed"
)

const (
	// The free bytes below which a disk is warned of, and fails.
	lowDisk, fullDisk = 1 << 30, 64 << 20
	// warnSkew leaves room for the time that an answer takes.
	warnSkew = 5 * time.Second
)

// Finding is the outcome of one check. A fault's text ends with its remedy.
type Finding struct {
	Check   string  `json:"check"`
	Verdict Verdict `json:"verdict"`
	Text    string  `json:"text"`
}

// Report is all that was found.
type Report struct {
	Healthy  bool      `json:"healthy"`
	Findings []Finding `json:"findings"`
}

func (r *Report) add(check string, verdict Verdict, format string, args ...any) {
	r.Findings = append(r.Findings, Finding{check, verdict, fmt.Sprintf(format, args...)})
}

// otherwise records that a check passed, unless it has found something.
func (r *Report) otherwise(check, format string, args ...any) {
	if !slices.ContainsFunc(r.Findings, func(f Finding) bool { return f.Check == check }) {
		r.add(check, OK, format, args...)
	}
}

// Examine checks this machine, and the rest of the cluster if that can be reached.
// Those users' accounts are looked for on every machine, with the caller's.
func Examine(ctx context.Context, dir home.Dir, users []string) *Report {
	r := &Report{}
	joined, err := dir.Joined()
	switch {
	case err != nil:
		r.add("settings", Failed, "%v", err)
	case joined != nil:
		r.checkOwnLink(ctx, dir, joined)
	default:
		if _, err := site.Load(dir.Settings()); err != nil && !errors.Is(err, fs.ErrPermission) {
			r.add("settings", Failed, "%v", err)
		} else if err == nil {
			r.add("settings", OK, "no fault in %s", dir.Settings())
		}
	}
	if here := link.Inspect(dir, account.NewDirectory(), nil); here.Problem == "" {
		r.checkDisk("this machine", here.FreeBytes)
		r.otherwise("disk", "%s free in %s", resource.FormatBytes(here.FreeBytes), dir)
	}
	r.checkCluster(dir, users, joined)
	r.Healthy = !slices.ContainsFunc(r.Findings, func(f Finding) bool { return f.Verdict == Failed })
	return r
}

// checkOwnLink greets the controller afresh, which only the daemons' user can.
func (r *Report) checkOwnLink(ctx context.Context, dir home.Dir, joined *home.Membership) {
	welcome, err := gateway.Check(ctx, dir)
	if errors.Is(err, fs.ErrPermission) {
		return
	} else if err != nil {
		r.add("link", Failed, "%v", err)
		return
	}
	r.add("link", OK, "the controller at %s knows this machine as %s", joined.Address, welcome.Name)
	r.checkClock("this machine", time.Since(time.Unix(welcome.Now, 0)))
	if identity, err := gateway.Identity(dir); err == nil && pki.Due(identity.Leaf, time.Unix(welcome.Now, 0)) {
		r.add("link", Warning, "the certificate expires on %s, and a new one could not be saved; make %s writable",
			identity.Leaf.NotAfter.Format(time.DateOnly), dir)
	}
}

func (r *Report) checkCluster(dir home.Dir, users []string, joined *home.Membership) {
	cluster, err := daemon.Ask(dir)
	var roll *api.Roll
	if err == nil {
		roll, err = daemon.AskRoll(dir)
	}
	if err != nil {
		problem := daemon.Diagnose(dir, err)
		if !slices.ContainsFunc(r.Findings, func(f Finding) bool { return f.Text == problem }) {
			r.add("daemons", Failed, "%s", problem)
		}
		return
	}
	if cluster.Version != version.Quad {
		r.add("release", Warning, `different release: this program is Quad %s, and the controller runs %s; install one release everywhere, then run "quad down --keep-jobs && quad up"`,
			version.Quad, cluster.Version)
	}
	r.checkNodes(cluster, roll)
	if len(roll.Members) == 0 && len(users) == 0 {
		return
	}
	conn := client.New(dir)
	defer conn.Close()
	inspections, err := client.Call(conn, api.InspectMembers, &api.InspectRequest{Users: users})
	switch {
	case err == nil:
		r.checkMachines(inspections)
	case joined == nil || len(users) > 0 || !refusal.Is(err, refusal.Code_Denied): // root there may not ask
		r.add("accounts", Failed, "%v", err)
	}
}

func (r *Report) checkDisk(machine string, free uint64) {
	verdict := Warning
	if free < fullDisk {
		verdict = Failed
	}
	if free < lowDisk {
		r.add("disk", verdict, "%s has only %s free in the cluster's folder; make room, or jobs cannot be recorded", machine, resource.FormatBytes(free))
	}
}

func (r *Report) checkClock(machine string, skew time.Duration) {
	if skew.Abs() > warnSkew {
		r.add("clock", Warning, "%s; %s", link.DescribeSkew(machine, skew), link.SkewRemedy)
	}
}
