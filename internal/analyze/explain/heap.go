package explain

import (
	"maps"
	"slices"

	"leaktrace/internal/analyze/heap"
	"leaktrace/internal/analyze/judge"
	"leaktrace/internal/analyze/site"
	"leaktrace/internal/finding"
	"leaktrace/internal/resource"
	"leaktrace/internal/table"
)

// processHeap is what one process's snapshots say.
type processHeap struct {
	*heap.Heap
	growths []heap.Growth
	// graph is the last complete snapshot, once something has needed it.
	graph *heap.Graph
}

func (f *Facts) loadHeaps() error {
	heaps, err := heap.Open(f.Reader, f.options.Owners)
	if err != nil {
		return err
	}
	f.heaps = map[table.ProcessKey]*processHeap{}
	for _, h := range heaps {
		growths, graph, err := h.Growths(f.Window.Holds)
		if err != nil {
			return err
		}
		if graph != nil && graph.Snapshot != h.Latest() {
			graph = nil
		}
		f.heaps[h.Key] = &processHeap{h, growths, graph}
	}
	return nil
}

// addHeapFindings completes one process's findings from its snapshots, and adds those that only the heap shows.
func (f *Facts) addHeapFindings(p *site.Process, items []*item) ([]*item, error) {
	h := f.heaps[p.Process.Process]
	if h == nil || !h.Latest().Complete {
		return items, nil
	}
	var err error
	if h.graph == nil && slices.ContainsFunc(items, func(it *item) bool { return it.suspects(resource.GCHandle.Name) || it.suspects(resource.Timer.Name) }) {
		if h.graph, err = h.Graph(0); err != nil {
			return nil, err
		}
	}
	items, byHandle, err := f.explainGCHandles(p, h.graph, items)
	if err != nil {
		return nil, err
	}
	byTarget := f.explainTimers(h.graph, items)
	for _, g := range h.growths {
		switch same := sameCause(g, byHandle, byTarget); {
		case same == nil:
			items = append(items, f.objectFinding(p, g))
		case g.Verdict() == finding.Leak && same.Verdict != finding.Leak:
			same.Verdict, same.Evidence = finding.Leak, growthEvidence(g)
			same.Advice = same.advice()
		}
	}
	return items, nil
}

func (it *item) suspects(kind string) bool {
	return it.Resource == kind && it.main != nil && it.Verdict.NeedsAttention()
}

// sameCause returns the GC handle or timer finding that a growth only repeats, if there is one.
func sameCause(g heap.Growth, byHandle map[table.HandleID]*item, byTarget map[string]*item) *item {
	if g.Shape == heap.Timer {
		if it := byTarget[g.Type]; it != nil || g.Own {
			return it
		}
		// The timers themselves grow, with no target of their own.
		for _, target := range slices.Sorted(maps.Keys(byTarget)) {
			if it := byTarget[target]; 2*it.Outstanding >= g.Count-g.Counts[0] {
				return it
			}
		}
	}
	shares := map[*item]int{}
	for _, id := range g.Handles {
		if it := byHandle[id]; it != nil {
			if shares[it]++; 2*int64(shares[it]) >= g.Count-g.Counts[0] || shares[it] >= judge.Some {
				return it
			}
		}
	}
	return nil
}
