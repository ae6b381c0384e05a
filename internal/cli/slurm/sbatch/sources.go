package sbatch

import (
	"errors"
	"fmt"
	"strings"

	"quad/internal/cli"
	"quad/internal/cli/option"
	"quad/internal/cli/slurm/request"
)

// maxDirectives bounds the work that one script can cause.
const maxDirectives = 1000

// reader gathers a submission's settings from their three sources.
type reader struct {
	*settings
	table option.Table[settings]
	// What to tell the user: of mistakes, of hints that change nothing, and with
	// --verbose of every option.
	warnings, notes []string
	given           []given
}

// given is an option, and where it came from.
type given struct {
	use    option.Use[settings]
	origin string
}

func (r *reader) apply(uses []option.Use[settings], origin string) error {
	notes, err := option.Apply(r.settings, uses)
	r.notes = append(r.notes, notes...)
	for _, use := range uses {
		r.given = append(r.given, given{use, origin})
	}
	return err
}

// read applies the script's directives, the process's variables and the command
// line, each outranking those before it.
func (r *reader) read(p *cli.Process, s *script, commandLine []option.Use[settings]) error {
	o := &outline{}
	if r.wrap == nil {
		o = newOutline(string(s.text))
	}
	if len(o.directives) > maxDirectives {
		return fmt.Errorf("%s has %d directives, over the limit of %d; give each option once", s.name, len(o.directives), maxDirectives)
	}
	for _, d := range o.directives {
		if err := r.applyDirective(s, d); err != nil {
			return fmt.Errorf("%s: %w", s.at(d.line), d.explain(err))
		}
	}
	r.NextSource()
	if err := r.apply(r.table.FromEnv(request.Variables(p, "SBATCH_")), "the environment"); err != nil {
		return err
	}
	r.NextSource()
	if err := r.apply(commandLine, "the command line"); err != nil {
		return err
	}
	warnings, err := r.Finish()
	if err != nil {
		return err
	}
	r.warnings = append(r.warnings, warnings...)
	return r.checkOutline(s, o)
}

func (r *reader) applyDirective(s *script, d directive) error {
	uses, err := d.scan(r.table)
	if err != nil {
		return err
	}
	for _, use := range uses {
		switch use.Long {
		case "wrap":
			return errors.New("--wrap stands for a script, so it cannot be in one; write the command on a line of its own")
		case "output", "error", "input", "chdir":
			if strings.Contains(use.Value, "$") || strings.HasPrefix(use.Value, "~") {
				r.warn(`%s: directives do not expand "$" or "~", so %.80q is taken literally; write the path out, with %%u for your user name and %%j for the job's ID in a log's name`,
					s.at(d.line), use.Value)
			}
		}
	}
	return r.apply(uses, s.at(d.line))
}

// checkOutline speaks up about the lines that look like directives, and are not.
func (r *reader) checkOutline(s *script, o *outline) error {
	if o.foreign.count > 0 && !r.ignorePBS {
		if len(o.directives) == 0 {
			return fmt.Errorf("%s: the script has #PBS or #BSUB directives, which sbatch does not read, and no #SBATCH ones; "+
				"rewrite them as #SBATCH lines, or use --ignore-pbs to run it without them", s.at(o.foreign.first))
		}
		r.warnOf(s, o.foreign, "a #PBS or #BSUB directive is ignored", "rewrite it as #SBATCH, or use --ignore-pbs")
	}
	r.warnOf(s, o.indented, "an indented #SBATCH is ignored", "start it in the first column")
	r.warnOf(s, o.late, "an #SBATCH after the first command is ignored", "move it above that command")
	r.warnOf(s, o.returns, "a Windows line end is kept, as the first line has none", "run dos2unix on the script")
	return nil
}

func (r *reader) warnOf(s *script, lines sighting, problem, remedy string) {
	switch {
	case lines.count == 1:
		r.warn("%s: %s; %s", s.at(lines.first), problem, remedy)
	case lines.count > 1:
		r.warn("%s (and %d more): %s; %s", s.at(lines.first), lines.count-1, problem, remedy)
	}
}

func (r *reader) warn(format string, args ...any) {
	r.warnings = append(r.warnings, fmt.Sprintf(format, args...))
}

// report writes what reading turned up to standard error.
func (r *reader) report(p *cli.Process) {
	if !r.quiet {
		r.warnings = append(r.warnings, r.notes...)
	}
	for _, warning := range r.warnings {
		p.Warn("%s", warning)
	}
	if !r.verbose {
		return
	}
	for _, g := range r.given {
		request.ReportUse(p, g.use, g.origin)
	}
}
