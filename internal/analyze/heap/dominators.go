package heap

// dominate finds the immediate dominators of the nodes that start reaches, by the
// semi-NCA algorithm and without recursion. It lists those nodes depth first, start
// at position 0; dominator[i] is the position of node order[i]'s dominator, and less than i.
// It hands on its three work arrays, as long as order, since at this size each is worth using again.
func dominate(nodes, start int32, successors func(int32) []int32) (order, dominator []int32, spare [3][]int32) {
	tried := make([]int32, nodes)
	order, parent, position := depthFirst(start, successors, tried)
	reached := int32(len(order))
	// A node's parent is where its semidominator starts, so only the other edges matter.
	first, predecessors := groupPairs(reached, func(pair func(key, value int32)) {
		for from, node := range order {
			for _, next := range successors(node) {
				if to := position[next]; parent[to] != int32(from) {
					pair(to, int32(from))
				}
			}
		}
	})
	semi := position[:reached]
	forest := semiForest{ancestor: append([]int32(nil), parent...), least: tried[:reached]}
	for v := reached - 1; v > 0; v-- {
		semi[v] = parent[v]
		for _, p := range predecessors[first[v]:first[v+1]] {
			if p > v {
				p = forest.leastAbove(p, v)
			}
			semi[v] = min(semi[v], p)
		}
		forest.least[v] = semi[v]
	}
	return order, nearestAncestors(parent, semi, forest.ancestor), [3][]int32{semi, forest.ancestor, forest.least}
}

// nearestAncestors turns parent into the dominators: each is the nearest one above the parent that
// does not come after the semidominator. Skew-binary jumps keep a long chain from making that search quadratic.
func nearestAncestors(parent, semi, jump []int32) []int32 {
	dominator, depth := parent, semi
	jump[0], depth[0] = 0, 0
	for v := 1; v < len(parent); v++ {
		d := parent[v]
		for d > semi[v] {
			if jump[d] > semi[v] {
				d = jump[d]
			} else {
				d = dominator[d]
			}
		}
		dominator[v], depth[v], jump[v] = d, depth[d]+1, d
		if j := jump[d]; depth[d]-depth[j] == depth[j]-depth[jump[j]] {
			jump[v] = jump[j]
		}
	}
	return dominator
}

// depthFirst numbers the nodes in preorder. Position is indexed by node; the others by position.
// Tried starts as a 0 for each node, and counts the successors that have been looked at.
func depthFirst(start int32, successors func(int32) []int32, tried []int32) (order, parent, position []int32) {
	nodes := len(tried)
	order, parent, position = append(make([]int32, 0, nodes), start), make([]int32, 1, nodes), make([]int32, nodes)
	for v := int32(0); ; {
		if next := successors(order[v]); int(tried[v]) < len(next) {
			node := next[tried[v]]
			tried[v]++
			if position[node] == 0 && node != start {
				position[node] = int32(len(order))
				order, parent = append(order, node), append(parent, v)
				v = position[node]
			}
		} else if v == 0 {
			return order, parent, position
		} else {
			v = parent[v]
		}
	}
}

// semiForest is the part of the depth-first tree whose semidominators are known.
type semiForest struct{ ancestor, least []int32 }

// leastAbove returns the least semidominator among v and its ancestors after limit. It compresses
// the path by reversing its links on the way up, so a path of any length needs no stack.
func (f semiForest) leastAbove(v, limit int32) int32 {
	below := int32(none)
	for f.ancestor[v] > limit {
		above := f.ancestor[v]
		f.ancestor[v], below, v = below, v, above
	}
	for below != none {
		next := f.ancestor[below]
		f.ancestor[below], f.least[below] = f.ancestor[v], min(f.least[below], f.least[v])
		v, below = below, next
	}
	return f.least[v]
}
