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
				o := Object{Address: event.Address(1 + random.IntN(young)), Site: 1 + random.Uint32N(1000)}
				tracker.Add(o)
				model[o.Address] = o.Site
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
					got = o.Site
				}
				if got != model[address] {
					t.Fatalf("seed %d: address %d has site %d, want %d", seed, address, got, model[address])
				}
			}
		}
	}
}
