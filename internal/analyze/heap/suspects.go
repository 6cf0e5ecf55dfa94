package heap

import (
	"cmp"
	"maps"
	"slices"

	"leaktrace/internal/analyze/judge"
	"leaktrace/internal/finding"
)

const (
	mostSuspects = 4
	// ownerShare is the least share of the heap that an owner retains.
	ownerShare = 20
)

// Suspects lists what would be worth watching in a second snapshot. One alone cannot show that anything grows.
func (g *Graph) Suspects() []finding.Suspect {
	w := g.rootPaths()
	byClass := w.census(nil).byClass
	retained := g.retainedBy(len(w.all), func(o object) int32 { return w.class[o] })
	describe := func(kind string, ids []int32) (suspects []finding.Suspect) {
		for _, id := range ids[:min(len(ids), mostSuspects)] {
			suspects = append(suspects, finding.Suspect{
				Kind: kind, PID: g.heap.PID, Process: g.heap.Name, Type: w.typeOf(id).name, Thing: ShortName(w.typeOf(id).name),
				Count: byClass[id].count, Bytes: retained[id], RootPath: w.summary(id),
			})
		}
		return suspects
	}
	return slices.Concat(describe(finding.Subscribers, w.subscribers()), describe(finding.Owner, w.owners(byClass, retained)), w.unreached())
}

// subscribers finds the classes of which several are on one delegate's list.
func (w *walk) subscribers() (ids []int32) {
	g := w.graph
	type subscription struct {
		list  object
		class int32
	}
	counts, most := map[subscription]int64{}, map[int32]int64{}
	for _, o := range w.order {
		handler := w.holder[o]
		if handler == none || !g.typeAt(handler).delegate || g.typeAt(o).plumbing() {
			continue
		}
		if list := w.holder[handler]; list != none && w.holder[list] != none && g.typeAt(list).array && g.typeAt(w.holder[list]).delegate {
			s := subscription{list, w.class[o]}
			counts[s] += g.weight(o)
			most[s.class] = max(most[s.class], counts[s])
		}
	}
	// The framework subscribes many of its own to one event with nothing amiss.
	maps.DeleteFunc(most, func(id int32, n int64) bool { return n < judge.Few || n < judge.Many && !w.typeOf(id).own })
	return slices.SortedFunc(maps.Keys(most), func(a, b int32) int { return cmp.Or(cmp.Compare(most[b], most[a]), cmp.Compare(a, b)) })
}

// owners finds where much memory gathers: the first class on a path that has many objects, or the last that holds most of it.
func (w *walk) owners(byClass []figures, retained []int64) (ids []int32) {
	large := func(id int32) bool { return !w.isRoot(id) && retained[id]*ownerShare >= w.graph.Snapshot.Bytes }
	passesOn := make([]bool, len(w.all))
	for id := range int32(len(w.all)) {
		if !large(id) || w.internal(id) {
			continue
		}
		if shown := w.shown(id); len(shown) > 1 {
			above := shown[len(shown)-2]
			passesOn[above] = passesOn[above] || byClass[above].count < judge.Some && 2*retained[id] >= retained[above]
		}
		ids = append(ids, id)
	}
	ids = slices.DeleteFunc(ids, func(id int32) bool { return passesOn[id] })
	slices.SortStableFunc(ids, func(a, b int32) int { return cmp.Compare(retained[b], retained[a]) })
	var kept []int32
	for _, id := range ids {
		if !slices.ContainsFunc(w.lineage(id), func(above int32) bool { return slices.Contains(kept, above) }) {
			kept = append(kept, id)
		}
	}
	return kept
}

// unreached finds the large types that a dump holds with no path. They may well be alive: the tools lose references.
func (w *walk) unreached() (suspects []finding.Suspect) {
	g := w.graph
	byType := make([]figures, len(w.types.all))
	for o := range g.count() {
		if f := &byType[g.shape(o).typ]; w.class[o] == none && !g.frozen(o) {
			f.count, f.bytes = f.count+g.weight(o), f.bytes+g.shape(o).size
		}
	}
	for typ, f := range byType {
		// Free is the collector's filler.
		if t := w.types.all[typ]; f.count > 0 && f.bytes*ownerShare >= g.Snapshot.Bytes && t.name != "Free" {
			suspects = append(suspects, finding.Suspect{
				Kind: finding.Unreached, PID: g.heap.PID, Process: g.heap.Name, Type: t.name, Thing: ShortName(t.name), Count: f.count, Bytes: f.bytes, RootPath: []string{},
			})
		}
	}
	slices.SortStableFunc(suspects, func(a, b finding.Suspect) int { return cmp.Compare(b.Bytes, a.Bytes) })
	return suspects[:min(len(suspects), mostSuspects)]
}
