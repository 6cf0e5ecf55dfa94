package heap

import (
	"cmp"
	"maps"
	"slices"

	"leaktrace/internal/finding"
)

const (
	mostSuspects = 4
	// ownerShare is the least share of the heap that an owner retains.
	ownerShare = 20
	// An event is worth a look from so many subscribers of one type.
	leastSubscribers, leastFrameworkSubscribers = 4, 50
	// manyObjects is how many it takes for a node to be where memory gathers, and not a step on the way there.
	manyObjects = 8
)

// Suspects lists what would be worth watching in a second snapshot. One alone cannot show that anything grows.
func (g *Graph) Suspects() []finding.Suspect {
	w := g.rootPaths()
	byNode := w.histogram(nil).byNode
	retained := g.retainedBy(len(w.all), func(o object) int32 { return w.nodeOf[o] })
	describe := func(kind string, ids []int32) (suspects []finding.Suspect) {
		slices.SortStableFunc(ids, func(a, b int32) int {
			return cmp.Or(ownFirst(w.TypeOf(a).Own, w.TypeOf(b).Own), cmp.Compare(retained[b], retained[a]))
		})
		for _, id := range ids[:min(len(ids), mostSuspects)] {
			suspects = append(suspects, finding.Suspect{
				Kind: kind, PID: g.heap.PID, Process: g.heap.Name, Type: w.TypeOf(id).Name, Thing: ShortName(w.TypeOf(id).Name),
				Own: w.TypeOf(id).Own, Count: byNode[id].Count, Bytes: retained[id], RootPath: w.Summary(id, id),
			})
		}
		return suspects
	}
	all := slices.Concat(describe(finding.Subscribers, w.subscribers()), describe(finding.Owner, w.owners(byNode, retained)), w.unreached())
	slices.SortStableFunc(all, func(a, b finding.Suspect) int { return ownFirst(a.Own, b.Own) })
	return all
}

// ownFirst orders what is the program's own before the framework's.
func ownFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	}
	return 1
}

// subscribers finds the nodes of which several are on one delegate's list.
func (w *walk) subscribers() (ids []int32) {
	g := w.graph
	type subscription struct {
		list object
		node int32
	}
	counts, most := map[subscription]int64{}, map[int32]int64{}
	for _, o := range w.order {
		handler := w.holder[o]
		if handler == none || !g.typeAt(handler).Delegate || g.typeAt(o).Container() {
			continue
		}
		if list := w.holder[handler]; list != none && w.holder[list] != none && g.typeAt(list).Array && g.typeAt(w.holder[list]).Delegate {
			s := subscription{list, w.nodeOf[o]}
			counts[s] += g.weight(o)
			most[s.node] = max(most[s.node], counts[s])
		}
	}
	// The framework subscribes many of its own to one event with nothing amiss.
	maps.DeleteFunc(most, func(id Node, n int64) bool {
		return n < leastSubscribers || n < leastFrameworkSubscribers && !w.TypeOf(id).Own
	})
	return slices.Sorted(maps.Keys(most))
}

// owners finds where much memory gathers: the first node on a path that has many objects, or the last that holds most of it.
func (w *walk) owners(byNode []Bucket, retained []int64) (ids []int32) {
	large := func(id Node) bool { return !w.IsRoot(id) && retained[id]*ownerShare >= w.graph.Snapshot.Bytes }
	passesOn := make([]bool, len(w.all))
	for id := range int32(len(w.all)) {
		if !large(id) || w.Internal(id) {
			continue
		}
		if shown := w.shown(id); len(shown) > 1 {
			above := shown[len(shown)-2]
			passesOn[above] = passesOn[above] || byNode[above].Count < manyObjects && 2*retained[id] >= retained[above]
		}
		ids = append(ids, id)
	}
	ids = slices.DeleteFunc(ids, func(id Node) bool { return passesOn[id] })
	slices.SortStableFunc(ids, func(a, b int32) int { return cmp.Compare(retained[b], retained[a]) })
	var kept []int32
	for _, id := range ids {
		if !slices.ContainsFunc(w.Ancestors(id), func(above int32) bool { return slices.Contains(kept, above) }) {
			kept = append(kept, id)
		}
	}
	return kept
}

// unreached finds the large types that a dump holds with no path. They may well be alive: the tools lose references.
func (w *walk) unreached() (suspects []finding.Suspect) {
	g := w.graph
	byType := make([]Bucket, len(w.types.all))
	for o := range g.count() {
		if f := &byType[g.shape(o).typ]; w.nodeOf[o] == none && !g.frozen(o) {
			f.Count, f.Bytes = f.Count+g.weight(o), f.Bytes+g.shape(o).size
		}
	}
	for typ, f := range byType {
		// Free is the collector's filler.
		if t := w.types.all[typ]; f.Count > 0 && f.Bytes*ownerShare >= g.Snapshot.Bytes && t.Name != "Free" {
			suspects = append(suspects, finding.Suspect{
				Kind: finding.Unreached, PID: g.heap.PID, Process: g.heap.Name, Type: t.Name, Thing: ShortName(t.Name),
				Own: t.Own, Count: f.Count, Bytes: f.Bytes, RootPath: []string{},
			})
		}
	}
	slices.SortStableFunc(suspects, func(a, b finding.Suspect) int { return cmp.Or(ownFirst(a.Own, b.Own), cmp.Compare(b.Bytes, a.Bytes)) })
	return suspects[:min(len(suspects), mostSuspects)]
}
