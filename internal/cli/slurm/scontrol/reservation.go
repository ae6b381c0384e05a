package scontrol

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"quad/internal/api"
	"quad/internal/cli/slurm"
	"quad/internal/cli/slurm/keyword"
	"quad/internal/cli/slurm/request"
	"quad/internal/hostlist"
	"quad/internal/timespec"
	"quad/internal/workspace"
)

// endless is how long a reservation of unlimited duration lasts, as in Slurm.
const endless = 365 * timespec.Day

// booking is a reservation that is being made or changed.
type booking struct {
	*workspace.Reservation
	now time.Time
	// end, if it was given, wins over duration.
	end, duration int64
	nodeCount     uint32
	allNodes      bool
}

// amended returns a list after a value that replaces it or, with a sign before
// it, is added to it or taken from it.
func amended(list []string, value string, split func(string) ([]string, error)) ([]string, error) {
	names, err := split(strings.TrimLeft(value, "+-"))
	named := make(map[string]bool, len(names))
	for _, name := range names {
		named[name] = true
	}
	others := slices.DeleteFunc(slices.Clone(list), func(name string) bool { return named[name] })
	switch {
	case strings.HasPrefix(value, "+"):
		return append(others, names...), err
	case !strings.HasPrefix(value, "-"):
		return names, err
	case len(list)-len(others) < len(named):
		return nil, errors.New("only those that it lists can be taken away; to shut some out, list all the others")
	}
	return others, err
}

func nameList(field func(*booking) *[]string, fold func(string) string) setter[booking] {
	return func(b *booking, v string) (err error) {
		*field(b), err = amended(*field(b), v, func(list string) ([]string, error) { return slurm.List(fold(list)), nil })
		return err
	}
}

func reservationKeys() keyword.Vocabulary[setter[booking]] {
	instant := func(field func(*booking) *int64) setter[booking] {
		return func(b *booking, v string) (err error) {
			*field(b), err = timespec.ParseInstant(v, b.now, timespec.Future)
			return err
		}
	}
	return slices.Concat(keyword.Vocabulary[setter[booking]]{
		{Name: "ReservationName", Help: "its name", Meaning: slurm.Text(func(b *booking) *string { return &b.Name })},
		{Name: "StartTime", Help: "when it starts", Meaning: instant(func(b *booking) *int64 { return &b.Start })},
		{Name: "EndTime", Help: "when it ends", Meaning: instant(func(b *booking) *int64 { return &b.end })},
		{Name: "Duration", Help: "how long it lasts, or with += or -= a change to that", Meaning: (*booking).setDuration},
		{Name: "Nodes", Help: "its nodes, or ALL; += and -= amend a list", Meaning: func(b *booking, v string) (err error) {
			if b.allNodes = strings.EqualFold(v, "all"); !b.allNodes {
				b.Nodes, err = amended(b.Nodes, v, hostlist.Expand)
			}
			return err
		}},
		{Name: "NodeCnt,NodeCount", Help: "how many nodes to choose for it", Meaning: func(b *booking, v string) (err error) { b.nodeCount, err = request.ParseCount(v); return err }},
		{Name: "PartitionName", Help: "where NodeCnt and ALL take nodes from", Meaning: slurm.Text(func(b *booking) *string { return &b.Partition })},
		{Name: "Users", Help: "who may use it", Meaning: nameList(func(b *booking) *[]string { return &b.Users }, strings.TrimSpace)},
		{Name: "Accounts", Help: "the accounts that may use it", Meaning: nameList(func(b *booking) *[]string { return &b.Workspaces }, strings.ToLower)},
		{Name: "Flags", Help: "any of MAINT, IGNORE_JOBS, OVERLAP, DAILY and WEEKLY; -= clears them", Meaning: (*booking).setFlags},
		{Name: "Comment", Help: "any text", Meaning: func(b *booking, v string) error { return request.SetText(&b.Comment, v) }},
	},
		keyword.Refuse[setter[booking]]("CoreCnt Licenses TRES TRESPerNode BurstBuffer", "a reservation is of whole nodes; give Nodes or NodeCnt"),
		keyword.Refuse[setter[booking]]("Features", "list the nodes with Nodes"),
		keyword.Refuse[setter[booking]]("Groups", "give Users or Accounts"),
		keyword.Refuse[setter[booking]]("MaxStartDelay Skip", "change StartTime"),
	)
}

func (b *booking) setDuration(v string) error {
	sign := v[:len(v)-len(strings.TrimLeft(v, "+-"))]
	length, err := timespec.ParseDuration(v[len(sign):])
	if length == timespec.Unlimited {
		length = endless
	}
	switch sign {
	case "+":
		b.duration += length
	case "-":
		b.duration -= length
	default:
		b.duration = length
	}
	return err
}

func (b *booking) setFlags(list string) error {
	repeat := func(every workspace.Reservation_Repeat) func(bool) {
		return func(on bool) {
			if on {
				b.Repeat = every
			} else if b.Repeat == every {
				b.Repeat = workspace.Reservation_ONCE
			}
		}
	}
	flags := append(keyword.Vocabulary[func(on bool)]{
		{Name: "MAINT,MAINTENANCE", Meaning: func(on bool) { b.Maintenance = on }},
		{Name: "IGNORE_JOBS", Meaning: func(on bool) { b.IgnoreJobs = on }},
		{Name: "OVERLAP", Meaning: func(on bool) { b.Overlap = on }},
		{Name: "DAILY", Meaning: repeat(workspace.Reservation_DAILY)},
		{Name: "WEEKLY", Meaning: repeat(workspace.Reservation_WEEKLY)},
		{Name: "SPEC_NODES,STATIC_ALLOC", Meaning: func(bool) {}}, // its nodes never change by themselves
	}, keyword.Refuse[func(bool)]("ANY_NODES FLEX FORCE_START HOURLY LICENSE_ONLY MAGNETIC NO_HOLD_JOBS_AFTER PART_NODES PURGE_COMP REPLACE REPLACE_DOWN TIME_FLOAT USER_DELETE WEEKDAY WEEKEND",
		"the flags are MAINT, IGNORE_JOBS, OVERLAP, DAILY and WEEKLY")...)
	for _, name := range slurm.List(list) {
		name, _, _ = strings.Cut(name, "=")
		set, err := flags.Find(strings.TrimLeft(name, "+-"), "flag")
		if err != nil {
			return err
		}
		set(list[0] != '-' && name[0] != '-')
	}
	return nil
}

// book gives settings to a reservation among the records of a request.
func (s *session) book(r *workspace.Reservation, assignments []assignment, now int64, change *api.ChangeRecordsRequest) error {
	b := &booking{Reservation: r, now: time.Unix(now, 0), duration: r.End - r.Start}
	if err := apply(reservationKeys(), assignments, b); err != nil {
		return err
	}
	if r.Start == 0 || (b.end == 0 && b.duration == 0) {
		return errors.New("a reservation needs StartTime, and EndTime or Duration")
	}
	r.End = cmp.Or(b.end, r.Start+b.duration)
	if r.Name == "" {
		r.Name = unusedName(r, change.Records.Reservations)
	}
	if b.nodeCount > 0 {
		if b.allNodes || slices.ContainsFunc(assignments, func(a assignment) bool { return strings.EqualFold(a.key, "Nodes") }) {
			return errors.New("give Nodes or NodeCnt, and not both")
		}
		change.NodeCounts = map[string]uint32{r.Name: b.nodeCount}
	}
	if !b.allNodes {
		return nil
	}
	cluster, err := s.cluster(&api.GetClusterRequest{Nodes: true})
	r.Nodes = nil
	for _, n := range cluster.Nodes {
		if r.Partition == "" || slices.Contains(n.Partitions, r.Partition) {
			r.Nodes = append(r.Nodes, n.Name)
		}
	}
	return err
}

// unusedName names a reservation after who may use it.
func unusedName(r *workspace.Reservation, others []*workspace.Reservation) string {
	stem := slices.Concat(r.Workspaces, r.Users, []string{"resv"})[0]
	for n := 1; ; n++ {
		if name := fmt.Sprint(stem, "_", n); findReservation(others, name) < 0 {
			return name
		}
	}
}

func findReservation(all []*workspace.Reservation, name string) int {
	return slices.IndexFunc(all, func(r *workspace.Reservation) bool { return r.Name == name })
}

const reservationKey = "ReservationName"

// reservationAssignments reads the words of a create or a delete, in which
// "reservation" may stand alone, or before the name.
func reservationAssignments(verb string, args []string) ([]assignment, error) {
	bare := func(i int) bool { return i < len(args) && !strings.Contains(args[i], "=") }
	if bare(0) && keyword.Abbreviates(args[0], reservationKey) {
		if bare(1) {
			args = append([]string{args[0] + "=" + args[1]}, args[2:]...)
		} else {
			args = append([]string{args[0] + "="}, args[1:]...)
		}
	}
	if !slices.ContainsFunc(args, func(arg string) bool {
		key, _, _ := strings.Cut(arg, "=")
		return keyword.Abbreviates(key, reservationKey)
	}) {
		return nil, fmt.Errorf(`%s is for a reservation; for a node or a partition, edit the settings file and run "scontrol reconfigure"`, verb)
	}
	return parseAssignments(args)
}

func create(s *session, args []string) error {
	assignments, err := reservationAssignments("create", args)
	if err != nil {
		return err
	}
	var r *workspace.Reservation
	err = slurm.EditRecords(s.Process, func(records *api.Records, change *api.ChangeRecordsRequest) error {
		r = &workspace.Reservation{}
		change.Records.Reservations = append(change.Records.Reservations, r)
		return s.book(r, assignments, records.Now, change)
	})
	if err == nil {
		s.remark("Reservation created: %s", r.Name)
	}
	return err
}

// editReservation calls edit with the index of the reservation that is named.
func (s *session) editReservation(assignments []assignment, edit func(at int, now int64, change *api.ChangeRecordsRequest) error) error {
	name := assignments[slices.IndexFunc(assignments, func(a assignment) bool { return keyword.Abbreviates(a.key, reservationKey) })].value
	return slurm.EditRecords(s.Process, func(records *api.Records, change *api.ChangeRecordsRequest) error {
		at := findReservation(change.Records.Reservations, name)
		if at < 0 {
			return noReservation(name)
		}
		return edit(at, records.Now, change)
	})
}

func updateReservation(s *session, assignments []assignment) error {
	err := s.editReservation(assignments, func(at int, now int64, change *api.ChangeRecordsRequest) error {
		return s.book(change.Records.Reservations[at], assignments, now, change)
	})
	if err == nil {
		s.remark("Reservation updated.")
	}
	return err
}

func remove(s *session, args []string) error {
	assignments, err := reservationAssignments("delete", args)
	if err != nil {
		return err
	}
	if len(assignments) > 1 {
		return errors.New("delete takes ReservationName=NAME alone")
	}
	return s.editReservation(assignments, func(at int, _ int64, change *api.ChangeRecordsRequest) error {
		change.Records.Reservations = slices.Delete(change.Records.Reservations, at, at+1)
		return nil
	})
}
