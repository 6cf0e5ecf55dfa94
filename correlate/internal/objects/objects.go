// Package objects follows managed objects across the moves of garbage collections.
package objects

import (
	"cmp"
	"slices"
	"sort"

	"leaktrace/event"
	"leaktrace/internal/source/dotnet/clr"
)

// Object is a tag on one object, or on a stretch of neighbours that share it.
type Object struct {
	Address event.Address
	// Extent is how far past Address the last of the neighbours begins.
	Extent uint32
	// Tag is the caller's, and never 0.
	Tag uint32
}

func (o Object) last() event.Address { return o.Address + event.Address(o.Extent) }

// Range is a span of addresses, End excluded.
type Range struct{ Start, End event.Address }

// runObjects bounds one run, so that growth never copies the whole heap.
const runObjects = 1 << 16

// Tracker maps addresses to tags. A thread allocates at rising
// addresses, so objects are kept in sorted runs; a newer run hides an older one.
type Tracker struct {
	runs [][]Object
	// fresh is in order of allocation.
	fresh []Object
}

// freshObjects bounds the objects that a lookup searches one by one.
const freshObjects = 256

// Add remembers one object, in place of any other at its address.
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

// Find returns what Add was told of an address, or nil. The pointer is valid until the next Add or Collect.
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

// collectRun visits only the condemned ranges, so a young collection does not pay for the old heap.
func collectRun(run []Object, moves Moves, condemned []Range) (stayed, moved []Object) {
	const gone = 0
	changed := false
	for _, r := range condemned {
		for i := firstAt(run, r.Start); i < len(run) && run[i].Address < r.End; i++ {
			o := &run[i]
			if o.Tag == gone {
				continue
			}
			before := len(moved)
			moved = moves.appendSurvivors(moved, *o)
			if len(moved) == before+1 && moved[before] == *o {
				moved = moved[:before]
			} else {
				o.Tag, changed = gone, true
			}
		}
	}
	if changed {
		run = slices.Clone(slices.DeleteFunc(run, func(o Object) bool { return o.Tag == gone }))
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

// appendSurvivors appends each part of a stretch that survived, at its new address.
func (m Moves) appendSurvivors(to []Object, o Object) []Object {
	first := sort.Search(len(m), func(i int) bool { return m[i].Old > o.Address }) - 1
	for _, move := range m[max(first, 0):] {
		if move.Old > o.last() {
			break
		}
		start := max(o.Address, move.Old)
		end := min(o.last()+1, move.Old+event.Address(move.Length))
		if start < end {
			to = append(to, Object{Address: move.New + (start - move.Old), Extent: uint32(end - 1 - start), Tag: o.Tag})
		}
	}
	return to
}
