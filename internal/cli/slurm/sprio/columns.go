package sprio

import (
	"fmt"
	"math"

	"quad/internal/api"
	"quad/internal/cli/slurm/format"
	"quad/internal/job"
	"quad/internal/why"
)

// row is a job in one partition or, without a job, the weights.
type row struct {
	*why.Factors
	job     *job.Job
	cluster string
}

// weightsOf is the terms of a job whose every factor is 1.
func weightsOf(p *api.Policy) *why.Factors {
	whole := func(weight uint32) *why.Term { return &why.Term{Factor: 1, Weight: weight} }
	return &why.Factors{
		Site: 1, Age: whole(p.GetAgeWeight()), Association: whole(p.GetAssociationWeight()), FairShare: whole(p.GetFairShareWeight()),
		JobSize: whole(p.GetJobSizeWeight()), PartitionTerm: whole(p.GetPartitionWeight()), Qos: whole(p.GetQosWeight()),
	}
}

type term struct {
	normalized, weighted byte
	header, help         string
	of                   func(*why.Factors) *why.Term
}

func terms() []term {
	return []term{
		{'a', 'A', "AGE", "the time waited", (*why.Factors).GetAge},
		{'b', 'B', "ASSOC", "the association's priority", (*why.Factors).GetAssociation},
		{'f', 'F', "FAIRSHARE", "fair share", (*why.Factors).GetFairShare},
		{'j', 'J', "JOBSIZE", "the job's size", (*why.Factors).GetJobSize},
		{'p', 'P', "PARTITION", "the partition's priority factor", (*why.Factors).GetPartitionTerm},
		{'q', 'Q', "QOS", "the QOS's priority", (*why.Factors).GetQos},
	}
}

// ofJob is a column that is empty in the row of weights.
func ofJob(letter byte, header, help string, text func(*row) string, number func(*row) int64) format.Column[row] {
	return format.Column[row]{Letter: letter, Header: header, Help: help, Number: number, Text: func(r *row) string {
		switch {
		case r.job == nil:
			return ""
		case text == nil:
			return fmt.Sprint(number(r))
		}
		return text(r)
	}}
}

func allColumns() format.Columns[row] {
	priority := func(r *row) int64 { return int64(r.Priority) }
	all := format.Columns[row]{
		{Letter: 'i', Header: "JOBID", Help: "the job's ID", Number: func(r *row) int64 { return int64(r.job.GetId()) }, Text: func(r *row) string {
			if r.job == nil {
				return "Weights"
			}
			return fmt.Sprint(r.job.Id)
		}},
		ofJob('r', "PARTITION", "the partition", func(r *row) string { return r.Partition }, nil),
		ofJob('u', "USER", "the owner", func(r *row) string { return r.job.Spec.User }, nil),
		ofJob('o', "ACCOUNT", "the account", func(r *row) string { return r.job.Spec.Account }, nil),
		ofJob('n', "QOSNAME", "the QOS", func(r *row) string { return r.job.Spec.Qos }, nil),
		ofJob('c', "CLUSTER", "the cluster", func(r *row) string { return r.cluster }, nil),
		ofJob('N', "NICE", "what nice takes away", nil, func(r *row) int64 { return int64(r.Nice) }),
		ofJob('Y', "PRIORITY", "the priority", nil, priority),
		ofJob('y', "PRIORITY", "the priority, from 0 to 1", func(r *row) string { return fmt.Sprintf("%.8f", float64(r.Priority)/math.MaxUint32) }, priority),
		{Letter: 'S', Header: "SITE", Help: "what the tier and the responsive policy add, or a priority that was set", Number: func(r *row) int64 { return r.Site }},
		format.Fixed[row]('t', "", "TRES", ""),
		format.Fixed[row]('T', "", "TRES", ""),
	}
	for _, t := range terms() {
		factor := func(r *row) float64 { return t.of(r.Factors).GetFactor() }
		all = append(all,
			format.Column[row]{Letter: t.normalized, Header: t.header, Help: "the factor, from 0 to 1, for " + t.help,
				Text:   func(r *row) string { return fmt.Sprintf("%.7f", factor(r)) },
				Number: func(r *row) int64 { return int64(factor(r) * math.MaxUint32) }},
			format.Column[row]{Letter: t.weighted, Header: t.header, Help: "the points for " + t.help,
				Number: func(r *row) int64 { return int64(math.Round(factor(r) * float64(t.of(r.Factors).GetWeight()))) }})
	}
	return all
}
