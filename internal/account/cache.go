package account

import (
	"errors"
	"fmt"
	"sync"
	"time"
)

const (
	foundLife = time.Minute
	// missLife is short, so that a new account works almost at once.
	missLife = 5 * time.Second
	// maxEntries bounds what callers can make a cache hold by asking for names at random.
	maxEntries = 1 << 16
)

// cache remembers lookups, and makes one at a time for each key.
type cache[T any] struct {
	mu      sync.Mutex
	entries map[string]*entry[T]
}

type entry[T any] struct {
	result func() (T, error)
	// expires is zero while the lookup is in flight. The cache's lock guards it.
	expires time.Time
}

func (c *cache[T]) get(kind, key string, find func(key string) (T, error)) (value T, err error) {
	if askable(key) {
		value, err = c.entry(key, find).result()
	} else {
		err = ErrUnknown
	}
	if errors.Is(err, ErrUnknown) {
		err = fmt.Errorf("%s %.64q is %w", kind, key, err)
	} else if err != nil {
		err = fmt.Errorf("look up %s %q: %w", kind, key, err)
	}
	return value, err
}

func (c *cache[T]) entry(key string, find func(key string) (T, error)) *entry[T] {
	c.mu.Lock()
	defer c.mu.Unlock()
	if e := c.entries[key]; e != nil && (e.expires.IsZero() || time.Now().Before(e.expires)) {
		return e
	}
	if c.entries == nil || len(c.entries) >= maxEntries {
		c.entries = map[string]*entry[T]{}
	}
	e := &entry[T]{}
	e.result = sync.OnceValues(func() (T, error) {
		value, err := find(key)
		life := foundLife
		if err != nil {
			life = missLife
		}
		c.mu.Lock()
		defer c.mu.Unlock()
		e.expires = time.Now().Add(life)
		return value, err
	})
	c.entries[key] = e
	return e
}
