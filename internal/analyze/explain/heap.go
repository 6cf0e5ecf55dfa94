package explain

import (
	"fmt"
	"maps"
	"slices"

	"leaktrace/internal/analyze/heap"
	"leaktrace/internal/finding"
	"leaktrace/internal/resource"
	"leaktrace/internal/table"
)

// heapFacts is what the trace's heap snapshots say. It is read on first use, and kept for a second diagnosis.
type heapFacts map[table.ProcessKey]*processHeap

type processHeap struct {
	*heap.Heap
	growths []heap.Growth
	// graph is the last complete snapshot, once something has needed it.
	graph *heap.Graph
}

func (f *Facts) loadHeaps() error {
	heaps, err := heap.Open(f.reader, f.options.Owners)
	if err != nil {
		return err
	}
	f.heaps = heapFacts{}
	for _, h := range heaps {
		growths, graph, err := h.Growths(f.window.holds)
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
func (f *Facts) addHeapFindings(p *process, items []*item) ([]*item, error) {
	if f.heaps == nil {
		if err := f.loadHeaps(); err != nil {
			return nil, err
		}
	}
	h := f.heaps[p.Process]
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
		case g.Verdict == finding.Leak && same.Verdict != finding.Leak:
			same.Verdict, same.Evidence = finding.Leak, growthEvidence(g)
			same.Advice = advice(same)
		}
	}
	return items, nil
}

func (it *item) suspects(resource string) bool {
	return it.Resource == resource && it.main != nil && it.Verdict.NeedsAttention()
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
			if shares[it]++; 2*int64(shares[it]) >= g.Count-g.Counts[0] || shares[it] >= enoughSurvivors {
				return it
			}
		}
	}
	return nil
}

// heapNotes says what the snapshots could not show.
func (f *Facts) heapNotes(p *process) []string {
	h := f.heaps[p.Process]
	if h == nil {
		return nil
	}
	all, whole := len(h.Snapshots), len(h.Whole())
	var notes []string
	if lost := all - whole; lost > 0 {
		notes = append(notes, fmt.Sprintf("Heap snapshots of %s that lost pieces, and are not used: %d of %d.", p, lost, all))
	}
	if whole < 2 {
		notes = append(notes, fmt.Sprintf("It takes two complete heap snapshots to show growing objects, and %s has %d: record with --snapshot-every.", p, whole))
	}
	return notes
}
