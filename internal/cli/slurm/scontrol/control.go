package scontrol

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"quad/internal/api"
	"quad/internal/cli/slurm/describe"
	"quad/internal/cli/slurm/keyword"
	"quad/internal/client"
	"quad/internal/job"
)

// selectJobs reads lists of IDs, each perhaps after "JobId=", or "JobName=NAME".
func selectJobs(args []string) (*api.Filter, error) {
	filter := &api.Filter{}
	for _, arg := range args {
		key, value, keyed := strings.Cut(arg, "=")
		switch {
		case keyed && keyword.Abbreviates(key, "JobId"):
			arg = value
		case keyed && (keyword.Abbreviates(key, "JobName") || keyword.Abbreviates(key, "Name")):
			filter.Names = append(filter.Names, value)
			continue
		}
		refs, err := job.ParseRefs(arg)
		if err != nil {
			return nil, fmt.Errorf("Invalid job id specified: %w", err)
		}
		filter.Jobs = append(filter.Jobs, refs...)
	}
	if (len(filter.Jobs) == 0) == (len(filter.Names) == 0) {
		return nil, errors.New("name the jobs either by their IDs, as in 12,13_2, or as JobName=NAME")
	}
	return filter, nil
}

// control makes the command that does one thing to the jobs named.
func control(what api.ControlJobsRequest_Action) action {
	return func(s *session, args []string) error {
		filter, err := selectJobs(args)
		if err != nil {
			return err
		}
		return s.send(&api.ControlJobsRequest{Action: what, Filter: filter})
	}
}

func requeue(what api.ControlJobsRequest_Action) action {
	return func(s *session, args []string) error {
		var states []job.State
		if len(args) > 0 && keyword.Abbreviates("State=", args[0]) {
			return fmt.Errorf("%.40s is not supported: requeuehold alone holds the job", args[0])
		}
		if len(args) > 0 && keyword.Abbreviates(args[0], "Incomplete") {
			args, states = args[1:], []job.State{job.State_RUNNING, job.State_SUSPENDED}
		}
		filter, err := selectJobs(args)
		if err != nil {
			return err
		}
		filter.States = states
		return s.send(&api.ControlJobsRequest{Action: what, Filter: filter})
	}
}

func notify(s *session, args []string) error {
	if len(args) < 2 {
		return errors.New("notify needs a job ID and a message")
	}
	filter, err := selectJobs(args[:1])
	if err != nil {
		return err
	}
	return s.send(&api.ControlJobsRequest{Action: api.ControlJobsRequest_NOTIFY, Filter: filter, Message: strings.Join(args[1:], " ")})
}

// send returns an error with a line for each job that was refused.
func (s *session) send(request *api.ControlJobsRequest) error {
	reply, err := s.Client().ControlJobs(request)
	if err != nil {
		return err
	}
	var refusals []error
	for _, r := range reply.Refusals {
		refusals = append(refusals, fmt.Errorf("job %s: %w", r.Job, r.Refusal))
	}
	if names := request.Filter.Names; reply.Count == 0 && len(names) > 0 {
		refusals = append(refusals, fmt.Errorf("there is no job named %.80q that you can do this to", strings.Join(names, ",")))
	}
	return errors.Join(refusals...)
}

func waitJob(s *session, args []string) error {
	if len(args) != 1 {
		return errors.New("wait_job needs one job ID")
	}
	ref, err := job.ParseRef(args[0])
	if err != nil {
		return err
	}
	running := errors.New("running")
	_, err = s.Client().Wait(ref, func(p *job.Progress) error {
		if p.Running > 0 {
			return running
		}
		return nil
	})
	switch {
	case errors.Is(err, running):
		return nil
	case err == nil:
		return fmt.Errorf("Job %s no longer running", ref.Label())
	}
	return err
}

func write(s *session, args []string) error {
	if len(args) > 0 && keyword.Abbreviates(args[0], "config") {
		return errors.New(`write config is not supported: copy the settings file, which "scontrol show config" names`)
	}
	if len(args) < 2 || len(args) > 3 || !keyword.Abbreviates(args[0], "batch_script") {
		return errors.New(`write it as "write batch_script ID [FILE]", where the file "-" is standard output`)
	}
	ref, err := job.ParseRef(args[1])
	if err != nil {
		return err
	}
	script, err := client.Call(s.Client(), api.GetScript, &api.JobRequest{Job: ref})
	if err != nil {
		return err
	}
	name := "slurm-" + ref.Label() + ".sh"
	if len(args) == 3 {
		name = args[2]
	}
	if name == "-" {
		_, err := s.Stdout.Write(script.Text)
		return err
	}
	if err := os.WriteFile(name, script.Text, 0o666); err != nil {
		return err
	}
	s.remark("batch script for job %s written to %s", ref.Label(), name)
	return nil
}

// listJobs is Client.ListJobs, but fails when an ID names no job.
func (s *session) listJobs(request *api.ListJobsRequest) (*api.JobPage, error) {
	page, err := s.Client().ListJobs(request)
	if err != nil {
		return nil, err
	}
	refs := request.Filter.Jobs
	if at := slices.IndexFunc(refs, func(ref *job.Ref) bool { return slices.Contains(page.Unknown, ref.Id) }); at >= 0 {
		return nil, describe.UnknownJob(refs[at])
	}
	return page, nil
}

func completing(s *session) error {
	page, err := s.listJobs(&api.ListJobsRequest{Filter: &api.Filter{States: []job.State{job.State_COMPLETING}}})
	for _, j := range page.GetJobs() {
		fmt.Fprintf(s.Stdout, "JobId=%d Nodes(COMPLETING)=%s\n", j.Id, j.Allocation.NodeList())
	}
	return err
}
