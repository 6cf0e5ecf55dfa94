// Package dotnet holds the detectors that know .NET's types: its timers, SafeHandles, finalizers and heap.
package dotnet

import (
	"slices"
	"time"

	"leaktrace/internal/analyze/detect"
	"leaktrace/internal/analyze/frames"
	"leaktrace/internal/analyze/heap"
	"leaktrace/internal/analyze/judge"
	"leaktrace/internal/analyze/load"
	"leaktrace/internal/finding"
	"leaktrace/internal/resource"
	"leaktrace/internal/symbolize/stacks"
)

// Heap is what one process's snapshots say. It does not depend on symbols, so it serves every diagnosis of a trace.
type Heap struct {
	*heap.Heap
	causes []cause
	// graph is the last complete snapshot, once something has needed it.
	graph *heap.Graph
}

// Prepare adds the groups that are known only from a process's timers and allocations, and compares its snapshots.
func Prepare(p *load.Process, set *stacks.Set) (*Heap, error) {
	countTimers(p)
	countWrappers(p)
	h := &Heap{Heap: p.Heap}
	if !p.ComparedHeap() {
		return h, nil
	}
	c, err := compare(p, set)
	if err != nil {
		return nil, err
	}
	h.causes = c.findCauses()
	if c.Graph().Snapshot == h.Latest() {
		h.graph = c.Graph()
	}
	return h, nil
}

func (h *Heap) latestGraph() (_ *heap.Graph, err error) {
	if h.graph == nil {
		h.graph, err = h.Graph(0)
	}
	return h.graph, err
}

type detector struct {
	*detect.Process
	heap *Heap
}

// Detect returns the sites with all that .NET adds to them, and the candidates that only the heap or the finalizer shows.
func Detect(p *detect.Process, h *Heap, sites []detect.Candidate) ([]detect.Candidate, error) {
	d := detector{p, h}
	candidates := make([]detect.Candidate, len(sites))
	for i, c := range sites {
		candidates[i] = d.withUnknownTimers(d.recognised(d.withUnloading(withRuntimeOwned(c))))
	}
	inHeap := func(c detect.Candidate) bool {
		return c.IsListedSite(resource.GCHandle) || c.IsListedSite(resource.Timer)
	}
	if h.Heap != nil && h.Latest().Complete && slices.ContainsFunc(candidates, inHeap) {
		graph, err := h.latestGraph()
		if err == nil {
			candidates, err = d.withTargets(graph, candidates)
		}
		if err != nil {
			return nil, err
		}
		candidates = d.withArmedTimers(graph, candidates)
	}
	objects, queued := d.objects(candidates)
	candidates = slices.Concat(candidates, objects, d.stalledFinalizer(queued))
	return append(candidates, d.nativeMemory(candidates)...), nil
}

// withRuntimeOwned allows for the handles that a program cannot close. They matter only as a sign that it holds on to Thread objects:
// if they pile up through collections, or at one of its lines while no collection has run to test them.
func withRuntimeOwned(c detect.Candidate) detect.Candidate {
	decision := c.Cluster.Decision
	untested := decision.Reason() == judge.NotYetCollected && c.Finalized == 0 && c.Main.Origin == frames.Program
	keepsThreads := decision.Verdict() == judge.Leak || untested
	c = c.With(judge.Events, judge.RuntimeOwned, c.Main.RuntimeOwned && !keepsThreads)
	// The runtime makes a few GC handles with no stack as it starts, all at once.
	atStart := c.Kind == resource.GCHandle && c.Main.Calls == nil && decision.Reason() == judge.TooFew && c.Cluster.Last-c.Cluster.First < int64(time.Second)
	c = c.With(judge.Events, judge.RuntimeOwned, atStart)
	// A GC handle that a library made and its finalizer freed is only a sign of its owner, which is judged by itself.
	library := c.Kind == resource.GCHandle && c.Main.Origin != frames.Program
	return c.With(judge.Finalizer, judge.RuntimeOwned, c.Main.RuntimeOwned || library)
}

// Suspects looks into a heap that there is nothing to compare with. That of a launch too short for a second is not worth the lines.
func Suspects(p *detect.Process, h *Heap, found []detect.Candidate) ([]finding.Suspect, error) {
	if h.Heap == nil || p.ComparedHeap() || p.Window != nil || p.Trace.UnaskedSnapshots() {
		return nil, nil
	}
	graph, err := h.latestGraph()
	if err != nil {
		return nil, err
	}
	// A dump is brought to be looked into. Beside a recording's findings, only something large adds to them.
	const large = 1 << 20
	return slices.DeleteFunc(graph.Suspects(), func(s finding.Suspect) bool {
		explained := slices.ContainsFunc(found, func(c detect.Candidate) bool {
			return c.Decision().Listed() && slices.Equal(c.Held.RootPath, s.RootPath)
		})
		return !p.Dumped() && (explained || s.Kind != finding.Subscribers && s.Bytes < large)
	}), nil
}
