package dotnet

import (
	"cmp"
	"slices"
	"strings"

	"leaktrace/internal/analyze/detect"
	"leaktrace/internal/analyze/frames"
	"leaktrace/internal/analyze/heap"
	"leaktrace/internal/analyze/judge"
	"leaktrace/internal/analyze/series"
	"leaktrace/internal/resource"
	"leaktrace/internal/symbolize/program"
	"leaktrace/internal/symbolize/typename"
	"leaktrace/internal/table"
	"leaktrace/trace"
)

// liveHandle is a GC handle that was never freed. Its target is nil if the snapshot lacks it.
type liveHandle struct {
	id     table.HandleID
	opened int64
	target *heap.Target
}

// handleSet is a candidate with its GC handles.
type handleSet struct {
	detect.Candidate
	handles []liveHandle
}

// withTargets gives sites of GC handles their targets and bytes. Handles with no site are told apart by their targets.
func (d detector) withTargets(graph *heap.Graph, candidates []detect.Candidate) ([]detect.Candidate, error) {
	if !slices.ContainsFunc(candidates, func(c detect.Candidate) bool { return c.IsListedSite(resource.GCHandle) }) {
		return candidates, nil
	}
	targets, live := graph.Targets(), map[table.Group][]liveHandle{}
	err := trace.Scan(d.Trace.Reader, func(row *table.Unclosed) {
		if row.Owner == d.Owner && row.Resource == resource.GCHandle.Name && d.Window.Holds(row.Nanos) {
			live[row.Group] = append(live[row.Group], liveHandle{row.HandleID, row.Nanos, targets[row.HandleID]})
		}
	})
	var sets []handleSet
	for _, c := range candidates {
		s := handleSet{Candidate: c}
		for _, g := range c.Cluster.Groups {
			s.handles = append(s.handles, live[g.Group.Group]...)
		}
		if c.IsListedSite(resource.GCHandle) && c.Main.Calls == nil {
			sets = append(sets, d.splitByTarget(s, graph.Snapshot)...)
		} else {
			sets = append(sets, s)
		}
	}
	var result []detect.Candidate
	var ids [][]table.HandleID
	for _, s := range d.placeByTarget(sets) {
		if s.IsListedSite(resource.GCHandle) {
			s.Held = s.held(graph.Snapshot)
			s.Candidate = d.atAlloc(s.Candidate)
		}
		result, ids = append(result, s.Candidate), append(ids, s.Held.Handles)
	}
	// Retained bytes take a dominator tree.
	if !slices.ContainsFunc(ids, func(set []table.HandleID) bool { return set != nil }) {
		return result, err
	}
	for i, bytes := range graph.RetainedByHandles(ids) {
		if ids[i] != nil {
			result[i].Held.Bytes = &bytes
		}
	}
	return result, err
}

// atAlloc serves handles that have no stack. Only a call that is given the very type of their targets counts.
func (d detector) atAlloc(c detect.Candidate) detect.Candidate {
	if c.Main.Calls != nil || c.Held.TargetType == "" {
		return c
	}
	// The runtime keeps each assembly's statics in such an array, and each load context by a handle.
	statics := c.Held.TargetType == "System.Object[]" && slices.ContainsFunc(d.Assemblies, func(change series.Change) bool { return change.By > 0 })
	if statics || strings.HasSuffix(c.Held.TargetType, "LoadContext") {
		return c.With(judge.Events, judge.RuntimeOwned, true)
	}
	found := d.calls(func(call *program.Call) bool {
		return call.Function() == "System.Runtime.InteropServices.GCHandle.Alloc" && typename.InHeap(call.Arguments()[0]) == c.Held.TargetType
	})
	if c.Site = found.prefer(isHot).site(); c.Site.Group == nil {
		c.Site.Group = c.Main
	}
	return c
}

// held lists the handles only if they keep their targets alive.
func (s handleSet) held(snapshot heap.Snapshot) detect.Held {
	held := s.Held
	sorted, unknown := byTarget(s.handles)
	if len(sorted) == 0 {
		return held
	}
	target := sorted[0][0].target
	held.TargetType, held.RootPath = cmp.Or(held.TargetType, target.Type), target.Path
	if target.Path == nil {
		return held
	}
	held.Later = int64(len(detect.Filter(unknown, func(h liveHandle) bool { return h.opened > snapshot.Nanos })))
	for _, h := range s.handles {
		held.Handles = append(held.Handles, h.id)
	}
	return held
}

// byTarget sorts handles by their targets' type, the commonest first, and sets apart those without a target.
func byTarget(handles []liveHandle) (sorted [][]liveHandle, unknown []liveHandle) {
	known := detect.Filter(handles, func(h liveHandle) bool { return h.target != nil })
	sorted = detect.Partition(known, func(h liveHandle) string { return h.target.Type })
	slices.SortFunc(sorted, func(a, b []liveHandle) int {
		return cmp.Or(len(b)-len(a), cmp.Compare(a[0].target.Type, b[0].target.Type))
	})
	return sorted, detect.Filter(handles, func(h liveHandle) bool { return h.target == nil })
}

// splitByTarget makes a set of the handles to each common type of target, and one of the rest.
func (d detector) splitByTarget(whole handleSet, snapshot heap.Snapshot) []handleSet {
	sorted, rest := byTarget(whole.handles)
	common := len(detect.Filter(sorted, func(handles []liveHandle) bool { return len(handles) >= judge.MinForSite }))
	if common == 0 {
		return []handleSet{whole}
	}
	// Those made since the snapshot are more of the same, where there is only one kind. Otherwise nobody can say.
	isLater := func(h liveHandle) bool { return h.opened > snapshot.Nanos }
	if common == 1 {
		sorted[0] = append(sorted[0], detect.Filter(rest, isLater)...)
	}
	rest = slices.Concat(slices.Concat(sorted[common:]...), slices.DeleteFunc(rest, isLater))
	var parts []handleSet
	for n, handles := range append(sorted[:common], rest) {
		if len(handles) == 0 {
			continue
		}
		part := handleSet{d.CandidateOf(d.NewCluster([]*frames.Group{d.groupOf(whole.Main, handles)})), handles}
		// A part is never worse than the whole, which knows the closes too.
		if part.Cluster.Verdict() == judge.Leak {
			part.Evidence = whole.Evidence
		}
		if n < common {
			part.Held = detect.Held{TargetType: handles[0].target.Type, ByTarget: true}
		}
		if n > 0 {
			part.ID = detect.NewID(whole.Kind.Name, whole.Type, whole.ID, part.Held.TargetType)
		}
		parts = append(parts, part)
	}
	if !slices.ContainsFunc(parts, func(s handleSet) bool { return s.Decision().Listed() }) {
		return []handleSet{whole}
	}
	return parts
}

func (d detector) groupOf(like *frames.Group, handles []liveHandle) *frames.Group {
	var times []int64
	for _, h := range handles {
		times = append(times, h.opened)
	}
	return d.OnlyOutstanding(like, times)
}

// placeByTarget serves a type that is allocated too often for each object to be logged. The handles
// whose targets were logged say where the rest come from, if they all agree.
func (d detector) placeByTarget(sets []handleSet) []handleSet {
	if d.Trace.Manifest().Settings["allocations"] != "adaptive" {
		return sets
	}
	for _, unplaced := range detect.Filter(sets, func(s handleSet) bool { return s.Held.ByTarget && s.Decision().Listed() }) {
		logged := detect.Filter(sets, func(s handleSet) bool {
			return s.Site.Inference == detect.FromTarget && s.Type == unplaced.Type && s.Held.TargetType == unplaced.Held.TargetType && s.Outstanding > 0
		})
		if len(logged) != 1 {
			continue
		}
		groups := append(slices.Clone(logged[0].Cluster.Groups), d.groupOf(logged[0].Main, unplaced.handles))
		sets = slices.DeleteFunc(sets, func(s handleSet) bool { return s.Cluster == unplaced.Cluster || s.Cluster == logged[0].Cluster })
		sets = append(sets, handleSet{d.CandidateOf(d.NewCluster(groups)), slices.Concat(unplaced.handles, logged[0].handles)})
	}
	return sets
}
