package store

import "context"

// Record is a small named message of some kind.
type Record struct {
	Kind RecordKind
	Name string
	// Data is the encoded message. Storing a record that is Gone deletes it.
	Data []byte
	Gone bool
}

// RecordKind keeps apart the records of different owners. Its values are stored.
type RecordKind string

func (s *Store) putRecords(records []Record) {
	for _, r := range records {
		if r.Gone {
			s.write.exec("DELETE FROM records WHERE kind = ? AND name = ?", string(r.Kind), r.Name)
		} else {
			s.write.exec("INSERT INTO records (kind, name, record) VALUES (?, ?, ?) ON CONFLICT (kind, name) DO UPDATE SET record = excluded.record",
				string(r.Kind), r.Name, notNull(r.Data))
		}
	}
}

// Records returns all of one kind, by name.
func (s *Store) Records(ctx context.Context, kind RecordKind) ([]Record, error) {
	var records []Record
	r := Record{Kind: kind}
	err := scanAll(ctx, s.readers, "SELECT name, record FROM records WHERE kind = ? ORDER BY name", []any{string(kind)}, []any{&r.Name, &r.Data}, func() error {
		records = append(records, r)
		return nil
	})
	return records, err
}
