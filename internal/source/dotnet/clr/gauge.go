package clr

import (
	"cmp"
	"sync"

	"leaktrace/event"
)

// SmallObjectBytes is the size that an object is taken to have if nothing says otherwise.
const SmallObjectBytes = 32

// HeapSize is an estimate of a running process's heap.
type HeapSize struct {
	LiveBytes int64
	// Allocated counts the objects that were made since the gauge began.
	Allocated int64
}

// HeapGauge estimates a heap's size from the events that every recording has. Its zero value is ready, and it is safe for concurrent use.
type HeapGauge struct {
	mu sync.Mutex
	// survived is the bytes that the last collection left, and fresh those allocated since.
	survived, fresh float64
	// mortality is the share of the fresh bytes that the last collection found dead.
	mortality float64
	objects   float64
}

// See takes note of a sampled allocation or the end of a collection, and ignores any other event.
func (g *HeapGauge) See(e event.Event) {
	switch e := e.(type) {
	case *Allocation:
		if e.Sample {
			g.mu.Lock()
			defer g.mu.Unlock()
			g.fresh += float64(e.Bytes)
			g.objects += float64(e.Bytes) / float64(cmp.Or(e.Size, SmallObjectBytes))
		}
	case *HeapStats:
		g.mu.Lock()
		defer g.mu.Unlock()
		// Generation 0 is empty after a collection, and its figure is a budget.
		survived := float64(e.Sizes[1] + e.Sizes[2] + e.Sizes[3] + e.Sizes[4])
		if g.fresh > 0 {
			g.mortality = 1 - min(1, max(0, survived-g.survived)/g.fresh)
		}
		g.survived, g.fresh = survived, 0
	}
}

// Size supposes that the newest objects survive as the ones before them did.
func (g *HeapGauge) Size() HeapSize {
	g.mu.Lock()
	defer g.mu.Unlock()
	return HeapSize{LiveBytes: int64(g.survived + g.fresh*(1-g.mortality)), Allocated: int64(g.objects)}
}
