package heap

// dominatorTree lists the reachable nodes so that each is followed by all those that it dominates.
// Nodes past the graph's objects stand for groups of roots, and the last for all roots together.
type dominatorTree struct {
	nodes []int32
	// span counts a node and all that it dominates; retained sums their bytes.
	span     []int32
	retained []int64
}

// newDominatorTree makes group(root), unless it is none, a node of its own through which that root holds its object.
func (g *Graph) newDominatorTree(groups int32, group func(*root) int32) *dominatorTree {
	reclaim(g.Snapshot)
	objects := g.count()
	held := make([][]int32, groups+1)
	for i := range g.roots {
		r := &g.roots[i]
		if !r.keepsAlive() {
			continue
		}
		holder := group(r)
		if holder == none {
			holder = groups
		}
		held[holder] = append(held[holder], r.object)
	}
	for n := range groups {
		held[groups] = append(held[groups], objects+n)
	}
	for o := range objects {
		if g.frozen(o) {
			held[groups] = append(held[groups], o)
		}
	}
	return g.layOut(dominate(objects+groups+1, objects+groups, func(node int32) []int32 {
		if node < objects {
			return g.references(node)
		}
		return held[node-objects]
	}))
}

func (g *Graph) layOut(order, dominator []int32, spare [3][]int32) *dominatorTree {
	n := len(order)
	t := &dominatorTree{nodes: spare[0], span: spare[1], retained: make([]int64, n+1)}
	// cell holds a node's span until the node is placed, and from then on the next free place beneath it.
	cell := spare[2]
	clear(cell)
	for v := n - 1; v > 0; v-- {
		cell[v]++
		cell[dominator[v]] += cell[v]
	}
	t.nodes[0], t.span[0], cell[0] = order[0], int32(n), 1
	for v := 1; v < n; v++ {
		place := cell[dominator[v]]
		t.nodes[place], t.span[place] = order[v], cell[v]
		cell[dominator[v]] += cell[v]
		cell[v] = place + 1
	}
	// Running sums first, then the difference across each span.
	for place, node := range t.nodes {
		t.retained[place+1] = t.retained[place]
		if node < g.count() {
			t.retained[place+1] += g.shape(node).size
		}
	}
	for place, span := range t.span {
		t.retained[place] = t.retained[place+int(span)] - t.retained[place]
	}
	return t
}

// retainedBy sums, for each group of objects, the bytes that its members dominate, counting none twice.
func (g *Graph) retainedBy(groups int, group func(object) int32) []int64 {
	if g.dominators == nil {
		g.dominators = g.newDominatorTree(0, func(*root) int32 { return none })
	}
	t := g.dominators
	sums, countedTo := make([]int64, groups), make([]int, groups)
	for place := 1; place < len(t.nodes); place++ {
		if t.nodes[place] >= g.count() {
			continue
		}
		if n := group(t.nodes[place]); n != none && place >= countedTo[n] {
			sums[n] += t.retained[place]
			countedTo[n] = place + int(t.span[place])
		}
	}
	return sums
}
