package controller

import (
	"math"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync"
)

// Go lets its heap grow to twice what is live, which under a very long queue is
// gigabytes for nothing. Past memoryBudget, it may only grow by one part in headroom.
const (
	memoryBudget = 1750_000_000
	headroom     = 5
)

// PaceCollector makes this process collect garbage more often once its heap is
// large, unless GOMEMLIMIT has set a limit.
var PaceCollector = sync.OnceFunc(func() {
	if debug.SetMemoryLimit(-1) == math.MaxInt64 {
		limitMemory(struct{}{})
	}
})

// limitMemory sets the limit from what is live, now and after each collection.
func limitMemory(struct{}) {
	sample := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(sample)
	live := int64(sample[0].Value.Uint64())
	debug.SetMemoryLimit(max(memoryBudget, live+live/headroom))
	runtime.AddCleanup(new(*byte), limitMemory, struct{}{})
}
