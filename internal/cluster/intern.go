package cluster

import (
	"cmp"
	"encoding/binary"
	"io"

	protobuf "github.com/aperturerobotics/protobuf-go-lite"

	"quad/internal/job"
	"quad/internal/wire"
)

const (
	// longQueue is how many records there must be before sharing is worth its cost.
	longQueue = 1000
	// A table forgets all that it knows once it takes this much memory.
	maxTableBytes = 32 << 20
	entryBytes    = 512
)

type fieldNumber uint64

// The numbers, in the schema, of a spec's large parts, and of the fields that
// tend to differ between jobs that are otherwise alike.
const (
	specLaunch, specDetails                         fieldNumber = 13, 14
	specID, specName, specArguments, specSubmitLine fieldNumber = 1, 6, 18, 19
)

// Interner decodes specs so that they share what they repeat, which in a long
// queue is most of each. The zero Interner is ready for use.
type Interner struct {
	specs    table[job.Spec, *job.Spec]
	launches table[job.Launch, *job.Launch]
	details  table[job.Details, *job.Details]
	// common and own are the two parts of the record being decoded.
	common, own []byte
}

// Decode returns the spec that a record encodes.
func (in *Interner) Decode(record []byte) (*job.Spec, error) {
	var launch *job.Launch
	var details *job.Details
	in.common, in.own = in.common[:0], in.own[:0]
	for len(record) > 0 {
		size, err := protobuf.Skip(record)
		if err != nil || size > len(record) {
			return nil, cmp.Or(err, io.ErrUnexpectedEOF)
		}
		field := record[:size]
		tag, tagSize := binary.Uvarint(field)
		_, lengthSize := binary.Uvarint(field[max(tagSize, 0):])
		switch content := field[max(tagSize+lengthSize, 0):]; fieldNumber(tag >> 3) {
		case specID, specName, specArguments, specSubmitLine:
			in.own = append(in.own, field...)
		case specLaunch:
			launch, err = in.launches.decode(content)
		case specDetails:
			details, err = in.details.decode(content)
		default:
			in.common = append(in.common, field...)
		}
		if record = record[size:]; err != nil {
			return nil, err
		}
	}
	common, err := in.specs.decode(in.common)
	if err != nil {
		return nil, err
	}
	spec := *common
	spec.Launch, spec.Details = launch, details
	return &spec, spec.UnmarshalVT(in.own)
}

// share replaces the parts of a spec, which nobody else has yet, by equal ones seen before.
func (in *Interner) share(spec *job.Spec) {
	if record, err := spec.MarshalVT(); err == nil {
		if shared, err := in.Decode(record); err == nil {
			*spec = *shared
		}
	}
}

// table knows messages by their encoding.
type table[M any, P wire.Pointer[M]] struct {
	known map[string]*M
	bytes int
}

// decode returns the same message again for the same record.
func (t *table[M, P]) decode(record []byte) (*M, error) {
	if known := t.known[string(record)]; known != nil {
		return known, nil
	}
	m := new(M)
	if err := P(m).UnmarshalVT(record); err != nil {
		return nil, err
	}
	if t.known == nil || t.bytes > maxTableBytes {
		t.known, t.bytes = map[string]*M{}, 0
	}
	t.known[string(record)], t.bytes = m, t.bytes+2*len(record)+entryBytes
	return m, nil
}
