package clitest

import (
	"sync"

	"quad/internal/api"
	"quad/internal/refusal"
	"quad/internal/workspace"
)

// KeepRecords has the controller keep and check records, for a cluster named
// "test" whose clock stands at now.
func (c *Controller) KeepRecords(records *workspace.Records, now int64) {
	var mu sync.Mutex
	var version uint64
	Handle(c, api.GetRecords, func(*api.GetRecordsRequest) (*api.Records, error) {
		mu.Lock()
		defer mu.Unlock()
		return &api.Records{Records: records, Version: version, Cluster: "test", Now: now}, nil
	})
	Handle(c, api.ChangeRecords, func(q *api.ChangeRecordsRequest) (*api.ChangeRecordsReply, error) {
		mu.Lock()
		defer mu.Unlock()
		if q.Version != version {
			return nil, refusal.New(refusal.Code_Conflict, "the records have changed")
		}
		_, err := workspace.NewTree(q.Records)
		if err == nil && !q.TestOnly {
			records, version = q.Records, version+1
		}
		return &api.ChangeRecordsReply{Version: version}, err
	})
}
