package explain

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"leaktrace/internal/analyze/heap"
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
func (f *Facts) explainGCHandles(p *process, graph *heap.Graph, items []*item) ([]*item, map[table.HandleID]*item, error) {
	if !slices.ContainsFunc(items, func(it *item) bool { return it.suspects(resource.GCHandle.Name) }) {
		return items, nil, nil
	}
	targets, live := graph.Targets(), map[*group][]liveHandle{}
	err := trace.Scan(f.reader, func(row *table.Unclosed) {
		if g := p.byKey[row.Group]; g != nil && row.Resource == resource.GCHandle.Name && f.window.holds(row.Nanos) {
			live[g] = append(live[g], liveHandle{row.HandleID, row.Nanos, targets[row.HandleID]})
		}
	})
	var all, explained []*item
	for _, it := range items {
		if it.suspects(resource.GCHandle.Name) && it.main.stack == nil {
			all = append(all, f.splitByTarget(it, live, graph.Snapshot)...)
		} else {
			all = append(all, it)
		}
	}
	var sets [][]table.HandleID
	byHandle := map[table.HandleID]*item{}
	for _, it := range all {
		if !it.suspects(resource.GCHandle.Name) {
			continue
		}
		handles := it.liveHandles(live)
		if !it.nameTarget(handles, graph.Snapshot) {
			continue
		}
		ids := make([]table.HandleID, len(handles))
		for i, h := range handles {
			ids[i], byHandle[h.id] = h.id, it
		}
		sets, explained = append(sets, ids), append(explained, it)
	}
	for i, bytes := range graph.RetainedByHandles(sets) {
		explained[i].RetainedBytes = &bytes
	}
	return all, byHandle, err
}

func (it *item) liveHandles(live map[*group][]liveHandle) (handles []liveHandle) {
	for _, g := range it.groups {
		handles = append(handles, live[g]...)
	}
	return handles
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
func (it *item) nameTarget(handles []liveHandle, snapshot heap.Snapshot) bool {
	sorted, unknown := byTarget(handles)
	if len(sorted) == 0 {
		return false
	}
	target := sorted[0][0].target
	it.TargetType, it.RootPath = cmp.Or(it.TargetType, target.Type), target.Path
	if later := bornAfter(unknown, snapshot); later > 0 && target.Path != nil {
		it.Caveats = append(it.Caveats, fmt.Sprintf("The retained bytes leave out the %s made after the last snapshot.", count(later)))
	}
	return target.Path != nil
}

func bornAfter(handles []liveHandle, snapshot heap.Snapshot) (n int64) {
	for _, h := range handles {
		if h.born > snapshot.Nanos {
			n++
		}
	}
	return n
}

// splitByTarget judges apart, for want of a site, the handles to each common type of target.
func (f *Facts) splitByTarget(whole *item, live map[*group][]liveHandle, snapshot heap.Snapshot) []*item {
	sorted, rest := byTarget(whole.liveHandles(live))
	common := 0
	for common < len(sorted) && len(sorted[common]) >= enoughSurvivors {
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
		part := f.judgeSurvivors(whole, handles, live)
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
func (f *Facts) judgeSurvivors(whole *item, handles []liveHandle, live map[*group][]liveHandle) *item {
	p := whole.process
	g := &group{Group: whole.main.Group, placement: whole.main.placement, opened: int64(len(handles))}
	changes := make([]change, len(handles))
	for i, h := range handles {
		g.add(h.born)
		changes[i] = change{h.born, 1}
	}
	g.steps, live[g] = p.stepsOf(changes), handles
	part := f.conclude(p, p.measure(&cluster{groups: []*group{g}}))
	if part.Verdict == finding.Leak {
		part.Verdict, part.Advice = whole.Verdict, whole.Advice
	}
	return part
}
