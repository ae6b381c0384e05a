package quad

import (
	"fmt"
	"time"

	"quad/internal/api"
	"quad/internal/timespec"
)

type whyJSON struct {
	Job           string           `json:"id"`
	State         string           `json:"state"`
	Blockers      []blockerJSON    `json:"blockers"`
	Partition     *string          `json:"partition"`
	Place         *uint64          `json:"place"`
	Waiting       *uint64          `json:"waiting"`
	Priority      *uint32          `json:"priority"`
	ExpectedStart *time.Time       `json:"expected_start"`
	ExpectedNodes *string          `json:"expected_nodes"`
	Advice        []adviceJSON     `json:"advice"`
	Findings      []string         `json:"findings"`
	NextTime      []suggestionJSON `json:"next_time"`
}

type blockerJSON struct {
	Reason    string `json:"reason"`
	Partition string `json:"partition"`
	Text      string `json:"text"`
}

type adviceJSON struct {
	Options string     `json:"options"`
	Command *string    `json:"command"`
	Start   *time.Time `json:"start"`
}

type suggestionJSON struct {
	Options string `json:"options"`
	Reason  string `json:"reason"`
}

func newWhyJSON(e *api.Explanation) *whyJSON {
	w, queued := e.Waiting, e.Waiting.GetPlace() > 0
	out := &whyJSON{
		Job: e.Job.Label(), State: e.Job.State.String(), Partition: known(queued, w.GetPartition()),
		Place: known(queued, w.GetPlace()), Waiting: known(queued, w.GetWaiting()), Priority: known(queued, w.GetFactors().GetPriority()),
		ExpectedStart: instantJSON(w.GetExpectedStart()), ExpectedNodes: known(w.GetExpectedStart() != 0, w.GetExpectedNodes()),
		Blockers: []blockerJSON{}, Advice: []adviceJSON{}, Findings: append([]string{}, e.Findings...), NextTime: []suggestionJSON{},
	}
	for _, b := range w.GetBlockers() {
		out.Blockers = append(out.Blockers, blockerJSON{b.Reason.String(), b.Partition, b.Text})
	}
	for _, a := range w.GetAdvice() {
		command := updateCommand(e.Job, a)
		out.Advice = append(out.Advice, adviceJSON{a.Options, known(command != "", command), instantJSON(a.Start)})
	}
	for _, s := range e.NextTime {
		out.NextTime = append(out.NextTime, suggestionJSON{s.Options, s.Reason})
	}
	return out
}

// statement is one thing that "quad why" says, as a line of CSV.
type statement struct {
	kind, text, options string
	start               int64
}

func whySheet(e *api.Explanation) *sheet[statement] {
	w := e.Waiting
	s := &sheet[statement]{columns: []column[statement]{
		textColumn("job", func(statement) string { return e.Job.Label() }),
		textColumn("kind", func(s statement) string { return s.kind }),
		textColumn("text", func(s statement) string { return s.text }),
		textColumn("options", func(s statement) string { return s.options }),
		textColumn("start", func(s statement) string {
			if s.start == 0 {
				return ""
			}
			return timespec.Format(s.start)
		}),
	}}
	for _, b := range w.GetBlockers() {
		s.rows = append(s.rows, statement{kind: "blocker", text: b.Text})
	}
	if w.GetPlace() > 0 {
		s.rows = append(s.rows, statement{kind: "place", text: fmt.Sprintf("%d of %d in %s", w.Place, w.Waiting, w.Partition), start: w.ExpectedStart})
	}
	for _, a := range w.GetAdvice() {
		s.rows = append(s.rows, statement{"advice", updateCommand(e.Job, a), a.Options, a.Start})
	}
	for _, finding := range e.Findings {
		s.rows = append(s.rows, statement{kind: "finding", text: finding})
	}
	for _, n := range e.NextTime {
		s.rows = append(s.rows, statement{kind: "next_time", text: n.Reason, options: n.Options})
	}
	return s
}
