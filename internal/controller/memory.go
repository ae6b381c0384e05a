package controller

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync"
)

// Go lets its heap grow to twice what is live, which under a very long queue is
// gigabytes for nothing. Near heapBudget it may grow less, but always by
// leastGrowth percent, or the collector would never rest.
const (
	heapBudget               = 1_700_000_000
	leastGrowth, usualGrowth = 15, 100
)

// PaceCollector makes this process collect garbage more often once its heap is
// large, unless GOGC sets the pace.
var PaceCollector = sync.OnceFunc(func() {
	if os.Getenv("GOGC") == "" {
		pace(struct{}{})
	}
})

// pace sets the growth from what is live, now and after each collection.
func pace(struct{}) {
	sample := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(sample)
	live := max(int(sample[0].Value.Uint64()), 1)
	debug.SetGCPercent(min(max(100*(heapBudget-live)/live, leastGrowth), usualGrowth))
	runtime.AddCleanup(new(*byte), pace, struct{}{})
}
