package fairshare

import (
	"math"
	"slices"

	"quad/internal/workspace"
)

// Flow is usage that grows at a steady rate, and decays. The zero Flow has none.
type Flow struct {
	value, rate float64
	asOf        int64
	// lifetime is the time in which it decays to 1/e; zero for never.
	lifetime float64
}

// NewFlow returns a flow that stands at a value. A half-life that is not
// positive means that it never decays.
func NewFlow(value float64, now, halfLife int64) Flow {
	return Flow{value: value, asOf: now, lifetime: float64(max(halfLife, 0)) / math.Ln2}
}

// over returns what is left of a value after some time, with what a rate has added.
func (f *Flow) over(value, rate float64, seconds int64) float64 {
	if seconds <= 0 || f.lifetime == 0 {
		return value + rate*float64(max(seconds, 0))
	}
	lost := -math.Expm1(-float64(seconds) / f.lifetime)
	return value*(1-lost) + rate*f.lifetime*lost
}

// At returns the usage at an instant no earlier than the last change.
func (f *Flow) At(now int64) float64 { return f.over(f.value, f.rate, now-f.asOf) }

// dust is the rounding error that a rate may be left with when all its jobs have gone.
const dust = 1e-6

// Add raises the rate as from an instant up to now. A negative rate lowers it.
func (f *Flow) Add(rate float64, from, now int64) {
	f.Set(f.At(now)+f.over(0, rate, now-from), now)
	if f.rate += rate; f.rate < dust {
		f.rate = 0
	}
}

// Set replaces the usage so far, and keeps the rate.
func (f *Flow) Set(value float64, now int64) { f.value, f.asOf = value, max(f.asOf, now) }

// Payer is who is charged: a member, a workspace itself, or else a QOS.
type Payer struct {
	workspace.Association
	QOS string
}

type entry struct {
	Payer
	resource string
}

// Ledger holds every payer's usage of each resource. One goroutine owns it.
type Ledger struct {
	tree     *workspace.Tree
	halfLife int64
	index    map[entry]int
	// entries names the flows, and is only ever appended to.
	entries []entry
	flows   []Flow
}

// NewLedger returns a ledger with no usage.
func NewLedger(tree *workspace.Tree, halfLife int64) *Ledger {
	return &Ledger{tree: tree, halfLife: halfLife, index: map[entry]int{}}
}

// HalfLife is that of a QOS's usage, or with no name, of anyone's.
func (l *Ledger) HalfLife(qos string) int64 {
	if l.tree.QOS(qos).Has(workspace.QOS_NoDecay) {
		return 0
	}
	return l.halfLife
}

func (l *Ledger) flow(e entry) *Flow {
	at, ok := l.index[e]
	if !ok {
		at = len(l.flows)
		l.index[e], l.entries, l.flows = at, append(l.entries, e), append(l.flows, NewFlow(0, 0, l.HalfLife(e.QOS)))
	}
	return &l.flows[at]
}

// Charge raises a payer's rate as from an instant up to now, or lowers it.
func (l *Ledger) Charge(p Payer, resource string, rate float64, from, now int64) {
	l.flow(entry{p, resource}).Add(rate, from, now)
}

// Restore replaces the usage so far, and keeps the rates.
func (l *Ledger) Restore(usage *workspace.Usage, now int64) {
	for i := range l.flows {
		l.flows[i].Set(0, now)
	}
	for _, c := range usage.GetList() {
		for resource, seconds := range c.Seconds {
			f := l.flow(entry{Payer{workspace.Association{Workspace: c.Workspace, User: c.User}, c.Qos}, resource})
			f.Set(f.over(seconds, 0, now-usage.AsOf), now)
		}
	}
}

// SetTree follows a change of records. The usage of a member who has left stays
// with the workspace; that of a workspace or QOS that has gone is forgotten.
func (l *Ledger) SetTree(tree *workspace.Tree, now int64) {
	l.tree = tree
	for i, e := range l.entries {
		value := l.flows[i].At(now)
		switch {
		case e.QOS != "" && tree.QOS(e.QOS) != nil:
			l.flows[i].Set(value, now)
			l.flows[i].lifetime = NewFlow(0, now, l.HalfLife(e.QOS)).lifetime
		case e.QOS != "" || tree.Workspace(e.Workspace) == nil:
			l.flows[i].Set(0, now)
		case e.User != "" && tree.Member(e.Association) == nil && value > 0:
			l.flows[i].Set(0, now)
			e.User = ""
			left := l.flow(e)
			left.Set(left.At(now)+value, now)
		}
	}
}

// Spent returns a payer's usage. A workspace's includes all that is beneath it.
func (l *Ledger) Spent(p Payer, resource string, now int64) float64 {
	spent := l.own(p, resource, now)
	if w := l.tree.Workspace(p.Workspace); w != nil && p.User == "" {
		for _, m := range w.Members {
			spent += l.own(Payer{Association: workspace.Association{Workspace: w.Id, User: m.User}}, resource, now)
		}
		for _, child := range l.tree.Children(w.Id) {
			spent += l.Spent(Payer{Association: workspace.Association{Workspace: child.Id}}, resource, now)
		}
	}
	return spent
}

func (l *Ledger) own(p Payer, resource string, now int64) float64 {
	if at, ok := l.index[entry{p, resource}]; ok {
		return l.flows[at].At(now)
	}
	return 0
}

// Factors returns each member's fair-share factor.
func (l *Ledger) Factors(now int64) map[workspace.Association]float64 {
	factors := make(map[workspace.Association]float64, l.tree.MemberCount())
	billed := func(a workspace.Association) float64 { return l.own(Payer{Association: a}, workspace.Billing, now) }
	for _, row := range rank(l.tree, billed) {
		if row.User != "" {
			factors[workspace.Association{Workspace: row.Workspace, User: row.User}] = row.Factor
		}
	}
	return factors
}

// Statement is a ledger at one instant. Any goroutine may read it.
type Statement struct {
	now     int64
	entries []entry
	flows   []Flow
}

// Statement copies the ledger.
func (l *Ledger) Statement(now int64) *Statement {
	return &Statement{now, l.entries, slices.Clone(l.flows)}
}

// Usage returns the statement as a record.
func (s *Statement) Usage() *workspace.Usage {
	usage, of := &workspace.Usage{AsOf: s.now}, map[Payer]*workspace.Consumption{}
	for i, e := range s.entries {
		seconds := s.flows[i].At(s.now)
		if seconds <= 0 {
			continue
		}
		if of[e.Payer] == nil {
			of[e.Payer] = &workspace.Consumption{Workspace: e.Workspace, User: e.User, Qos: e.QOS, Seconds: map[string]float64{}}
			usage.List = append(usage.List, of[e.Payer])
		}
		of[e.Payer].Seconds[e.resource] = seconds
	}
	return usage
}
