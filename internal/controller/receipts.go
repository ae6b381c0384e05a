package controller

import (
	"maps"

	"quad/internal/cluster"
	"quad/internal/refusal"
	"quad/internal/store"
	"quad/internal/timespec"
	"quad/internal/wire"
)

const (
	// receiptLife is how long, at least, a running controller knows a key.
	// Commands give up asking again well within it.
	receiptLife = 10 * timespec.Minute
	maxKeyBytes = 64
)

// receipts remembers the answers to recent requests, by user and key.
type receipts struct {
	byKey     map[receiptKey]receipt
	nextSweep int64
}

type receiptKey struct {
	uid uint32
	key string
}

type receipt struct {
	at    int64
	reply []byte
}

// newReceipts keeps all that were stored until the first sweep, however old:
// their callers may have been waiting through an outage.
func newReceipts(stored []store.Receipt, now int64) *receipts {
	r := &receipts{byKey: make(map[receiptKey]receipt, len(stored)), nextSweep: now + receiptLife}
	for _, s := range stored {
		r.byKey[receiptKey{s.UID, string(s.Key)}] = receipt{s.At, s.Reply}
	}
	return r
}

// sweep forgets old receipts if that is due, and says from before when.
func (r *receipts) sweep(now int64) (before int64, due bool) {
	if now < r.nextSweep {
		return 0, false
	}
	before, r.nextSweep = now-receiptLife, now+receiptLife/2
	maps.DeleteFunc(r.byKey, func(_ receiptKey, old receipt) bool { return old.at < before })
	return before, true
}

// once is write for a request that must not be carried out twice. If the caller
// has sent its key before, it returns the answer that it gave then.
func once[A any, PA wire.Pointer[A]](c *Controller, caller cluster.Caller, key []byte, work func() (PA, error)) (PA, error) {
	if len(key) > maxKeyBytes {
		return nil, refusal.New(refusal.Code_TooLarge, "a request's key may have at most %d bytes", maxKeyBytes)
	}
	var reply PA
	err := c.write(func() (err error) {
		id := receiptKey{caller.UID, string(key)}
		if earlier, seen := c.receipts.byKey[id]; seen {
			reply = new(A)
			return reply.UnmarshalVT(earlier.reply)
		}
		if reply, err = work(); err != nil || len(key) == 0 {
			return err
		}
		kept := receipt{now(), make([]byte, reply.SizeVT())}
		c.receipts.byKey[id] = kept
		c.pending.Receipts = append(c.pending.Receipts, store.Receipt{At: kept.at, UID: caller.UID, Key: key, Reply: kept.reply})
		_, err = reply.MarshalToSizedBufferVT(kept.reply)
		return err
	})
	if err != nil {
		return nil, err
	}
	return reply, nil
}
