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

// The numbers, in the schema, of the fields that tend to differ between jobs
// that are otherwise alike, and of the messages that hold them.
const (
	specID, specName, specLaunch, specDetails fieldNumber = 1, 6, 13, 14
	launchArguments, detailsSubmitLine        fieldNumber = 5, 6
)

// Interner decodes specs so that they share what they repeat, which in a long
// queue is most of each. The zero Interner is ready for use.
type Interner struct {
	specs    table[job.Spec, *job.Spec]
	launches table[job.Launch, *job.Launch]
	details  table[job.Details, *job.Details]
}

// Decode returns the spec that a record encodes.
func (in *Interner) Decode(record []byte) (*job.Spec, error) {
	var launch *job.Launch
	var details *job.Details
	t := &in.specs
	err := t.split(record, func(number fieldNumber, value []byte) (into *[]byte, err error) {
		switch number {
		case specID, specName:
			return &t.own, nil
		case specLaunch:
			launch, err = in.launches.decode(value, launchArguments)
		case specDetails:
			details, err = in.details.decode(value, detailsSubmitLine)
		default:
			into = &t.common
		}
		return into, err
	})
	if err != nil {
		return nil, err
	}
	known, err := t.lookUp()
	spec := known.common
	spec.Launch, spec.Details = launch, details
	return &spec, cmp.Or(err, spec.UnmarshalVT(t.own))
}

// share replaces the parts of a spec, which nobody else has yet, by equal ones seen before.
func (in *Interner) share(spec *job.Spec) {
	if record, err := spec.MarshalVT(); err == nil {
		if shared, err := in.Decode(record); err == nil {
			*spec = *shared
		}
	}
}

// table knows messages by the encoding of all but their own fields.
type table[M any, P wire.Pointer[M]] struct {
	known map[string]*likeness[M]
	bytes int
	// common and own are the two parts of the record being decoded.
	common, own []byte
}

// likeness is what some messages have in common, and the last of them.
type likeness[M any] struct {
	common  M
	last    *M
	lastOwn []byte
}

// split copies each field of a record into the part that sort picks, if any.
// Sort is given the content of a field that is a message.
func (t *table[M, P]) split(record []byte, sort func(fieldNumber, []byte) (*[]byte, error)) error {
	t.common, t.own = t.common[:0], t.own[:0]
	for len(record) > 0 {
		size, err := protobuf.Skip(record)
		if err != nil || size > len(record) {
			return cmp.Or(err, io.ErrUnexpectedEOF)
		}
		tag, tagSize := binary.Uvarint(record)
		_, lengthSize := binary.Uvarint(record[max(tagSize, 0):size])
		into, err := sort(fieldNumber(tag>>3), record[max(tagSize+lengthSize, 0):size])
		if err != nil {
			return err
		} else if into != nil {
			*into = append(*into, record[:size]...)
		}
		record = record[size:]
	}
	return nil
}

// lookUp returns the likeness of the record last split.
func (t *table[M, P]) lookUp() (*likeness[M], error) {
	known := t.known[string(t.common)]
	if known != nil {
		return known, nil
	}
	if t.known == nil || t.bytes > maxTableBytes {
		t.known, t.bytes = map[string]*likeness[M]{}, 0
	}
	known = &likeness[M]{}
	if err := P(&known.common).UnmarshalVT(t.common); err != nil {
		return known, err
	}
	t.known[string(t.common)], t.bytes = known, t.bytes+2*len(t.common)+entryBytes
	return known, nil
}

// decode returns the last message again if a record equals it, and otherwise one
// that shares with it all but one field.
func (t *table[M, P]) decode(record []byte, own fieldNumber) (*M, error) {
	if err := t.split(record, func(number fieldNumber, _ []byte) (*[]byte, error) {
		if number == own {
			return &t.own, nil
		}
		return &t.common, nil
	}); err != nil {
		return nil, err
	}
	known, err := t.lookUp()
	if err != nil || (known.last != nil && string(known.lastOwn) == string(t.own)) {
		return known.last, err
	}
	m := known.common
	if err := P(&m).UnmarshalVT(t.own); err != nil {
		return nil, err
	}
	t.bytes += max(len(t.own)-cap(known.lastOwn), 0)
	known.last, known.lastOwn = &m, append(known.lastOwn[:0], t.own...)
	return &m, nil
}
