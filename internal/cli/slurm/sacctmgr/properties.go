package sacctmgr

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"quad/internal/cli/slurm/keyword"
	"quad/internal/workspace"
)

const (
	noAccrual    = "every waiting job gains priority with age; bound a user's queue with MaxSubmitJobs"
	byPartition  = "preemption goes by partition; set it in the settings file"
	noSuchThing  = "Quad has no such thing; leave it out"
	parentShares = "parent"
	// parentSharesNumber is how older dumps write parentShares.
	parentSharesNumber = "2147483647"
)

// totalLimits are the Grp limits.
func totalLimits[T any](of func(*T) *workspace.Limits) []property[T] {
	tres := func(t *T) *map[string]uint64 { return &of(t).Tres }
	minutes := func(t *T) *map[string]uint64 { return &of(t).TresMinutes }
	runMinutes := func(t *T) *map[string]uint64 { return &of(t).TresRunMinutes }
	return []property[T]{
		count(label{"GrpJobs", "", 7, "the most running jobs, in all"}, func(t *T) **uint32 { return &of(t).Jobs }),
		count(label{"GrpSubmitJobs", "GrpSubmit", 9, "the most running and waiting jobs, in all"}, func(t *T) **uint32 { return &of(t).SubmittedJobs }),
		wall(label{"GrpWall", "", 11, "the most running time, in all"}, func(t *T) **int64 { return &of(t).Wall }),
		amounts(label{"GrpTRES", "", 13, "the most that running jobs hold, in all"}, tres),
		amount("GrpCPUs", 8, workspace.CPU, tres),
		amount("GrpMem,GrpMemory", 7, workspace.Memory, tres),
		amount("GrpNodes", 8, workspace.Node, tres),
		amounts(label{"GrpTRESMins", "", 13, "the most usage, past and running, in minutes"}, minutes),
		amount("GrpCPUMins", 11, workspace.CPU, minutes),
		amounts(label{"GrpTRESRunMins", "", 13, "the most that running jobs hold, times their minutes left"}, runMinutes),
		amount("GrpCPURunMins", 13, workspace.CPU, runMinutes),
		lacking[T](label{"GrpJobsAccrue", "", 13, noAccrual}, ""),
	}
}

// jobLimits are the limits on each job.
func jobLimits[T any](of func(*T) *workspace.JobLimits) []property[T] {
	tres := func(t *T) *map[string]uint64 { return &of(t).Tres }
	minutes := func(t *T) *map[string]uint64 { return &of(t).TresMinutes }
	return []property[T]{
		wall(label{"MaxWallDurationPerJob", "MaxWall", 11, "the longest time limit of a job"}, func(t *T) **int64 { return &of(t).Wall }),
		amounts(label{"MaxTRESPerJob,MaxTRES,MaxTRESPJ", "MaxTRES", 13, "the most that one job holds"}, tres),
		amount("MaxCPUs,MaxCPUsPerJob", 8, workspace.CPU, tres),
		amount("MaxNodes,MaxNodesPerJob", 8, workspace.Node, tres),
		amounts(label{"MaxTRESPerNode,MaxTRESPN", "", 14, "the most that one job holds on a node"}, func(t *T) *map[string]uint64 { return &of(t).TresPerNode }),
		amounts(label{"MaxTRESMinsPerJob,MaxTRESMins", "MaxTRESMins", 13, "the most that one job holds, times its limit in minutes"}, minutes),
		amount("MaxCPUMins,MaxCPUMinsPerJob", 11, workspace.CPU, minutes),
		lacking[T](label{"MinPrioThreshold", "MinPrioThres", 12, "set policy.backfill_depth, or a QOS's flag NoReserve"}, ""),
	}
}

func termProperties() []property[workspace.Terms] {
	type terms = workspace.Terms
	shares := func(t *terms) string {
		if t.ParentShares {
			return parentShares
		}
		return fmt.Sprint(t.ShareCount())
	}
	qos := func(t *terms) string { return strings.Join(slices.Sorted(slices.Values(t.Qos)), ",") }
	return slices.Concat([]property[terms]{
		{label: label{"Fairshare,Shares", "Share", 9, "its shares against its siblings, or parent"}, get: shares, dump: shares,
			set: func(t *terms, value string) (err error) {
				t.Shares, t.ParentShares = nil, strings.EqualFold(value, parentShares) || value == parentSharesNumber
				if !t.ParentShares {
					t.Shares, err = parseCount(value)
				}
				return err
			}},
		count(label{"Priority", "", 10, "its part in the priority of its jobs"}, func(t *terms) **uint32 { return &t.Priority }),
		{label: label{"QOS,QOSLevel", "", 20, "the QOS that jobs may use; += and -= amend the list, and '' inherits it"}, get: qos, dump: quoted(qos),
			set: func(t *terms, value string) (err error) {
				t.Qos, err = amend(t.Qos, strings.ToLower(value), func(name string) (string, error) { return name, nil })
				if len(t.Qos) == 0 && isRelative(value) {
					return errors.New("that would leave no QOS; grant another first, or stop jobs with MaxSubmitJobs=0")
				}
				return err
			}},
		defaultQOS(),
		count(label{"MaxJobs", "", 7, "the most running jobs of each user"}, func(t *terms) **uint32 { return &made(&t.PerUser).Jobs }),
		count(label{"MaxSubmitJobs", "MaxSubmit", 9, "the most running and waiting jobs of each user"},
			func(t *terms) **uint32 { return &made(&t.PerUser).SubmittedJobs }),
		lacking[terms](label{"MaxJobsAccrue", "", 13, noAccrual}, ""),
		lacking[terms](label{"Partition,Partitions", "", 10, "an association holds in every partition; give the partition a QOS, or allow_accounts"}, ""),
		lacking[terms](label{"Comment", "", 20, "use the account's Description"}, ""),
	},
		totalLimits(func(t *terms) *workspace.Limits { return made(&t.Total) }),
		jobLimits(func(t *terms) *workspace.JobLimits { return made(&t.PerJob) }))
}

func defaultQOS() property[workspace.Terms] {
	p := text(label{"DefaultQOS,DefQOS", "Def QOS", 9, "the QOS of a job that names none"}, func(t *workspace.Terms) *string { return &t.DefaultQos })
	set := p.set
	p.set = func(t *workspace.Terms, value string) error {
		if clears(value) {
			value = ""
		}
		return set(t, value)
	}
	return p
}

func accountProperties() []property[workspace.Workspace] {
	type account = workspace.Workspace
	parent := text(label{"Parent", "", 10, "the account above it"}, func(w *account) *string { return &w.Parent })
	parent.dump = nil // a file gives it a line of its own
	return []property[account]{
		text(label{"Description", "Descr", 20, "any text"}, func(w *account) *string { return &w.Description }),
		text(label{"Organization", "Org", 20, "any text"}, func(w *account) *string { return &w.Organization }),
		parent,
		lacking[account](label{"Flags", "", 20, noSuchThing}, ""),
	}
}

func userProperties() []property[workspace.User] {
	type user = workspace.User
	levels := keyword.Vocabulary[workspace.User_Level]{
		{Name: "None", Meaning: workspace.User_NONE}, {Name: "Operator", Meaning: workspace.User_OPERATOR},
		{Name: "Administrator,SuperUser", Meaning: workspace.User_ADMINISTRATOR},
	}
	level := func(u *user) string { return keyword.Title(levels[u.Level].Name) }
	const anyKey = "a job may name any key, so none is declared; leave it out"
	return []property[user]{
		text(label{"DefaultAccount,DefAccount", "Def Acct", 10, "the account of a job that names none"}, func(u *user) *string { return &u.DefaultWorkspace }),
		{label: label{"AdminLevel", "Admin", 9, "None, Operator or Administrator"}, get: level,
			set: func(u *user, value string) (err error) { u.Level, err = levels.Find(value, "level"); return err },
			dump: func(u *user) string {
				if u.Level == workspace.User_NONE {
					return ""
				}
				return quoted(level)(u)
			}},
		lacking[user](label{"DefaultWCKey", "Def WCKey", 10, anyKey}, ""),
		lacking[user](label{"WCKeys", "", 10, anyKey}, ""),
		lacking[user](label{"NewName", "", 10, "add the new name, and delete the old"}, ""),
	}
}

// partLimits are a QOS's limits on each user or each account.
func partLimits(part string, of func(*workspace.QOS) *workspace.Limits) []property[workspace.QOS] {
	type qos = workspace.QOS
	long, short := "Per"+part, "P"+part[:1]
	named := func(stem, headingStem string, width int, help string) label {
		l := label{stem + long + "," + stem + short + "," + headingStem + short, headingStem + short, width, help + " of each " + strings.ToLower(part)}
		if part == "User" && strings.HasSuffix(stem, "Jobs") { // these two mean each user's when they stand alone
			l.name += "," + stem + "," + headingStem
		}
		return l
	}
	tres := func(q *qos) *map[string]uint64 { return &of(q).Tres }
	return []property[qos]{
		count(named("MaxJobs", "MaxJobs", 9, "the most running jobs"), func(q *qos) **uint32 { return &of(q).Jobs }),
		count(named("MaxSubmitJobs", "MaxSubmit", 11, "the most running and waiting jobs"), func(q *qos) **uint32 { return &of(q).SubmittedJobs }),
		amounts(named("MaxTRES", "MaxTRES", 13, "the most held by the running jobs"), tres),
		amount("MaxCPUs"+short+",MaxCPUs"+long, 9, workspace.CPU, tres),
		amount("MaxNodes"+short+",MaxNodes"+long, 10, workspace.Node, tres),
		amounts(named("MaxTRESRunMins", "MaxTRESRunMins", 16, "the most held, times the minutes left, by the running jobs"),
			func(q *qos) *map[string]uint64 { return &of(q).TresRunMinutes }),
		lacking[qos](label{"MaxJobsAccrue" + short + ",MaxJobsAccrue" + long, "", 15, noAccrual}, ""),
	}
}

func qosFlags() keyword.Vocabulary[workspace.QOS_Flag] {
	var words keyword.Vocabulary[workspace.QOS_Flag]
	for flag := range workspace.QOS_Flag(len(workspace.QOS_Flag_name)) {
		words = append(words, keyword.Word[workspace.QOS_Flag]{Name: flag.String(), Meaning: flag})
	}
	return append(words, keyword.Refuse[workspace.QOS_Flag]("EnforceUsageThreshold PartitionMaxNodes PartitionMinNodes Relative UsageFactorSafe", noSuchThing)...)
}

func qosProperties() []property[workspace.QOS] {
	type qos = workspace.QOS
	flags := func(q *qos) string {
		names := make([]string, len(q.Flags))
		for i, flag := range q.Flags {
			names[i] = flag.String()
		}
		return strings.Join(names, ",")
	}
	priority := func(q *qos) string { return fmt.Sprint(q.Priority) }
	least := func(q *qos) *map[string]uint64 { return &made(&q.PerJob).MinTres }
	return slices.Concat([]property[qos]{
		text(label{"Description", "Descr", 20, "any text"}, func(q *qos) *string { return &q.Description }),
		{label: label{"Priority", "", 10, "its part in the priority of its jobs"}, get: priority, dump: priority, set: func(q *qos, value string) error {
			n, err := parseCount(value)
			q.Priority = *made(&n)
			return err
		}},
		{label: label{"Flags", "", 40, "DenyOnLimit, NoDecay, NoReserve, OverPartQOS, PartitionTimeLimit or RequiresReservation"}, get: flags, dump: quoted(flags),
			set: func(q *qos, value string) (err error) {
				q.Flags, err = amend(q.Flags, value, func(name string) (workspace.QOS_Flag, error) { return qosFlags().Find(name, "flag") })
				return err
			}},
		{label: label{"UsageFactor", "", 11, "what its jobs' usage is multiplied by"}, set: setUsageFactor,
			get:  func(q *qos) string { return fmt.Sprintf("%f", q.Factor()) },
			dump: func(q *qos) string { return strconv.FormatFloat(q.Factor(), 'f', -1, 64) }},
		amounts(label{"MinTRESPerJob,MinTRES", "MinTRES", 13, "the least that a job may ask for"}, least),
		amount("MinCPUs,MinCPUsPerJob", 8, workspace.CPU, least),
	},
		totalLimits(func(q *qos) *workspace.Limits { return made(&q.Total) }),
		jobLimits(func(q *qos) *workspace.JobLimits { return made(&q.PerJob) }),
		partLimits("User", func(q *qos) *workspace.Limits { return made(&q.PerUser) }),
		partLimits("Account", func(q *qos) *workspace.Limits { return made(&q.PerWorkspace) }),
		[]property[qos]{
			lacking[qos](label{"GraceTime", "", 10, byPartition}, "00:00:00"),
			lacking[qos](label{"Preempt", "", 10, byPartition}, ""),
			lacking[qos](label{"PreemptExemptTime", "", 19, byPartition}, ""),
			lacking[qos](label{"PreemptMode", "", 11, byPartition}, "cluster"),
			lacking[qos](label{"UsageThreshold", "UsageThres", 10, "limit usage with GrpTRESMins"}, ""),
			lacking[qos](label{"LimitFactor", "", 11, "give the QOS limits of its own"}, ""),
		})
}

func setUsageFactor(q *workspace.QOS, value string) error {
	if q.UsageFactor = nil; clears(value) {
		return nil
	}
	factor, err := strconv.ParseFloat(value, 64)
	if err != nil || factor < 0 || math.IsNaN(factor) || math.IsInf(factor, 0) {
		return fmt.Errorf("%.40q is not a number of zero or more", value)
	}
	q.UsageFactor = &factor
	return nil
}
