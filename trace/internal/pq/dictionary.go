package pq

import (
	"slices"
	"unsafe"

	"github.com/parquet-go/parquet-go"
)

// dictionary remembers the indexes of recent values. Left to itself the library hashes
// every row's value and then compares it for the page's bounds, which is a third of its work on a table of events.
type dictionary struct {
	entries parquet.Dictionary
	recent  [256]known
	texts   []string
	// Numbers that are not recent go to the library together.
	missed        []parquet.Value
	places, found []int32
}

// known is keyed by a number, or by a text's address: a source hands over the same few strings again and again.
type known struct {
	text   string
	number int64
	// after is the index plus one, so that an empty slot matches nothing.
	after int32
}

func (d *dictionary) slot(key uint64) *known {
	const spread = 0x9E3779B97F4A7C15
	return &d.recent[key*spread>>56]
}

func (d *dictionary) textIndexes(to []int32) []int32 {
	to = slices.Grow(to[:0], len(d.texts))[:len(d.texts)]
	for i, text := range d.texts {
		address := unsafe.StringData(text)
		slot := d.slot(uint64(uintptr(unsafe.Pointer(address))))
		if slot.after == 0 || unsafe.StringData(slot.text) != address || len(slot.text) != len(text) {
			d.missed = append(d.missed[:0], textValue(text))
			d.entries.Insert(to[i:i+1], d.missed)
			slot.text, slot.after = text, to[i]+1
		}
		to[i] = slot.after - 1
	}
	return to
}

// numberIndexes may write its result over numbers.
func numberIndexes[T int32 | int64](d *dictionary, to []int32, numbers []T, valueOf func(T) parquet.Value) []int32 {
	to, d.missed, d.places = slices.Grow(to[:0], len(numbers))[:len(numbers)], d.missed[:0], d.places[:0]
	for i, n := range numbers {
		if slot := d.slot(uint64(n)); slot.after != 0 && slot.number == int64(n) {
			to[i] = slot.after - 1
		} else {
			d.missed, d.places = append(d.missed, valueOf(n)), append(d.places, int32(i))
		}
	}
	if len(d.missed) == 0 {
		return to // The library takes the address of the first value.
	}
	d.found = slices.Grow(d.found[:0], len(d.missed))[:len(d.missed)]
	d.entries.Insert(d.found, d.missed)
	for i, index := range d.found {
		n := int64(numbers[d.places[i]])
		slot := d.slot(uint64(n))
		to[d.places[i]], slot.number, slot.after = index, n, index+1
	}
	return to
}
