package sched

import (
	"cmp"
	"slices"

	"quad/internal/job"
	"quad/internal/refusal"
	"quad/internal/timespec"
	"quad/internal/workspace"
)

func badAccount(format string, args ...any) *refusal.Refusal {
	return refusal.New(refusal.Code_Denied, "Invalid account or account/partition combination specified: "+format, args...)
}

func badQOS(format string, args ...any) *refusal.Refusal {
	return refusal.New(refusal.Code_Denied, "Invalid qos specification: "+format, args...)
}

// entitle returns a copy of a spec with its account and QOS filled in, and
// refuses one that names an account, QOS or reservation that its user may not use.
func (s *Scheduler) entitle(asked *job.Spec) (*job.Spec, error) {
	spec, granted := new(*asked), []string{workspace.NormalQOS}
	if s.accounts {
		spec.Account = cmp.Or(spec.Account, s.tree.User(spec.User).GetDefaultWorkspace())
		if s.Enforce.Associations && s.tree.Member(associationOf(spec)) == nil {
			return nil, s.noMember(spec)
		}
		terms := s.tree.Terms(associationOf(spec))
		granted, spec.Qos = terms.Qos, cmp.Or(spec.Qos, terms.DefaultQos)
	}
	if spec.Qos == "" && len(granted) == 1 {
		spec.Qos = granted[0]
	}
	if spec.Qos = cmp.Or(spec.Qos, workspace.NormalQOS); s.Enforce.QOS && !slices.Contains(granted, spec.Qos) {
		r := badQOS("%q has not been granted the QOS %.80q in the account %.80q", spec.User, spec.Qos, spec.Account)
		if s.tree.QOS(spec.Qos) == nil {
			r = badQOS("there is no QOS %.80q", spec.Qos)
		}
		return nil, r.WithHint("use --qos with one of %.400s", listOrNone(granted))
	}
	return spec, s.checkReservation(spec)
}

func (s *Scheduler) noMember(spec *job.Spec) error {
	var own []string
	for _, w := range s.tree.Workspaces {
		if s.tree.Member(workspace.Association{Workspace: w.Id, User: spec.User}) != nil {
			own = append(own, w.Id)
		}
	}
	switch {
	case own == nil:
		return badAccount("%q is in no account", spec.User).WithHint("ask an administrator to add you to one")
	case spec.Account == "":
		return badAccount("%q has no default account", spec.User).WithHint("use --account with one of %.400s", listOrNone(own))
	}
	return badAccount("%q is not in the account %.80q", spec.User, spec.Account).WithHint("use --account with one of %.400s", listOrNone(own))
}

func (s *Scheduler) checkReservation(spec *job.Spec) error {
	name := spec.Shape.GetReservation()
	if name == "" {
		if s.accounts && s.tree.QOS(spec.Qos).Has(workspace.QOS_RequiresReservation) {
			return badQOS("the QOS %q is only for jobs in a reservation", spec.Qos).WithHint("add --reservation, or use another QOS")
		}
		return nil
	}
	r := s.tree.Reservation(name)
	if r == nil {
		return refusal.New(refusal.Code_UnknownReservation, "Requested reservation is invalid: there is no reservation %.80q", name).
			WithHint("leave out --reservation, or choose one that scontrol show reservation lists")
	}
	if _, end, ok := r.Occurrence(s.now, s.Zone); !ok {
		return refusal.New(refusal.Code_UnknownReservation, "Requested reservation is invalid: %q ended at %s", name, timespec.Format(end)).
			WithHint("leave out --reservation")
	}
	if !s.tree.MayUse(r, associationOf(spec)) {
		return refusal.New(refusal.Code_Denied, "Access denied to requested reservation: %q is for the users %.200s and the accounts %.200s",
			name, listOrAny(r.Users), listOrAny(r.Workspaces)).WithHint("leave out --reservation")
	}
	return nil
}

func listOrAny(names []string) string {
	if len(names) == 0 {
		return "(any)"
	}
	return listOrNone(names)
}

// checkAccess refuses an account or QOS that a partition does not take.
func (c *charter) checkAccess(p *partition, spec *job.Spec) error {
	switch {
	case len(p.AllowAccounts) > 0 && !c.tree.Within(spec.Account, p.AllowAccounts...):
		return badAccount("partition %q does not allow the account %.80q", p.Name, spec.Account).
			WithHint("use --account with one of %.400s", listOrNone(p.AllowAccounts))
	case len(p.DenyAccounts) > 0 && c.tree.Within(spec.Account, p.DenyAccounts...):
		return badAccount("partition %q denies the account %.80q", p.Name, spec.Account).WithHint("use another --account")
	case len(p.AllowQos) > 0 && !slices.Contains(p.AllowQos, spec.Qos):
		return badQOS("partition %q does not allow the QOS %.80q", p.Name, spec.Qos).WithHint("use --qos with one of %.400s", listOrNone(p.AllowQos))
	case slices.Contains(p.DenyQos, spec.Qos):
		return badQOS("partition %q denies the QOS %.80q", p.Name, spec.Qos).WithHint("use another --qos")
	}
	return nil
}

// entitled reports whether a job fits a condo that its user shares in a partition.
func (s *Scheduler) entitled(p *partition, spec *job.Spec) bool {
	return spec.Shape.Reservation == "" && slices.ContainsFunc(s.condosOf(associationOf(spec)), func(c *condo) bool {
		known, err := s.admitShape(p, spec.Shape)
		return err == nil && c.covers(known.request)
	})
}

// checkLimits refuses or warns of a job that passes a limit all by itself.
func (s *Scheduler) checkLimits(p *partition, spec *job.Spec, known *admitted) (warning string, err error) {
	rules, need := s.limits.Rules(holderOf(spec, p)), cmp.Or(spec.Shape.TimeMin, spec.TimeLimit)
	r := rules.Broken(known.demand, need)
	switch {
	case r == nil:
		return "", nil
	case rules.Deny:
		return "", overLimit(refusal.Code_Denied, r, 0, r.Take(known.demand, need)).WithHint("%s", r.Remedy())
	}
	return "the job will wait (" + r.Reason().String() + "), as " + r.Describe(0, r.Take(known.demand, need)) + "; " + r.Remedy(), nil
}
