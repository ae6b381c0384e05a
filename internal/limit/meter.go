package limit

import (
	"github.com/tidwall/btree"

	"quad/internal/fairshare"
)

// Gauge is what the running jobs hold against one limit.
type Gauge struct {
	// Used is exact after each change. For a limit on minutes it then errs on the
	// high side until the next, or until Meter.Tick.
	Used float64
	// Holders is how many are bound to it.
	Holders int

	rule Rule
	jobs int
	// held is the jobs' amounts, and left those times the seconds they have left.
	held, left float64
	asOf       int64
	spent      fairshare.Flow
	unread     bool
}

// Meter keeps the gauges. One goroutine owns it.
type Meter struct {
	ledger *fairshare.Ledger
	gauges map[string]*Gauge
	// readings is Used by name, but for the gauges in unread.
	readings *btree.Map[string, float64]
	unread   []*Gauge
	last     Readings
}

// readingsDegree keeps nodes small, as each change after a snapshot copies a path of them.
const readingsDegree = 4

// NewMeter returns a meter that takes past usage from a ledger.
func NewMeter(ledger *fairshare.Ledger) *Meter {
	return &Meter{ledger: ledger, gauges: map[string]*Gauge{}, readings: btree.NewMap[string, float64](readingsDegree)}
}

// Bind returns the gauge for each of a holder's rules on running jobs.
func (m *Meter) Bind(rules *Rules, now int64) []*Gauge {
	gauges := make([]*Gauge, len(rules.Running))
	for i, r := range rules.Running {
		g := m.gauges[r.Name]
		if g == nil {
			g = &Gauge{rule: r, asOf: now}
			m.gauges[r.Name] = g
			m.reload(g, now)
		}
		g.Holders++
		gauges[i] = g
	}
	return gauges
}

// Unbind gives up the gauges of a holder that has no job on them.
func (m *Meter) Unbind(gauges []*Gauge) {
	for _, g := range gauges {
		if g.Holders--; g.Holders == 0 && g.rule.measure != minutes { // which would lose what was spent
			delete(m.gauges, g.rule.Name)
		}
	}
}

// Add counts a job that is due to end at an instant, as from another up to now.
// A sign of -1 takes it off again.
func (m *Meter) Add(g *Gauge, r *Rule, d *Demand, sign int, from, due, now int64) {
	g.settle(now)
	amount := float64(sign) * r.amount(d)
	g.held, g.left = g.held+amount, g.left+amount*float64(due-g.asOf)
	if g.jobs += sign; g.jobs == 0 {
		g.held, g.left = 0, 0
	}
	if r.measure == minutes {
		g.spent.Add(amount, from, now)
	}
	m.read(g)
}

func (g *Gauge) settle(now int64) {
	if now > g.asOf {
		g.left, g.asOf = g.left-g.held*float64(now-g.asOf), now
	}
}

func (m *Meter) read(g *Gauge) {
	if g.Used = g.held; g.rule.timed() {
		g.Used = max(g.left, 0) + g.spent.At(g.asOf)
	}
	if !g.unread {
		g.unread, m.unread = true, append(m.unread, g)
	}
	if len(m.unread) > 2*len(m.gauges) { // nobody is asking, and most have been unbound
		m.Readings()
	}
}

// reload takes what has been spent from the ledger.
func (m *Meter) reload(g *Gauge, now int64) {
	if r := &g.rule; r.measure == minutes {
		g.settle(now)
		g.spent = fairshare.NewFlow(m.ledger.Spent(r.on, r.resource, now), now, m.ledger.HalfLife(r.on.QOS))
		g.spent.Add(g.held, now, now)
		m.read(g)
	}
}

// Reload follows a change to the ledger's past.
func (m *Meter) Reload(now int64) {
	for _, g := range m.gauges {
		m.reload(g, now)
	}
}

// Tick brings the limits on minutes up to the present, and returns their gauges.
func (m *Meter) Tick(now int64) []*Gauge {
	var timed []*Gauge
	for _, g := range m.gauges {
		if g.rule.timed() {
			g.settle(now)
			m.read(g)
			timed = append(timed, g)
		}
	}
	return timed
}

// Readings is the gauges at one moment. Any goroutine may read it.
type Readings struct{ used *btree.Map[string, float64] }

// Readings returns a snapshot, at a cost that follows what has changed.
func (m *Meter) Readings() Readings {
	if len(m.unread) == 0 && m.last.used != nil {
		return m.last
	}
	for _, g := range m.unread {
		if g.unread = false; g.Used > 0 {
			m.readings.Set(g.rule.Name, g.Used)
		} else {
			m.readings.Delete(g.rule.Name)
		}
	}
	m.unread, m.last = m.unread[:0], Readings{m.readings.Copy()}
	return m.last
}

// Used is what running jobs hold against a rule.
func (r Readings) Used(rule *Rule) float64 {
	used, _ := r.used.Get(rule.Name)
	return used
}
