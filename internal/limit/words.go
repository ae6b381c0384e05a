package limit

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"quad/internal/job"
	"quad/internal/resource"
	"quad/internal/timespec"
	"quad/internal/workspace"
)

// kind is a column of sacctmgr.
type kind struct {
	scope   scope
	measure measure
}

// wording is Slurm's names for a kind of limit.
type wording struct {
	option string
	// reasons are for CPUs, memory, nodes, GPUs, billing and licences, or there
	// is one for all. Those that Slurm lacks are "-".
	reasons string
}

var wordings = map[kind]wording{
	{associationEach, jobs}:       {"MaxJobs", "AssocMaxJobsLimit"},
	{associationEach, submitted}:  {"MaxSubmitJobs", "AssocMaxSubmitJobLimit"},
	{associationTotal, jobs}:      {"GrpJobs", "AssocGrpJobsLimit"},
	{associationTotal, submitted}: {"GrpSubmitJobs", "AssocGrpSubmitJobsLimit"},
	{qosTotal, jobs}:              {"GrpJobs", "QOSGrpJobsLimit"},
	{qosTotal, submitted}:         {"GrpSubmitJobs", "QOSGrpSubmitJobsLimit"},
	{qosEachUser, jobs}:           {"MaxJobsPerUser", "QOSMaxJobsPerUserLimit"},
	{qosEachUser, submitted}:      {"MaxSubmitJobsPerUser", "QOSMaxSubmitJobPerUserLimit"},
	{qosEachWorkspace, jobs}:      {"MaxJobsPerAccount", "MaxJobsPerAccount"},
	{qosEachWorkspace, submitted}: {"MaxSubmitJobsPerAccount", "MaxSubmitJobsPerAccount"},

	{associationTotal, resources}: {"GrpTRES",
		"AssocGrpCpuLimit AssocGrpMemLimit AssocGrpNodeLimit AssocGrpGRES AssocGrpBilling AssocGrpLicense"},
	{associationTotal, minutes}: {"GrpTRESMins",
		"AssocGrpCPUMinutesLimit AssocGrpMemMinutes AssocGrpNodeMinutes AssocGrpGRESMinutes AssocGrpBillingMinutes AssocGrpLicenseMinutes"},
	{associationTotal, runMinutes}: {"GrpTRESRunMins",
		"AssocGrpCPURunMinutesLimit AssocGrpMemRunMinutes AssocGrpNodeRunMinutes AssocGrpGRESRunMinutes AssocGrpBillingRunMinutes AssocGrpLicenseRunMinutes"},
	{associationEach, jobResources}: {"MaxTRES",
		"AssocMaxCpuPerJobLimit AssocMaxMemPerJob AssocMaxNodePerJobLimit AssocMaxGRESPerJob AssocMaxBillingPerJob AssocMaxLicensePerJob"},
	{associationEach, jobMinutes}: {"MaxTRESMins",
		"AssocMaxCpuMinutesPerJobLimit AssocMaxMemMinutesPerJob AssocMaxNodeMinutesPerJob AssocMaxGRESMinutesPerJob AssocMaxBillingMinutesPerJob AssocMaxLicenseMinutesPerJob"},
	{associationEach, jobResourcesPerNode}: {"MaxTRESPerNode",
		"AssocMaxCpuPerNode AssocMaxMemPerNode - AssocMaxGRESPerNode AssocMaxBillingPerNode -"},
	{associationEach, jobMinimum}: {"MinTRES", "-"},

	{qosTotal, resources}: {"GrpTRES",
		"QOSGrpCpuLimit QOSGrpMemLimit QOSGrpNodeLimit QOSGrpGRES QOSGrpBilling QOSGrpLicense"},
	{qosTotal, minutes}: {"GrpTRESMins",
		"QOSGrpCPUMinutesLimit QOSGrpMemoryMinutes QOSGrpNodeMinutes QOSGrpGRESMinutes QOSGrpBillingMinutes QOSGrpLicenseMinutes"},
	{qosTotal, runMinutes}: {"GrpTRESRunMins",
		"QOSGrpCPURunMinutesLimit QOSGrpMemoryRunMinutes QOSGrpNodeRunMinutes QOSGrpGRESRunMinutes QOSGrpBillingRunMinutes QOSGrpLicenseRunMinutes"},
	{qosEachJob, jobResources}: {"MaxTRES",
		"QOSMaxCpuPerJobLimit QOSMaxMemoryPerJob QOSMaxNodePerJobLimit QOSMaxGRESPerJob QOSMaxBillingPerJob QOSMaxLicensePerJob"},
	{qosEachJob, jobMinutes}: {"MaxTRESMins",
		"QOSMaxCpuMinutesPerJobLimit QOSMaxMemoryMinutesPerJob QOSMaxNodeMinutesPerJob QOSMaxGRESMinutesPerJob QOSMaxBillingMinutesPerJob QOSMaxLicenseMinutesPerJob"},
	{qosEachJob, jobResourcesPerNode}: {"MaxTRESPerNode",
		"QOSMaxCpuPerNode QOSMaxMemoryPerNode - QOSMaxGRESPerNode QOSMaxBillingPerNode -"},
	{qosEachJob, jobMinimum}: {"MinTRES",
		"QOSMinCpuNotSatisfied QOSMinMemory QOSMinNode QOSMinGRES QOSMinBilling QOSMinLicense"},
	{qosEachUser, resources}: {"MaxTRESPerUser",
		"QOSMaxCpuPerUserLimit QOSMaxMemoryPerUser QOSMaxNodePerUserLimit QOSMaxGRESPerUser QOSMaxBillingPerUser QOSMaxLicensePerUser"},
	{qosEachUser, runMinutes}: {"MaxTRESRunMinsPerUser", "-"},
	{qosEachWorkspace, resources}: {"MaxTRESPerAccount",
		"MaxCpuPerAccount MaxMemoryPerAccount MaxNodePerAccount MaxGRESPerAccount MaxBillingPerAccount MaxLicensePerAccount"},
	{qosEachWorkspace, runMinutes}: {"MaxTRESRunMinsPerAccount", "-"},
}

// wallWordings are for the limits on time alone.
var wallWordings = map[scope]wording{
	associationEach:  {"MaxWall", "AssocMaxWallDurationPerJobLimit"},
	associationTotal: {"GrpWall", "AssocGrpWallLimit"},
	qosEachJob:       {"MaxWall", "QOSMaxWallDurationPerJobLimit"},
	qosTotal:         {"GrpWall", "QOSGrpWallLimit"},
}

func (r *Rule) wording() wording {
	if r.resource == workspace.Wall {
		return wallWordings[r.scope]
	}
	return wordings[kind{r.scope, r.measure}]
}

// columns start the names of resources, in the order of a wording's reasons.
var columns = []string{workspace.CPU, workspace.Memory, workspace.Node, workspace.GPU, workspace.Billing, workspace.LicensePrefix}

// Reason is why a job that the rule holds back waits.
func (r *Rule) Reason() job.Reason {
	names := strings.Fields(r.wording().reasons)
	column := slices.IndexFunc(columns, func(prefix string) bool { return strings.HasPrefix(r.resource, prefix) })
	if reason, ok := job.Reason_value[names[min(max(column, 0), len(names)-1)]]; ok {
		return job.Reason(reason)
	}
	if r.on.QOS != "" {
		return job.Reason_QOSResourceLimit
	}
	return job.Reason_AssociationResourceLimit
}

// owner says whose limit it is.
func (r *Rule) owner() string {
	switch {
	case r.on.QOS != "":
		return fmt.Sprintf("QOS %q", r.on.QOS)
	case r.on.User != "":
		return fmt.Sprintf("user %q in account %q", r.on.User, r.on.Workspace)
	}
	return fmt.Sprintf("account %q", r.on.Workspace)
}

var units = map[string]string{"": "job", workspace.CPU: "CPU", workspace.Node: "node", workspace.GPU: "GPU", workspace.Billing: "billing unit"}

// figure writes an amount with its unit.
func (r *Rule) figure(amount float64) string {
	unit, known := units[r.resource]
	switch {
	case r.resource == workspace.Wall && r.measure == jobMinutes && amount >= timespec.Unlimited:
		return "unlimited time"
	case r.resource == workspace.Wall:
		return timespec.Long(int64(amount))
	case r.resource == workspace.Memory && !r.timed():
		return resource.FormatMemory(uint64(amount)) + " of memory"
	case r.resource == workspace.Memory:
		unit = "MiB"
	case !known:
		unit = r.resource
	}
	if r.timed() {
		amount, unit, known = math.Ceil(amount/60), unit+" minute", true
	}
	if amount != 1 && known {
		unit += "s"
	}
	return strconv.FormatFloat(math.Round(amount*100)/100, 'f', -1, 64) + " " + unit
}

// Describe says how the rule holds back a job that takes so much.
func (r *Rule) Describe(used, take float64) string {
	limit := fmt.Sprintf("%s of %s is %s", r.wording().option, r.owner(), r.figure(r.Max))
	switch {
	case r.measure == submitted:
		return fmt.Sprintf("%s, and with %.0f in the queue there is no room for %.0f more", limit, used, take)
	case r.measure == jobs:
		return fmt.Sprintf("%s, with %.0f running", limit, used)
	case used <= 0:
		return fmt.Sprintf("%s, and the job asks for %s", limit, r.figure(take))
	case r.measure == minutes:
		return fmt.Sprintf("%s, with %s spent or promised, and the job asks for %s", limit, r.figure(used), r.figure(take))
	}
	return fmt.Sprintf("%s, with %s in use, and the job asks for %s", limit, r.figure(used), r.figure(take))
}

// Remedy says how to bring a job that breaks the rule all by itself within it.
func (r *Rule) Remedy() string {
	switch {
	case r.measure == jobMinimum:
		return "ask for at least " + r.figure(r.Max)
	case r.Max == 0:
		return "use another account, QOS or partition"
	case r.resource == workspace.Wall:
		return "use --time=" + r.figure(r.Max)
	}
	return "ask for at most " + r.figure(r.Max)
}
