package timeline

import (
	"slices"
	"testing"

	"pgregory.net/rapid"
)

const horizon = 12

func drawWindow(t *rapid.T) Window {
	from := rapid.Int64Range(0, horizon-1).Draw(t, "from")
	w := Window{from, rapid.Int64Range(from+1, horizon).Draw(t, "until")}
	if rapid.Bool().Draw(t, "begun") {
		w.From = Present
	}
	return w
}

// peakBySecond is Peak, worked out the slow way.
func peakBySecond(bookings []*Booking[bool], node int, w Window, match func(*Booking[bool]) bool) (most Amount) {
	for instant := max(w.From, -1); instant < w.Until; instant++ {
		var sum Amount
		for _, b := range bookings {
			if b.From <= instant && instant < b.Until && b.Parts[0].Node == node && match(b) {
				sum = sum.Plus(b.Parts[0].Amount)
			}
		}
		most = most.envelope(sum)
	}
	return most
}

func TestAnswersMatchCountingEachSecond(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		capacity := Amount{8, 100, 0b111}
		line := New[bool]([]Amount{capacity, capacity})
		var bookings []*Booking[bool]
		tagged := func(tag *bool) bool { return *tag }
		t.Repeat(map[string]func(*rapid.T){
			"add": func(t *rapid.T) {
				amount := Amount{rapid.Int64Range(1, 4).Draw(t, "cpus"), rapid.Int64Range(0, 50).Draw(t, "memory"), GPUSet(rapid.IntRange(0, 7).Draw(t, "gpus"))}
				b := &Booking[bool]{Window: drawWindow(t), Parts: []Part{{rapid.IntRange(0, 1).Draw(t, "node"), amount}}, Tag: rapid.Bool().Draw(t, "tag")}
				line.Add(b)
				bookings = append(bookings, b)
			},
			"remove": func(t *rapid.T) {
				if len(bookings) > 0 {
					at := rapid.IntRange(0, len(bookings)-1).Draw(t, "booking")
					line.Remove(bookings[at])
					bookings = slices.Delete(bookings, at, at+1)
				}
			},
			"": func(t *rapid.T) {
				w := drawWindow(t)
				want := capacity.Minus(peakBySecond(bookings, 0, w, func(b *Booking[bool]) bool { return b.Tag || b.From == Present }))
				if got := line.Free(0, w, tagged); got != want {
					t.Fatalf("Free in %v is %v, want %v", w, got, want)
				}
				want = peakBySecond(bookings, 1, w, func(b *Booking[bool]) bool { return b.Tag })
				if got := line.Peak(1, w, tagged); got != want {
					t.Fatalf("Peak in %v is %v, want %v", w, got, want)
				}
				var later []*Booking[bool]
				last := int64(Present)
				for _, b := range bookings {
					if b.Until > w.Until {
						later = append(later, b)
					} else {
						last = max(last, b.Until)
					}
				}
				slices.SortStableFunc(later, func(a, b *Booking[bool]) int { return int(a.Until - b.Until) })
				if !slices.Equal(slices.Collect(line.EndingAfter(w.Until)), later) || line.LastEnd(w.Until) != last {
					t.Fatalf("the ends around %d are wrong", w.Until)
				}
			},
		})
	})
}

func TestGPUSet(t *testing.T) {
	set := GPUsOf(5, 1, MaxGPUs-1, MaxGPUs)
	for n, want := range [][]uint32{nil, {1}, {1, 5}, {1, 5, MaxGPUs - 1}, {1, 5, MaxGPUs - 1}} {
		if got := set.First(int64(n)); !slices.Equal(got.Indexes(), want) || got.Len() != int64(len(want)) {
			t.Errorf("the first %d are %v, want %v", n, got.Indexes(), want)
		}
	}
}
