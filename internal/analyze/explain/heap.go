package explain

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"leaktrace/internal/analyze/heap"
	"leaktrace/internal/analyze/judge"
	"leaktrace/internal/analyze/load"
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
	if heaps != nil {
		f.Stacks.Label(f.options.Owners)
	}
	f.heaps = map[table.ProcessKey]*processHeap{}
	for _, h := range heaps {
		growths, graph, err := h.Growths(f.Window.Holds, f.ownAllocations(h.Key))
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

// ownAllocations lists what a process's own code is known to have allocated, which is the surest measure of a quiet program's work.
func (f *Facts) ownAllocations(key table.ProcessKey) []table.Allocation {
	own := map[table.StackID]bool{}
	return filter(f.Process(table.Owner{Process: key}).Allocations, func(a table.Allocation) bool {
		if _, known := own[a.Stack]; !known {
			own[a.Stack] = site.Of(f.Stacks.Stack(a.Stack)).Author == site.ByProgram
		}
		return own[a.Stack] && !a.Sampled
	})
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
	// What is kept by timers comes first, since it may reveal a finding that the other growths only repeat.
	for _, g := range slices.Concat(filter(h.growths, keptByTimers), filter(h.growths, func(g heap.Growth) bool { return !keptByTimers(g) && !g.Queued })) {
		it := f.objectFinding(p, g)
		same := sameCause(g, byHandle, byTarget)
		if same == nil && g.Verdict().NeedsAttention() {
			same = cmp.Or(f.armedAt(g, it, items), madeBy(g, it, items))
		}
		if same == nil {
			items = append(items, it)
		} else {
			same.confirm(g, it)
		}
	}
	return items, nil
}

// suspects looks into a heap that there is nothing to compare with. That of a launch too short for a second is not worth the lines.
func (f *Facts) suspects(p *load.Process, found []*item) (_ []finding.Suspect, err error) {
	h := f.heaps[p.Process]
	if h == nil || f.comparedHeap(p) || f.Window != nil || f.Manifest().Settings["snapshots-unasked"] != "" {
		return nil, nil
	}
	if h.graph == nil {
		if h.graph, err = h.Graph(0); err != nil {
			return nil, err
		}
	}
	// A dump is brought to be looked into. Beside a recording's findings, only something large adds to them.
	const large = 1 << 20
	return slices.DeleteFunc(h.graph.Suspects(), func(s finding.Suspect) bool {
		explained := slices.ContainsFunc(found, func(it *item) bool { return it.Verdict.NeedsAttention() && slices.Equal(it.RootPath, s.RootPath) })
		return !p.Dumped() && (explained || s.Kind != finding.Subscribers && s.Bytes < large)
	}), nil
}

func keptByTimers(g heap.Growth) bool { return g.Shape == heap.Timer && !g.Queued }

// confirm adds what the heap shows of a finding.
func (it *item) confirm(g heap.Growth, objects *item) {
	if it.RetainedBytes == nil {
		it.RetainedBytes, it.RootPath = objects.RetainedBytes, g.Path
	} else if g.Shape == heap.Collection && it.Resource == resource.Timer.Name {
		it.Caveats = append(it.Caveats, fmt.Sprintf("They are also kept in a %s held by %s: take each out of that too.", g.Through, g.Owner))
	}
	if g.Verdict().Severity() > it.Verdict.Severity() && it.eventsFallShort(g) {
		if it.Verdict == finding.Undisposed {
			it.countFinalizedAsOpen()
		}
		it.Verdict, it.Evidence, it.words = g.Verdict(), growthEvidence(g), words{next: growthDoubt(g)}
		if it.Outstanding < g.Growth() {
			it.Outstanding, it.Peak, it.Curve = min(it.Opened, g.Count), objects.Peak, objects.Curve
		}
	}
	it.advise()
}

// eventsFallShort is true where the heap knows more than the events, whose history is otherwise the finer.
func (it *item) eventsFallShort(g heap.Growth) bool {
	switch {
	case it.bounded:
		return false
	case it.Verdict == finding.Undisposed:
		// A program that kept them all while it worked may let go of their holder on its way out.
		return !it.finalizedBefore(g.Snapshots[len(g.Snapshots)-1].Nanos)
	case it.Resource == resource.Timer.Name:
		seen := it.survivorsBetween(g)
		return it.cluster.Reason == judge.LongLives || seen < g.Growth() && !similar(seen, g.Growth())
	}
	return it.main.Objects || it.cluster.Reason == judge.MaybeDropped || it.Resource == resource.GCHandle.Name && it.main.Calls == nil
}

func (it *item) finalizedBefore(nanos int64) bool {
	return slices.ContainsFunc(it.cluster.Groups, func(g *site.Group) bool {
		return slices.ContainsFunc(g.Passes, func(pass load.Change) bool { return pass.Nanos < nanos })
	})
}

func (it *item) countFinalizedAsOpen() {
	it.Outstanding, it.Finalized = it.Outstanding+it.Finalized, 0
	for i := range it.Paths {
		path := &it.Paths[i]
		path.Outstanding, path.Finalized = path.Outstanding+path.Finalized, 0
	}
}

// madeBy finds the finding whose resources some growing objects own or serve: by the line that made both, or failing that by their number.
func madeBy(g heap.Growth, objects *item, items []*item) *item {
	wrappers := objects.unseenHandles()
	for _, it := range items {
		kept := it.main != nil && it.main.Objects && wrappers > 0
		if it.main != nil && (it.Verdict.NeedsAttention() || kept) && slices.ContainsFunc(objects.made, it.blames) {
			return it
		}
	}
	owned := filter(items, func(it *item) bool {
		if it.suspects(resource.Timer.Name) && wrappers > 0 && slices.ContainsFunc(g.Parts, func(p finding.Part) bool { return strings.HasSuffix(p.Type, ".TimerHolder") }) {
			return it.RetainedBytes != nil
		} else if !it.suspects(resource.Handle.Name) || !it.main.Managed || wrappers == 0 {
			return false
		}
		return similar(it.survivorsBetween(g), wrappers*g.Growth()/g.Count)
	})
	if len(owned) == 1 {
		return owned[0]
	}
	return nil
}

// survivorsBetween counts those that were opened between a growth's first snapshot and its last.
func (it *item) survivorsBetween(growth heap.Growth) (n int64) {
	from, to := growth.Snapshots[0].Nanos, growth.Snapshots[len(growth.Snapshots)-1].Nanos
	for _, g := range it.cluster.Groups {
		n += int64(len(filter(g.Born, func(born int64) bool { return born > from && born < to })))
	}
	return n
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
			if it := byTarget[target]; 2*it.Outstanding >= g.Growth() {
				return it
			}
		}
	}
	shares := map[*item]int{}
	for _, id := range g.Handles {
		if it := byHandle[id]; it != nil {
			if shares[it]++; 2*int64(shares[it]) >= g.Growth() || shares[it] >= judge.Some {
				return it
			}
		}
	}
	return nil
}
