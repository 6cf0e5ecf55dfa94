package objects

import (
	"math/rand/v2"
	"testing"

	"leaktrace/event"
	"leaktrace/internal/source/dotnet/clr"
)

func TestTrackerAgreesWithAMap(t *testing.T) {
	const space, young = 1 << 14, 1 << 13
	for seed := range uint64(10) {
		random := rand.New(rand.NewPCG(seed, 0))
		var tracker Tracker
		model := map[event.Address]uint32{}
		for range 12 {
			for range random.IntN(3000) {
				o := Object{Address: event.Address(1 + random.IntN(young)), Tag: 1 + random.Uint32N(1000)}
				tracker.Add(o)
				model[o.Address] = o.Tag
			}
			stay := clr.Move{Old: 100, New: 100, Length: 500}
			promote := clr.Move{Old: event.Address(1000 + random.IntN(4000)), New: event.Address(young + 1 + random.IntN(4000)), Length: 3000}
			tracker.Collect(SortMoves([]clr.Move{promote, stay}), []Range{{End: young + 1}})
			for address := range event.Address(young + 1) {
				site, known := model[address]
				if known && address >= promote.Old && address < promote.Old+3000 {
					model[address-promote.Old+promote.New] = site
				}
				if address < 100 || address >= 600 {
					delete(model, address)
				}
			}
			for address := range event.Address(space) {
				var got uint32
				if o := tracker.Find(address); o != nil {
					got = o.Tag
				}
				if got != model[address] {
					t.Fatalf("seed %d: address %d has site %d, want %d", seed, address, got, model[address])
				}
			}
		}
	}
}

const size, space = 24, 1 << 16

func randomMoves(random *rand.Rand) Moves {
	var moves Moves
	for from, to := event.Address(size), event.Address(size); from < space; {
		length := event.Address(size * (1 + random.IntN(40)))
		if random.IntN(4) == 0 {
			to = from
		}
		moves = append(moves, clr.Move{Old: from, New: to, Length: uint64(length)})
		from, to = from+length+event.Address(size*random.IntN(5)), to+length
	}
	return moves
}

func TestStretchesAgreeWithSingleObjects(t *testing.T) {
	for seed := range uint64(20) {
		random := rand.New(rand.NewPCG(seed, 0))
		var together, apart Builder
		tag, adjoins := uint32(1), false
		for address := event.Address(size); address < space; address += size {
			if random.IntN(50) == 0 {
				tag++
			}
			present := random.IntN(30) > 0
			if present {
				together.Add(address, tag, adjoins)
				apart.Add(address, tag, false)
			}
			adjoins = present
		}
		if 10*len(together.tagged) > len(apart.tagged) {
			t.Fatalf("%d stretches for %d objects", len(together.tagged), len(apart.tagged))
		}
		got, want := together.Tracker(), apart.Tracker()
		for range 3 {
			moves := randomMoves(random)
			got.Collect(moves, []Range{{End: space}})
			want.Collect(moves, []Range{{End: space}})
			index := got.Index()
			for _, i := range random.Perm(space / size) {
				address, wanted := event.Address(i*size), uint32(0)
				if o := want.Find(address); o != nil {
					wanted = o.Tag
				}
				if found := index.Tag(address); found != wanted {
					t.Fatalf("seed %d: address %d has tag %d, want %d", seed, address, found, wanted)
				}
			}
		}
	}
}
