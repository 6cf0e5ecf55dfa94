package heap

import "leaktrace/internal/table"

// Target is the object that a GC handle held when the snapshot was taken.
type Target struct {
	Type string
	// Path runs from the handle to Type. It is nil for a weak handle, which holds nothing.
	Path []string
}

// Targets returns the targets of the GC handles that the trace saw made.
func (g *Graph) Targets() map[table.HandleID]*Target {
	type key struct {
		kind string
		typ  typeIndex
	}
	targets, alike := map[table.HandleID]*Target{}, map[key]*Target{}
	for _, r := range g.roots {
		if r.handle == 0 {
			continue
		}
		k, t := key{r.kind, g.shape(r.object).typ}, g.typeAt(r.object)
		if alike[k] == nil {
			alike[k] = &Target{Type: t.Name}
			if r.keepsAlive() {
				alike[k].Path = []string{Root{Kind: r.kind}.String(), ShortName(t.Name)}
			}
		}
		targets[r.handle] = alike[k]
	}
	return targets
}

// RetainedByHandles returns, for each set of GC handles, the bytes that freeing them all would release.
func (g *Graph) RetainedByHandles(sets [][]table.HandleID) []int64 {
	setOf := map[table.HandleID]int32{}
	for n, set := range sets {
		for _, id := range set {
			setOf[id] = int32(n)
		}
	}
	t := g.newDominatorTree(int32(len(sets)), func(r *root) int32 {
		if n, ok := setOf[r.handle]; ok && r.handle != 0 {
			return n
		}
		return none
	})
	// Grouping the roots changes no object's dominator among the objects, so this tree serves other questions too.
	g.dominators = t
	retained := make([]int64, len(sets))
	for place, node := range t.nodes {
		if n := int(node - g.count()); n >= 0 && n < len(sets) {
			retained[n] = t.retained[place]
		}
	}
	return retained
}
