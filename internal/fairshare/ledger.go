package fairshare

import "quad/internal/workspace"

// Payer is who is charged: a member, a workspace itself, or else a QOS.
type Payer struct {
	workspace.Association
	QOS string
}

type entry struct {
	Payer
	resource string
}

// heading names a flow. Payers are numbered from zero as they first appear.
type heading struct {
	entry
	payer int
}

// Ledger holds every payer's usage of each resource. One goroutine owns it.
type Ledger struct {
	tree     *workspace.Tree
	halfLife int64
	index    map[entry]int
	payers   map[Payer]int
	// headings names the flows, and is only ever appended to.
	headings []heading
	flows    flowList

	// ranking is made when first needed. The first linked headings have been
	// matched with its rows, and bills holds those that decide fair share.
	ranking *ranking
	linked  int
	bills   []bill
}

// bill pairs a flow of billing with the row that it counts for.
type bill struct{ flow, row int }

// NewLedger returns a ledger with no usage.
func NewLedger(tree *workspace.Tree, halfLife int64) *Ledger {
	return &Ledger{tree: tree, halfLife: halfLife, index: map[entry]int{}, payers: map[Payer]int{}}
}

// HalfLife is that of a QOS's usage, or with no name, of anyone's.
func (l *Ledger) HalfLife(qos string) int64 {
	if l.tree.QOS(qos).Has(workspace.QOS_NoDecay) {
		return 0
	}
	return l.halfLife
}

func (l *Ledger) flow(e entry) *Flow {
	if at, ok := l.index[e]; ok {
		return l.flows.edit(at)
	}
	payer, ok := l.payers[e.Payer]
	if !ok {
		payer = len(l.payers)
		l.payers[e.Payer] = payer
	}
	f := l.flows.edit(len(l.headings))
	*f = NewFlow(0, 0, l.HalfLife(e.QOS))
	l.index[e], l.headings = len(l.headings), append(l.headings, heading{e, payer})
	return f
}

// Charge raises a payer's rate as from an instant up to now, or lowers it.
func (l *Ledger) Charge(p Payer, resource string, rate float64, from, now int64) {
	l.flow(entry{p, resource}).Add(rate, from, now)
}

// Restore replaces the usage so far, and keeps the rates.
func (l *Ledger) Restore(usage *workspace.Usage, now int64) {
	for i := range l.headings {
		l.flows.edit(i).Set(0, now)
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
	l.tree, l.ranking, l.linked, l.bills = tree, nil, 0, nil
	for i, e := range l.headings {
		value := l.flows.at(i, now)
		switch {
		case e.QOS != "" && tree.QOS(e.QOS) != nil:
			l.flows.edit(i).Set(value, now)
			l.flows.edit(i).lifetime = NewFlow(0, now, l.HalfLife(e.QOS)).lifetime
		case e.QOS != "" || tree.Workspace(e.Workspace) == nil:
			l.flows.edit(i).Set(0, now)
		case e.User != "" && tree.Member(e.Association) == nil && value > 0:
			l.flows.edit(i).Set(0, now)
			e.User = ""
			left := l.flow(e.entry)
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
		return l.flows.at(at, now)
	}
	return 0
}

// Factors is each member's fair-share factor at one instant. Any goroutine may
// read it. The zero Factors puts everyone first.
type Factors struct {
	rowOf   map[workspace.Association]int
	byRow   []float64
	members int
}

// Of puts a user who is no member level with the last that could be.
func (f *Factors) Of(a workspace.Association) float64 {
	if row, ok := f.rowOf[a]; ok && a.User != "" {
		return f.byRow[row]
	}
	return 1 / float64(max(f.members, 1))
}

// Factors ranks the members.
func (l *Ledger) Factors(now int64) *Factors {
	if l.ranking == nil {
		l.ranking = newRanking(l.tree)
	}
	r := l.ranking
	for ; l.linked < len(l.headings); l.linked++ {
		if e := &l.headings[l.linked]; e.resource == workspace.Billing && e.QOS == "" {
			if row, ok := r.rowOf[e.Association]; ok {
				l.bills = append(l.bills, bill{l.linked, row})
			}
		}
	}
	for _, b := range l.bills {
		r.rows[b.row].billed = l.flows.at(b.flow, now)
	}
	r.rank()
	f := &Factors{r.rowOf, make([]float64, len(r.rows)), r.members}
	for i, row := range r.rows {
		f.byRow[i] = row.Factor
	}
	return f
}

// Statement is a ledger at one instant. Any goroutine may read it.
type Statement struct {
	now      int64
	payers   int
	headings []heading
	flows    flowList
}

// Statement copies the ledger, at little cost.
func (l *Ledger) Statement(now int64) *Statement {
	return &Statement{now, len(l.payers), l.headings, l.flows.frozen()}
}

// Usage returns the statement as a record.
func (s *Statement) Usage() *workspace.Usage {
	usage := &workspace.Usage{AsOf: s.now, List: make([]*workspace.Consumption, 0, s.payers)}
	byPayer := make([]workspace.Consumption, s.payers)
	for i := range s.headings {
		e, seconds := &s.headings[i], s.flows.at(i, s.now)
		if seconds <= 0 {
			continue
		}
		c := &byPayer[e.payer]
		if c.Seconds == nil {
			c.Workspace, c.User, c.Qos, c.Seconds = e.Workspace, e.User, e.QOS, map[string]float64{}
			usage.List = append(usage.List, c)
		}
		c.Seconds[e.resource] = seconds
	}
	return usage
}
