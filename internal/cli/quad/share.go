package quad

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"quad/internal/api"
	"quad/internal/client"
	"quad/internal/workspace"
)

// shareLine is a workspace or a member. Its hours are billed ones, and decayed.
type shareLine struct {
	Workspace string  `json:"workspace"`
	User      string  `json:"user"`
	Share     float64 `json:"share"`
	// DueHours is its share of what it and its siblings have used.
	DueHours  float64  `json:"due_hours"`
	UsedHours float64  `json:"used_hours"`
	Factor    *float64 `json:"factor"`

	depth int
	// above is nil for a line directly beneath the root.
	above *shareLine
	// passive means that it has no share of its own to be over or under.
	passive, shown bool
}

type sharesJSON struct {
	HalfLife int64        `json:"half_life_seconds"`
	Shares   []*shareLine `json:"shares"`
}

func (l *shareLine) over() bool { return !l.passive && l.UsedHours > 1.01*l.DueHours }

func shareCommand(c *console) *cobra.Command {
	var users []string
	var everyone bool
	command := &cobra.Command{
		Use:     "share",
		GroupID: groupReports,
		Short:   "Explain your fair share, in hours",
		Long: `Show what you and each workspace above you have used, against what your shares
would give you of the same total. Whoever is furthest under goes first.
Hours are billed CPU hours, and count for less as they age.`,
		Example: `  quad share
  quad share --user ada
  quad share --all-users --csv`,
		Args: cobra.NoArgs, ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(*cobra.Command, []string) error { return c.share(users, everyone) },
	}
	command.Flags().StringSliceVarP(&users, "user", "u", nil, "the shares of these `users`")
	command.Flags().BoolVarP(&everyone, "all-users", "a", false, "the whole tree")
	command.MarkFlagsMutuallyExclusive("user", "all-users")
	completeFlag(command, "user", c.completeRecords(userNames))
	return c.declareCSV(command)
}

// shareLines leaves out the root, whose share is everything.
func shareLines(shares []*workspace.Share) []*shareLine {
	lines := []*shareLine{}
	// By depth: the line last seen, and the hours that those beneath it divide.
	var path [workspace.MaxDepth + 2]*shareLine
	var divided [workspace.MaxDepth + 2]float64
	for _, s := range shares {
		if divided[s.Depth] = hours(s.RawUsage); s.Depth == 0 {
			continue
		}
		l := &shareLine{
			Workspace: s.Workspace, User: s.User, Share: s.NormShares, DueHours: s.NormShares * divided[s.Depth-1], UsedHours: hours(s.RawUsage),
			depth: int(s.Depth) - 1, above: path[s.Depth-1], passive: s.ParentShares,
		}
		if s.ParentShares {
			divided[s.Depth], l.DueHours = divided[s.Depth-1], l.UsedHours
		}
		if s.User != "" {
			l.Factor = &s.Factor
		}
		path[s.Depth], lines = l, append(lines, l)
	}
	return lines
}

func (c *console) share(users []string, everyone bool) error {
	shares, err := client.Call(c.Client(), api.GetShares, &api.GetSharesRequest{})
	if err != nil {
		return err
	}
	if len(users) == 0 {
		users = []string{shares.User}
	}
	lines := shareLines(shares.List)
	for _, l := range lines {
		for at := l; at != nil && (everyone || slices.Contains(users, l.User)); at = at.above {
			at.shown = true
		}
	}
	lines = slices.DeleteFunc(lines, func(l *shareLine) bool { return !l.shown })
	switch {
	case c.json:
		return writeJSON(c, sharesJSON{shares.Policy.GetHalfLife(), lines})
	case len(lines) == 0 && !c.csv:
		c.say(faint, `%s: in no workspace, and so with no share; an administrator adds one with "sacctmgr add user"`, strings.Join(users, ", "))
		return nil
	}
	if err := shareSheet(lines, !c.csv).write(c); err != nil || c.csv {
		return err
	}
	p := c.newProse()
	p.heading("What it means")
	for _, l := range lines {
		if l.User != "" && !everyone {
			p.bullet(standing(l, shares.Policy.GetHalfLife()))
		}
	}
	p.bullet(describePolicy(shares.Policy))
	return p.flush(c)
}

func shareSheet(lines []*shareLine, indented bool) *sheet[*shareLine] {
	type line = *shareLine
	ownOnly := func(figure func(line) float64) func(line) float64 {
		return func(l line) float64 {
			if l.passive {
				return math.NaN()
			}
			return figure(l)
		}
	}
	return &sheet[line]{rows: lines, columns: []column[line]{
		textColumn("workspace", func(l line) string {
			if indented {
				return strings.Repeat("  ", l.depth) + l.Workspace
			}
			return l.Workspace
		}),
		textColumn("user", func(l line) string { return l.User }),
		figureColumn("share", percent, ownOnly(func(l line) float64 { return l.Share })),
		figureColumn("due_hours", amount, ownOnly(func(l line) float64 { return l.DueHours })),
		figureColumn("used_hours", amount, func(l line) float64 { return l.UsedHours }),
		figureColumn("factor", func(n float64) string { return fmt.Sprintf("%.2f", n) }, func(l line) float64 { return orNaN(l.Factor) }),
	}, bar: func(l line) (float64, colour) {
		if l.over() { // half a bar is exactly its due
			return l.UsedHours / l.DueHours / 2, yellow
		}
		return l.UsedHours / l.DueHours / 2, green
	}}
}

// standing names the highest level at which a member is over a share, since
// Fair Tree lets that outweigh all beneath it.
func standing(member *shareLine, halfLife int64) string {
	var over *shareLine
	for at := member; at != nil; at = at.above {
		if at.over() {
			over = at
		}
	}
	who := fmt.Sprintf("in %s, %s", member.Workspace, member.User)
	if over == nil {
		return who + " is within a fair share at every level, and so goes ahead of those who are over theirs"
	}
	text := fmt.Sprintf("%s goes behind the members who have used less: %s hours used, against %s due", who, amount(over.UsedHours), amount(over.DueHours))
	if over != member {
		text = fmt.Sprintf("%s goes behind other workspaces, because %s as a whole has used %s hours, against %s due", who, over.Workspace, amount(over.UsedHours), amount(over.DueHours))
	}
	if halfLife > 0 && over.DueHours > 0 {
		text += fmt.Sprintf("; with no more use, it fades to that in %s", roughly(int64(float64(halfLife)*math.Log2(over.UsedHours/over.DueHours))))
	}
	return text
}

func describePolicy(p *api.Policy) string {
	decay := "usage never fades"
	if p.GetHalfLife() > 0 {
		decay = "an hour counts for half as much after " + roughly(p.HalfLife)
	}
	if p.GetFairShareWeight() == 0 {
		return decay + ", and at this site fair share has no part in a job's priority"
	}
	return fmt.Sprintf("%s; a factor of 1 is the first in line, and adds %s points to a job's priority", decay, whole(float64(p.FairShareWeight)))
}
