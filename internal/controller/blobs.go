package controller

import (
	"context"
	"crypto/sha256"
	"sync"

	"quad/internal/api"
	"quad/internal/store"
)

// generationBytes is how much one generation of the cache holds.
const generationBytes = 4 << 20

// blobCache holds the scripts and environments lately stored or read, so that a
// stream of like jobs costs the store one copy, and a launch no query. When the
// young generation fills, the old one is dropped.
type blobCache struct {
	store *store.Store

	mu         sync.Mutex
	young, old map[string]*api.Blob
	youngBytes int
}

func newBlobCache(s *store.Store) *blobCache {
	return &blobCache{store: s, young: map[string]*api.Blob{}}
}

func newBlob(data []byte) *api.Blob {
	digest := sha256.Sum256(data)
	return &api.Blob{Digest: digest[:], Data: data}
}

// add remembers blobs that are in the store.
func (b *blobCache) add(blobs ...*api.Blob) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, blob := range blobs {
		if b.youngBytes > generationBytes {
			b.young, b.old, b.youngBytes = map[string]*api.Blob{}, b.young, 0
		}
		if b.young[string(blob.Digest)] == nil {
			b.young[string(blob.Digest)] = blob
			b.youngBytes += len(blob.Data) + 4*len(blob.Digest)
		}
	}
}

// cached returns a blob that is known to be in the store, or nil.
func (b *blobCache) cached(digest []byte) *api.Blob {
	b.mu.Lock()
	defer b.mu.Unlock()
	if blob := b.young[string(digest)]; blob != nil {
		return blob
	}
	return b.old[string(digest)]
}

func (b *blobCache) get(ctx context.Context, digest []byte) (*api.Blob, error) {
	if blob := b.cached(digest); blob != nil {
		return blob, nil
	}
	data, err := b.store.Blob(ctx, digest)
	if err != nil {
		return nil, err
	}
	blob := &api.Blob{Digest: digest, Data: data}
	b.add(blob)
	return blob, nil
}
