package request

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"quad/internal/cli"
	"quad/internal/cli/option"
)

// Interactive is a request by a command that waits for it, as srun and salloc do.
type Interactive struct {
	*Request
	// Immediate is how long to wait for resources. Zero is for ever.
	Immediate      time.Duration
	Quiet, Verbose bool
	// X11 is which nodes may show windows: all, first or last. Empty is none.
	X11 string
}

// X11Variable carries --x11 from salloc to the steps started under it.
const X11Variable = "SLURM_X11"

var interactiveOptions = option.Table[Interactive]{
	{Long: "immediate", Short: 'I', Arg: "SECONDS", Optional: true, Env: "SBATCH_IMMEDIATE", Help: "give up unless the resources are free this soon (1 unless given)",
		Set: func(r *Interactive, v string) (err error) {
			r.Immediate, err = ParseSeconds(cmp.Or(v, "1"))
			return err
		}},
	{Long: "x11", Arg: "all|first|last", Optional: true, Env: "SBATCH_X11", Help: "show the windows of tasks on this DISPLAY",
		Set: func(r *Interactive, v string) error {
			if r.X11 = strings.ToLower(cmp.Or(v, "all")); !slices.Contains([]string{"all", "first", "last"}, r.X11) {
				return fmt.Errorf("%.40q names no nodes; use all, first or last", v)
			}
			return nil
		}},
	{Long: "quiet", Short: 'Q', Help: "print only errors and warnings",
		Set: func(r *Interactive, _ string) error { return Switch(&r.Quiet) }},
	{Long: "verbose", Short: 'v', Env: "SBATCH_DEBUG", Help: "list the options given, and say what happens",
		Set: func(r *Interactive, _ string) error { return Switch(&r.Verbose) }},
}

// ParseSeconds reads a whole number of seconds.
func ParseSeconds(text string) (time.Duration, error) {
	n, err := strconv.ParseUint(text, 10, 31)
	if err != nil {
		return 0, fmt.Errorf("%.40q is not a whole number of seconds", text)
	}
	return time.Duration(n) * time.Second, nil
}

// Extend returns a command's own options, and then the shared ones that it does
// not declare itself. Their variables begin with prefix in place of "SBATCH_",
// unless variables gives another for the option's name.
func Extend[T any](own option.Table[T], part func(*T) *Interactive, prefix string, variables map[string]string) option.Table[T] {
	table := append(make(option.Table[T], 0, len(own)+len(interactiveOptions)+len(Options)), own...)
	table = option.Embed(table, interactiveOptions, part)
	table = option.Embed(table, Options, func(settings *T) *Request { return part(settings).Request })
	shared := slices.DeleteFunc(table[len(own):], func(o option.Option[T]) bool {
		for i := range own {
			if own[i].Long == o.Long {
				return true
			}
		}
		return false
	})
	for i := range shared {
		o := &shared[i]
		if name, named := variables[o.Long]; named {
			o.Env = name
		} else if o.Env != "" {
			o.Env = prefix + strings.TrimPrefix(o.Env, "SBATCH_")
		}
	}
	return table[:len(own)+len(shared)]
}

// Read applies the variables' options and then the command line's to settings,
// of which r is a part. It finishes the request, and prints what there is to say.
func Read[T any](p *cli.Process, settings *T, r *Interactive, variables, commandLine []option.Use[T]) error {
	var notes []string
	for _, uses := range [...][]option.Use[T]{variables, commandLine} {
		r.NextSource()
		more, err := option.Apply(settings, uses)
		if err != nil {
			return err
		}
		notes = append(notes, more...)
	}
	warnings, err := r.Finish()
	if !r.Quiet {
		warnings = append(warnings, notes...)
	}
	for _, warning := range warnings {
		p.Warn("%s", warning)
	}
	if r.Verbose {
		reportUses(p, variables, "the environment")
		reportUses(p, commandLine, "the command line")
	}
	return err
}

func reportUses[T any](p *cli.Process, uses []option.Use[T], origin string) {
	for _, use := range uses {
		ReportUse(p, use, origin)
	}
}

// Estimate answers --test-only.
func (r *Interactive) Estimate(p *cli.Process) error {
	reply, err := p.Client().Submit(r.Submit)
	if err == nil {
		ReportEstimate(p, reply)
	}
	return err
}
