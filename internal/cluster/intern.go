package cluster

import (
	"slices"

	"quad/internal/job"
	"quad/internal/wire"
)

const (
	// longQueue is how many records there must be before sharing is worth its cost.
	longQueue = 1000
	// A table forgets all that it knows once its keys take this much memory.
	maxTableBytes = 16 << 20
	entryBytes    = 256
)

// Interner makes specs share what they repeat, which in a long queue is most of
// each. The zero Interner is ready for use.
type Interner struct {
	shapes     table[*job.Shape]
	totals     table[*job.Totals]
	launches   table[*job.Launch]
	details    table[*job.Details]
	partitions table[[]string]
	words      table[string]
	key        []byte
}

type table[V any] struct {
	first map[string]V
	bytes int
}

// share returns the first value that had the same key.
func (t *table[V]) share(key []byte, value V) V {
	if known, ok := t.first[string(key)]; ok {
		return known
	}
	if t.first == nil || t.bytes > maxTableBytes {
		*t = table[V]{first: map[string]V{}}
	}
	t.first[string(key)], t.bytes = value, t.bytes+len(key)+entryBytes
	return value
}

// encode returns a message's key, which is good until the next call.
func (in *Interner) encode(m wire.Message) []byte {
	size := m.SizeVT()
	in.key = slices.Grow(in.key[:0], size)[:size]
	_, _ = m.MarshalToSizedBufferVT(in.key) // it fails only for want of room
	return in.key
}

// Share replaces the parts of an accepted spec, which nobody else has yet, by equal ones seen before.
func (in *Interner) Share(spec *job.Spec) {
	for _, word := range [...]*string{&spec.User, &spec.Name, &spec.Account, &spec.Qos} {
		in.key = append(in.key[:0], *word...)
		*word = in.words.share(in.key, *word)
	}
	in.key = in.key[:0]
	for _, name := range spec.Partitions {
		in.key = append(append(in.key, name...), ',')
	}
	spec.Partitions = in.partitions.share(in.key, spec.Partitions)
	spec.Shape = in.shapes.share(in.encode(spec.Shape), spec.Shape)
	spec.Totals = in.totals.share(in.encode(spec.Totals), spec.Totals)

	// Jobs that differ only in their arguments still share what the rest points to.
	launch, arguments := spec.Launch, spec.Launch.Arguments
	launch.Arguments = nil
	key := in.encode(launch)
	launch.Arguments = arguments
	if spec.Launch = in.launches.share(key, launch); !slices.Equal(spec.Launch.Arguments, arguments) {
		*launch = *spec.Launch
		spec.Launch, launch.Arguments = launch, arguments
	}
	details, line := spec.Details, spec.Details.SubmitLine
	details.SubmitLine = ""
	key = in.encode(details)
	details.SubmitLine = line
	if spec.Details = in.details.share(key, details); spec.Details.SubmitLine != line {
		*details = *spec.Details
		spec.Details, details.SubmitLine = details, line
	}
}
