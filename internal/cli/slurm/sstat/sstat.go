// Package sstat is the sstat command: what running steps have used so far. It
// chooses the steps, and sacct's table shows them.
package sstat

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"quad/internal/cli"
	"quad/internal/cli/option"
	"quad/internal/cli/slurm"
	"quad/internal/cli/slurm/describe"
	"quad/internal/cli/slurm/sacct"
	"quad/internal/job"
)

// Command is sstat.
var Command = cli.Command{Name: "sstat", Summary: "Show what running steps have used so far", Run: run, Reference: reference}

const defaultFormat = "JobID,MaxVMSize,MaxVMSizeNode,MaxVMSizeTask,AveVMSize,MaxRSS,MaxRSSNode,MaxRSSTask,AveRSS," +
	"MaxPages,MaxPagesNode,MaxPagesTask,AvePages,MinCPU,MinCPUNode,MinCPUTask,AveCPU,NTasks," +
	"AveCPUFreq,ReqCPUFreqMin,ReqCPUFreqMax,ReqCPUFreqGov,ConsumedEnergy," +
	"MaxDiskRead,MaxDiskReadNode,MaxDiskReadTask,AveDiskRead,MaxDiskWrite,MaxDiskWriteNode,MaxDiskWriteTask,AveDiskWrite," +
	"TRESUsageInAve,TRESUsageInMax,TRESUsageInMaxNode,TRESUsageInMaxTask," +
	"TRESUsageInMin,TRESUsageInMinNode,TRESUsageInMinTask,TRESUsageInTot," +
	"TRESUsageOutAve,TRESUsageOutMax,TRESUsageOutMaxNode,TRESUsageOutMaxTask," +
	"TRESUsageOutMin,TRESUsageOutMinNode,TRESUsageOutMinTask,TRESUsageOutTot"

type settings struct {
	table                         sacct.LiveTable
	choice                        slurm.StepChoice
	allSteps, listFields, verbose bool
}

func syntax() *slurm.Syntax[settings] {
	return &slurm.Syntax[settings]{
		Usage: `Usage: sstat [OPTION...] -j JOB[.STEP],...

Show what running steps have used so far. For a job alone, that is its lowest
numbered running step, or else its script. sacct has the steps that ended.

  sstat -a -j 12 -o JobID,NTasks,AveCPU,MaxRSS`,
		Options: option.Embed(option.Table[settings]{
			{Long: "jobs", Short: 'j', Arg: "JOB[.STEP],...", Help: "these jobs or steps",
				Set: func(s *settings, v string) error { return s.choice.Add(v) }},
			{Long: "allsteps", Short: 'a', Help: "every running step of a job that is named alone",
				Set: func(s *settings, _ string) error { s.allSteps = true; return nil }},
			{Long: "helpformat", Short: 'e', Help: "list the fields",
				Set: func(s *settings, _ string) error { s.listFields = true; return nil }},
			{Long: "verbose", Short: 'v', Help: "say which steps have not been measured yet",
				Set: func(s *settings, _ string) error { s.verbose = true; return nil }},
			{Long: "pidformat", Short: 'i', Refuse: "nodes do not report process IDs; run ps in the job, with srun --overlap --jobid=JOB"},
		}, sacct.LiveOptions(), func(s *settings) *sacct.LiveTable { return &s.table }),
	}
}

func reference() []cli.Section {
	return []cli.Section{{Title: "Options", Entries: syntax().Options.Docs()}, {Title: "Fields", Entries: sacct.LiveFieldDocs()}}
}

func run(p *cli.Process) error {
	s := &settings{}
	operands, err := syntax().Parse(p, s)
	if err != nil {
		return err
	}
	if s.listFields {
		sacct.PrintLiveFields(p)
		return nil
	}
	if err := s.choice.Add(strings.Join(operands, ",")); err != nil {
		return err
	}
	if len(s.choice.Jobs) == 0 {
		return errors.New("no job is named; give its ID, as in: sstat -j 12")
	}
	shown := map[job.ID]bool{}
	err = s.table.Print(p, defaultFormat, s.choice.Jobs, func(j *job.Job) []describe.Step {
		steps := s.pick(j)
		for _, step := range steps {
			shown[j.Id], shown[j.Family()] = true, true
			if s.verbose && step.Sample == nil {
				p.Warn("step %s has not been measured yet", step.Label())
			}
		}
		return steps
	})
	if err != nil {
		return err
	}
	// A step may end at any moment, so a script that watches one does not fail for that.
	for _, ref := range s.choice.Jobs {
		if !shown[ref.Id] {
			p.Complain(fmt.Errorf("no steps running for job %s, of those asked for; sacct has the ones that ended", ref.Label()))
		}
	}
	return nil
}

func (s *settings) pick(j *job.Job) []describe.Step {
	steps := describe.LiveSteps(j, &s.choice)
	if s.allSteps || len(steps) == 0 {
		return steps
	}
	usual := steps[0].ID
	if usual == slurm.BatchStep && len(steps) > 1 {
		usual = steps[1].ID
	}
	return slices.DeleteFunc(steps, func(step describe.Step) bool { return step.ID != usual && !s.choice.Names(j, step.ID) })
}
