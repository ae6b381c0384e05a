package api

// The routes for scheduling policy.
const (
	GetRecords      Unary[GetRecordsRequest, Records]               = "/quad.api.Policies/GetRecords"
	ChangeRecords   Unary[ChangeRecordsRequest, ChangeRecordsReply] = "/quad.api.Policies/ChangeRecords"
	GetShares       Unary[GetSharesRequest, Shares]                 = "/quad.api.Policies/GetShares"
	ListPriorities  Stream[ListPrioritiesRequest, PriorityPage]     = "/quad.api.Policies/ListPriorities"
	Why             Unary[JobRequest, Explanation]                  = "/quad.api.Policies/Why"
	SumUsage        Unary[SumUsageRequest, UsageReport]             = "/quad.api.Policies/SumUsage"
	GetCondoReport  Unary[CondoReportRequest, CondoReport]          = "/quad.api.Policies/GetCondoReport"
	GetStatistics   Unary[GetStatisticsRequest, Statistics]         = "/quad.api.Policies/GetStatistics"
	ResetStatistics Unary[GetStatisticsRequest, Done]               = "/quad.api.Policies/ResetStatistics"
)
