package quad

import (
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"quad/internal/api"
	"quad/internal/cli"
	"quad/internal/client"
	"quad/internal/workspace"
)

func completeFlag(command *cobra.Command, flag string, complete cobra.CompletionFunc) {
	if err := command.RegisterFlagCompletionFunc(flag, complete); err != nil {
		panic(err) // the flag was not declared
	}
}

// impatient is the client for completions, which would rather offer nothing
// than keep the shell waiting for a controller.
func (c *console) impatient() *client.Client {
	connection := c.Client()
	connection.Patience = 0
	return connection
}

// offer returns the candidates that begin with what was typed.
func offer(candidates []cobra.Completion, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
	return slices.DeleteFunc(candidates, func(candidate string) bool { return !strings.HasPrefix(candidate, typed) }), cobra.ShellCompDirectiveNoFileComp
}

// completeJobs offers the caller's jobs, and each array once.
func (c *console) completeJobs(scope api.ListJobsRequest_Scope) cobra.CompletionFunc {
	return func(_ *cobra.Command, args []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
		page, _ := c.impatient().ListJobs(&api.ListJobsRequest{Filter: &api.Filter{Mine: true}, Scope: scope})
		var candidates []cobra.Completion
		for i, j := range page.GetJobs() {
			id := strconv.FormatUint(j.Family(), 10)
			if (i == 0 || page.Jobs[i-1].Family() != j.Family()) && !slices.Contains(args, id) {
				candidates = append(candidates, cobra.CompletionWithDesc(id, cli.Printable(j.Spec.Name)))
			}
		}
		return offer(candidates, typed)
	}
}

func (c *console) completePartitions(_ *cobra.Command, _ []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
	cluster, _ := client.Call(c.impatient(), api.GetCluster, &api.GetClusterRequest{})
	var names []cobra.Completion
	for _, partition := range cluster.Partitions {
		if !partition.Hidden {
			names = append(names, partition.Name)
		}
	}
	return offer(names, typed)
}

func (c *console) completeNodes(_ *cobra.Command, _ []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
	cluster, _ := client.Call(c.impatient(), api.GetCluster, &api.GetClusterRequest{Nodes: true})
	var names []cobra.Completion
	for _, n := range cluster.Nodes {
		names = append(names, n.Name)
	}
	return offer(names, typed)
}

func completeWords(words ...string) cobra.CompletionFunc {
	return cobra.FixedCompletions(words, cobra.ShellCompDirectiveNoFileComp)
}

// completeRecords offers the names of one kind of record.
func (c *console) completeRecords(names func(*workspace.Records) []string) cobra.CompletionFunc {
	return func(_ *cobra.Command, _ []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
		records, _ := client.Call(c.impatient(), api.GetRecords, &api.GetRecordsRequest{})
		return offer(names(records.Records), typed)
	}
}

func namesOf[T any](records []T, name func(T) string) []string {
	names := make([]string, len(records))
	for i, r := range records {
		names[i] = name(r)
	}
	return names
}

func workspaceNames(r *workspace.Records) []string {
	return namesOf(r.GetWorkspaces(), (*workspace.Workspace).GetId)
}

func userNames(r *workspace.Records) []string {
	return namesOf(r.GetUsers(), (*workspace.User).GetName)
}

func condoNames(r *workspace.Records) []string {
	return namesOf(r.GetCondos(), (*workspace.Condo).GetName)
}
