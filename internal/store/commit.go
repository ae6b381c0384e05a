package store

import (
	"fmt"

	"quad/internal/api"
	"quad/internal/cluster"
	"quad/internal/job"
	"quad/internal/timespec"
)

// Batch is what one commit writes.
type Batch struct {
	*cluster.Changes
	// Blobs may be stored already.
	Blobs    []*api.Blob
	Receipts []Receipt
	Records  []Record
}

// Empty reports whether there is nothing to write.
func (b *Batch) Empty() bool { return !b.NeedStoring() && len(b.Receipts)+len(b.Records) == 0 }

// Receipt is the answer that a request got.
type Receipt struct {
	At    int64
	UID   uint32
	Key   []byte
	Reply []byte
}

var (
	putBlobs = bulk{"INSERT INTO blobs (digest, data) VALUES ", 2, " ON CONFLICT DO NOTHING"}
	putSpecs = bulk{"INSERT INTO specs (id, record) VALUES ", 2, ""}
	putQueue = bulk{"INSERT INTO queue (id, spec, record) VALUES ", 3,
		" ON CONFLICT (id) DO UPDATE SET spec = excluded.spec, record = excluded.record"}
	putHistory = bulk{"INSERT INTO history (family, position, attempt, id, uid, ended_at, superseded, sequence, spec, record) VALUES ", 10,
		" ON CONFLICT (family, position, attempt) DO UPDATE SET superseded = excluded.superseded, record = excluded.record"}
	putSteps = bulk{"INSERT INTO steps (job, attempt, number, ended, record) VALUES ", 5,
		" ON CONFLICT (job, attempt, number) DO UPDATE SET ended = excluded.ended, record = excluded.record"}
	putNodes    = bulk{"INSERT INTO nodes (name, record) VALUES ", 2, " ON CONFLICT (name) DO UPDATE SET record = excluded.record"}
	putReceipts = bulk{"INSERT INTO receipts (at, uid, key, reply) VALUES ", 4, ""}
)

// Commit writes a batch, all or nothing, and returns once it is on the disk.
func (s *Store) Commit(b Batch) error {
	w, sequence := s.write, s.sequence+1
	err := w.transaction(func() {
		w.exec("UPDATE cluster SET next_job = ?, next_spec = ?, sequence = ?", int64(b.Counters.Job), int64(b.Counters.Spec), sequence)
		w.execRows(putBlobs, len(b.Blobs), func(i int, values []any) []any {
			return append(values, b.Blobs[i].Digest, notNull(b.Blobs[i].Data))
		})
		w.execRows(putSpecs, len(b.Specs), func(i int, values []any) []any {
			return append(values, int64(b.Specs[i].Id), w.encode(b.Specs[i]))
		})
		w.execRows(putQueue, len(b.Queued), func(i int, values []any) []any {
			j := b.Queued[i]
			return append(values, int64(j.Id), int64(j.Spec.Id), w.encodeJob(j))
		})
		s.leave(b.Left)
		s.addHistory(b.History, sequence)
		w.execRows(putSteps, len(b.Steps), func(i int, values []any) []any {
			step := b.Steps[i]
			return append(values, int64(step.Run.Job), int64(step.Run.Attempt), int64(step.Number()), step.State.Ended(), w.encode(step))
		})
		s.putRecords(b.Records)
		s.putPolicy(b.Changes)
		w.execRows(putNodes, len(b.Nodes), func(i int, values []any) []any {
			return append(values, b.Nodes[i].Name, w.encode(b.Nodes[i]))
		})
		for name, state := range b.PartitionStates {
			w.exec("INSERT INTO partitions (name, state) VALUES (?, ?) ON CONFLICT (name) DO UPDATE SET state = excluded.state", name, int64(state))
		}
		w.execRows(putReceipts, len(b.Receipts), func(i int, values []any) []any {
			r := b.Receipts[i]
			return append(values, r.At, int64(r.UID), r.Key, notNull(r.Reply))
		})
	})
	if err != nil {
		return fmt.Errorf("write to the store: %w", err)
	}
	s.sequence = sequence
	return nil
}

// encodeJob leaves out the spec, which has a row of its own.
func (s *statements) encodeJob(j *job.Job) []byte {
	bare := *j
	bare.Spec = nil
	return s.encode(&bare)
}

// leave deletes jobs from the queue, a run of consecutive IDs at a time.
func (s *Store) leave(rising []job.ID) {
	for len(rising) > 0 {
		n := 1
		for n < len(rising) && rising[n] == rising[0]+job.ID(n) {
			n++
		}
		s.write.exec("DELETE FROM queue WHERE id BETWEEN ? AND ?", int64(rising[0]), int64(rising[n-1]))
		rising = rising[n:]
	}
}

func (s *Store) addHistory(ended []*job.Job, sequence int64) {
	w := s.write
	firstFamily := map[int64]job.ID{}
	w.execRows(putHistory, len(ended), func(i int, values []any) []any {
		j := ended[i]
		if first, seen := firstFamily[j.EndedAt/timespec.Minute]; !seen || j.Family() < first {
			firstFamily[j.EndedAt/timespec.Minute] = j.Family()
		}
		return append(values, int64(j.Family()), int64(j.Position()), int64(j.Attempt), int64(j.Id), int64(j.Spec.Uid),
			j.EndedAt, j.Superseded, sequence, int64(j.Spec.Id), w.encodeJob(j))
	})
	for minute, family := range firstFamily {
		w.exec(`INSERT INTO history_minutes (minute, first_family) VALUES (?, ?) ON CONFLICT (minute)
			DO UPDATE SET first_family = excluded.first_family WHERE excluded.first_family < history_minutes.first_family`, minute, int64(family))
	}
}

// ForgetReceipts deletes the receipts from before an instant.
func (s *Store) ForgetReceipts(before int64) error {
	return s.write.transaction(func() { s.write.exec("DELETE FROM receipts WHERE at < ?", before) })
}

// probeSize is how much room the disk must have before writing is tried again.
const probeSize = 1 << 20

// Probe reports whether the store can be written to again.
func (s *Store) Probe() error {
	w := s.write
	// Moving the log into the database lets the log's room be used again.
	w.exec("PRAGMA wal_checkpoint(PASSIVE)")
	w.err = nil
	if err := w.transaction(func() { w.exec("UPDATE cluster SET probe = ?", make([]byte, probeSize)) }); err != nil {
		return err
	}
	return w.transaction(func() { w.exec("UPDATE cluster SET probe = NULL") })
}
