package member

import (
	"context"
	"fmt"

	"quad/internal/store"
	"quad/internal/wire"
)

func record(kind store.RecordKind, name string, m wire.Message) store.Record {
	data := make([]byte, m.SizeVT())
	_, _ = m.MarshalToSizedBufferVT(data) // it fails only for want of room
	return store.Record{Kind: kind, Name: name, Data: data}
}

func decodeAll[T any, P wire.Pointer[T]](ctx context.Context, st *store.Store, kind store.RecordKind) (map[string]P, error) {
	records, err := st.Records(ctx, kind)
	decoded := make(map[string]P, len(records))
	for _, r := range records {
		decoded[r.Name] = new(T)
		if err := decoded[r.Name].UnmarshalVT(r.Data); err != nil {
			return nil, fmt.Errorf("the stored %s %s: %w", kind, r.Name, err)
		}
	}
	return decoded, err
}
