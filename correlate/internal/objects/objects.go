// Package objects follows managed objects across the moves of garbage collections.
package objects

import (
	"cmp"
	"slices"
	"sort"

	"leaktrace/event"
	"leaktrace/internal/source/dotnet/clr"
)

// Object is what is remembered of one object. The meanings of Site and Snapshot are the caller's; 0 is none.
type Object struct {
	Address  event.Address
	Site     uint32
	Snapshot int32
}

// Range is a span of addresses, End excluded.
type Range struct{ Start, End event.Address }

// runObjects bounds one run, so that growth never copies the whole heap.
const runObjects = 1 << 16

// Tracker maps addresses to objects in 16 bytes each. A thread allocates at rising
// addresses, so objects are kept in sorted runs; a newer run hides an older one.
type Tracker struct {
	runs [][]Object
	// fresh is in order of allocation.
	fresh []Object
}

// freshObjects bounds the objects that a lookup searches one by one.
const freshObjects = 256

// Add remembers an object, in place of any other at its address.
func (t *Tracker) Add(o Object) {
	if len(t.fresh) == freshObjects {
		t.seal()
	}
	t.fresh = append(t.fresh, o)
}

// seal turns the fresh objects into a run, and merges runs of like size to keep them few.
func (t *Tracker) seal() {
	if len(t.fresh) == 0 {
		return
	}
	run := sorted(t.fresh)
	t.fresh = t.fresh[:0]
	last := len(t.runs) - 1
	if last >= 0 && len(t.runs[last]) < runObjects && t.runs[last][len(t.runs[last])-1].Address < run[0].Address {
		t.runs[last] = append(t.runs[last], run...)
		return
	}
	run = slices.Clone(run)
	for ; last >= 0 && len(t.runs[last]) <= 2*len(run) && len(t.runs[last]) < runObjects; last-- {
		run = merge(t.runs[last], run)
	}
	t.runs = append(t.runs[:last+1], run)
}

// sorted orders objects in place and keeps the last one at each address.
func sorted(objects []Object) []Object {
	byAddress := func(a, b Object) int { return cmp.Compare(a.Address, b.Address) }
	if !slices.IsSortedFunc(objects, byAddress) {
		slices.SortStableFunc(objects, byAddress)
	}
	kept := objects[:0]
	for i, o := range objects {
		if i+1 == len(objects) || objects[i+1].Address != o.Address {
			kept = append(kept, o)
		}
	}
	return kept
}

func merge(older, newer []Object) []Object {
	merged := make([]Object, 0, len(older)+len(newer))
	for len(older) > 0 && len(newer) > 0 {
		switch {
		case older[0].Address < newer[0].Address:
			merged, older = append(merged, older[0]), older[1:]
		case older[0].Address == newer[0].Address:
			older = older[1:]
		default:
			merged, newer = append(merged, newer[0]), newer[1:]
		}
	}
	return append(append(merged, older...), newer...)
}

// Find returns the object at an address, or nil. The pointer is valid until the next Add or Collect.
func (t *Tracker) Find(address event.Address) *Object {
	if address == 0 {
		return nil
	}
	for i := len(t.fresh) - 1; i >= 0; i-- {
		if t.fresh[i].Address == address {
			return &t.fresh[i]
		}
	}
	for _, run := range slices.Backward(t.runs) {
		if address < run[0].Address || address > run[len(run)-1].Address {
			continue
		}
		if i := firstAt(run, address); run[i].Address == address {
			return &run[i]
		}
	}
	return nil
}

func firstAt(run []Object, address event.Address) int {
	return sort.Search(len(run), func(i int) bool { return run[i].Address >= address })
}

// Collect applies one collection: an object in a move goes with it, and any other in a condemned range is dead.
func (t *Tracker) Collect(moves Moves, condemned []Range) {
	t.seal()
	var moved [][]Object
	runs := t.runs[:0]
	for _, run := range t.runs {
		stayed, left := collectRun(run, moves, condemned)
		if len(stayed) > 0 {
			runs = append(runs, stayed)
		}
		if len(left) > 0 {
			moved = append(moved, sorted(left))
		}
	}
	clear(t.runs[len(runs):])
	t.runs = nil
	for _, run := range append(runs, moved...) {
		if last := len(t.runs) - 1; last >= 0 && len(t.runs[last])+len(run) <= runObjects {
			t.runs[last] = merge(t.runs[last], run)
		} else {
			t.runs = append(t.runs, run)
		}
	}
}

// collectRun visits only the condemned stretches, so a young collection does not pay for the old heap.
func collectRun(run []Object, moves Moves, condemned []Range) (stayed, moved []Object) {
	const gone = ^uint32(0)
	changed := false
	for _, r := range condemned {
		for i := firstAt(run, r.Start); i < len(run) && run[i].Address < r.End; i++ {
			o := &run[i]
			to, survived := moves.Follow(o.Address)
			if o.Site == gone || survived && to == o.Address {
				continue
			}
			if survived {
				moved = append(moved, Object{to, o.Site, o.Snapshot})
			}
			o.Site, changed = gone, true
		}
	}
	if changed {
		run = slices.Clone(slices.DeleteFunc(run, func(o Object) bool { return o.Site == gone }))
	}
	return run, moved
}

// Moves is the survivors of one collection, sorted by old address.
type Moves []clr.Move

// SortMoves sorts in place.
func SortMoves(moves []clr.Move) Moves {
	slices.SortFunc(moves, func(a, b clr.Move) int { return cmp.Compare(a.Old, b.Old) })
	return moves
}

// Follow returns where an address went, or false if it is in no surviving run.
func (m Moves) Follow(address event.Address) (event.Address, bool) {
	i := sort.Search(len(m), func(i int) bool { return m[i].Old > address }) - 1
	if i < 0 || uint64(address-m[i].Old) >= m[i].Length {
		return 0, false
	}
	return m[i].New + (address - m[i].Old), true
}
