package format

import (
	"encoding/binary"
	"fmt"
	"strings"

	"quad/internal/cli/slurm"
)

// Order is the keys that rows are sorted by, the most significant first.
type Order[R any] []sortKey[R]

type sortKey[R any] struct {
	*Column[R]
	descending bool
}

// Order reads a list of letters or names, where "-" before one reverses it.
func (all Columns[R]) Order(list string) (Order[R], error) {
	var order Order[R]
	for _, item := range slurm.List(list) {
		if c := all.named(strings.TrimLeft(item, "+-")); c != nil {
			order = append(order, sortKey[R]{c, item[0] == '-'})
			continue
		}
		for i, letter := range []byte(item) {
			if c := all.lettered(letter); c != nil {
				order = append(order, sortKey[R]{c, i > 0 && item[i-1] == '-'})
			} else if !strings.ContainsRune("+-% ", rune(letter)) {
				return nil, fmt.Errorf("cannot sort by %.40q; use the letters of --format, as in --sort=P,-t", item)
			}
		}
	}
	return order, nil
}

// Traits is the traits of all the order's columns together.
func (o Order[R]) Traits() (traits Traits) {
	for _, k := range o {
		traits |= k.Traits
	}
	return traits
}

// appendKey appends bytes that compare as the row sorts, so that sorting needs
// neither the rows nor their columns.
func (o Order[R]) appendKey(key []byte, row *R) []byte {
	for _, k := range o {
		start := len(key)
		switch {
		case k.Number != nil:
			key = binary.BigEndian.AppendUint64(key, uint64(k.Number(row))^(1<<63))
		case k.Hosts:
			key = append(appendHosts(key, k.Text(row)), 0)
		default:
			key = append(append(key, k.Text(row)...), 0)
		}
		if k.descending {
			for i := start; i < len(key); i++ {
				key[i] = ^key[i]
			}
		}
	}
	return key
}

// appendHosts drops brackets and puts its length before each number, so that
// shorter numbers come first.
func appendHosts(key []byte, text string) []byte {
	for text != "" {
		digits := len(text) - len(strings.TrimLeft(text, "0123456789"))
		if digits > 0 {
			key = append(append(key, '0', byte(digits)), text[:digits]...)
		} else if text[0] != '[' {
			key = append(key, text[0])
		}
		text = text[max(digits, 1):]
	}
	return key
}
