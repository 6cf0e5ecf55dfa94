package explain

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"leaktrace/internal/analyze/heap"
	"leaktrace/internal/analyze/judge"
	"leaktrace/internal/analyze/site"
	"leaktrace/internal/finding"
	"leaktrace/internal/resource"
	"leaktrace/internal/table"
	"leaktrace/trace"
)

// liveHandle is a GC handle that was never freed. Its target is nil if the snapshot lacks it.
type liveHandle struct {
	id     table.HandleID
	born   int64
	target *heap.Target
}

// explainGCHandles gives GC handle findings their targets and bytes. It returns the finding that covers each handle.
func (f *Facts) explainGCHandles(p *site.Process, graph *heap.Graph, items []*item) ([]*item, map[table.HandleID]*item, error) {
	if !slices.ContainsFunc(items, func(it *item) bool { return it.suspects(resource.GCHandle.Name) }) {
		return items, nil, nil
	}
	targets, live := graph.Targets(), map[table.Group][]liveHandle{}
	err := trace.Scan(f.Reader, func(row *table.Unclosed) {
		if row.Owner == p.Owner && row.Resource == resource.GCHandle.Name && f.Window.Holds(row.Nanos) {
			live[row.Group] = append(live[row.Group], liveHandle{row.HandleID, row.Nanos, targets[row.HandleID]})
		}
	})
	var all, explained []*item
	for _, it := range items {
		if it.suspects(resource.GCHandle.Name) {
			for _, g := range it.cluster.Groups {
				it.handles = append(it.handles, live[g.Group.Group]...)
			}
		}
		if it.handles != nil && it.main.Calls == nil {
			all = append(all, f.splitByTarget(it, graph.Snapshot)...)
		} else {
			all = append(all, it)
		}
	}
	all = f.adoptUnplaced(p, all, live)
	var sets [][]table.HandleID
	byHandle := map[table.HandleID]*item{}
	for _, it := range all {
		if !it.suspects(resource.GCHandle.Name) || !it.nameTarget(graph.Snapshot) {
			continue
		}
		ids := make([]table.HandleID, len(it.handles))
		for i, h := range it.handles {
			ids[i], byHandle[h.id] = h.id, it
		}
		sets, explained = append(sets, ids), append(explained, it)
	}
	for i, bytes := range graph.RetainedByHandles(sets) {
		explained[i].RetainedBytes = &bytes
	}
	return all, byHandle, err
}

// adoptUnplaced serves a type that is allocated too often for each object to be logged. The handles
// whose targets were logged say where the rest come from, if they all agree.
func (f *Facts) adoptUnplaced(p *site.Process, items []*item, live map[table.Group][]liveHandle) []*item {
	for i := 0; i < len(items); i++ {
		unplaced := items[i]
		if !unplaced.suspects(resource.GCHandle.Name) || unplaced.main.Calls != nil || unplaced.TargetType == "" {
			continue
		}
		samples := filter(items, func(it *item) bool {
			return it.Inferred && it.main != nil && it.Type == unplaced.Type && it.TargetType == unplaced.TargetType && it.Outstanding > 0
		})
		if len(samples) != 1 || f.Manifest().Settings["allocations"] != "adaptive" {
			continue
		}
		whole := f.conclude(p, p.Judge(&site.Cluster{Groups: append(slices.Clone(samples[0].cluster.Groups), p.Survivors(samples[0].main, bornOf(unplaced.handles)))}))
		whole.handles = unplaced.handles
		for _, g := range samples[0].cluster.Groups {
			whole.handles = append(whole.handles, live[g.Group.Group]...)
		}
		items[i] = whole
		items, i = slices.DeleteFunc(items, func(it *item) bool { return it == samples[0] }), -1
	}
	return items
}

func bornOf(handles []liveHandle) []int64 {
	born := make([]int64, len(handles))
	for i, h := range handles {
		born[i] = h.born
	}
	return born
}

// byTarget sorts handles by their targets' type, the commonest first, and sets apart those without a target.
func byTarget(handles []liveHandle) (sorted [][]liveHandle, unknown []liveHandle) {
	byType := map[string][]liveHandle{}
	for _, h := range handles {
		if h.target == nil {
			unknown = append(unknown, h)
		} else {
			byType[h.target.Type] = append(byType[h.target.Type], h)
		}
	}
	return slices.SortedFunc(maps.Values(byType), func(a, b []liveHandle) int {
		return cmp.Or(len(b)-len(a), cmp.Compare(a[0].target.Type, b[0].target.Type))
	}), unknown
}

// nameTarget reports whether the handles keep their targets alive.
func (it *item) nameTarget(snapshot heap.Snapshot) bool {
	sorted, unknown := byTarget(it.handles)
	if len(sorted) == 0 {
		return false
	}
	target := sorted[0][0].target
	it.TargetType, it.RootPath = cmp.Or(it.TargetType, target.Type), target.Path
	if later := int64(len(filter(unknown, func(h liveHandle) bool { return h.born > snapshot.Nanos }))); later > 0 && target.Path != nil {
		it.Caveats = append(it.Caveats, fmt.Sprintf("The retained bytes leave out the %s made after the last snapshot.", count(later)))
	}
	return target.Path != nil
}

// splitByTarget judges apart, for want of a site, the handles to each common type of target.
func (f *Facts) splitByTarget(whole *item, snapshot heap.Snapshot) []*item {
	sorted, rest := byTarget(whole.handles)
	common := 0
	for common < len(sorted) && len(sorted[common]) >= judge.Some {
		common++
	}
	if common == 0 {
		return []*item{whole}
	}
	// Those made since the snapshot are more of the same, where there is only one kind. Otherwise nobody can say.
	for _, h := range rest {
		if h.born > snapshot.Nanos && common == 1 {
			sorted[0] = append(sorted[0], h)
		}
	}
	rest = slices.DeleteFunc(rest, func(h liveHandle) bool { return h.born > snapshot.Nanos })
	var parts []*item
	for n, handles := range append(sorted[:common:common], slices.Concat(append(sorted[common:], rest)...)) {
		if len(handles) == 0 {
			continue
		}
		part := f.judgeSurvivors(whole, handles)
		if n < common {
			part.TargetType = handles[0].target.Type
			part.Caveats = append(part.Caveats, "They are told apart by their targets in a snapshot, so handles that were freed are not counted.")
		}
		if n > 0 {
			part.ID = hashID(whole.Resource, whole.Type, whole.ID, part.TargetType)
		}
		parts = append(parts, part)
	}
	if !slices.ContainsFunc(parts, func(it *item) bool { return it.Verdict.NeedsAttention() }) {
		return []*item{whole}
	}
	return parts
}

// judgeSurvivors makes a finding of some of another's handles. It is never worse than the whole, which knows the closes too.
func (f *Facts) judgeSurvivors(whole *item, handles []liveHandle) *item {
	p := whole.process
	part := f.conclude(p, p.Judge(&site.Cluster{Groups: []*site.Group{p.Survivors(whole.main, bornOf(handles))}}))
	part.handles = handles
	if part.Verdict == finding.Leak {
		part.Verdict, part.Advice = whole.Verdict, whole.Advice
	}
	return part
}
