package heap

import (
	"cmp"
	"slices"

	"leaktrace/internal/table"
)

// Refs says what some objects hold.
type Refs struct {
	Subject
	// Tree starts with the objects themselves. Its totals are what would be freed with them.
	Tree *Held `json:"tree"`
}

// Held is the objects of one type that are reached in one way. A collection includes its
// own arrays and nodes in Bytes, and a linked list or tree of one type is a single Held.
type Held struct {
	Type    string  `json:"type"`
	Own     bool    `json:"own"`
	Count   int64   `json:"count"`
	Bytes   int64   `json:"bytes"`
	Example Address `json:"example"`
	// Shared counts more objects of this type that are referred to here but are alive
	// for other reasons too. They are in no other figure, and their references are not followed.
	Shared int64 `json:"shared"`
	// TotalObjects and TotalBytes include everything beneath.
	TotalObjects int64 `json:"total_objects"`
	TotalBytes   int64 `json:"total_bytes"`
	// Children come largest first.
	Children []*Held `json:"children,omitempty"`
}

// Refs lays out what a type's objects hold, or the one at a hexadecimal address.
func (g *Graph) Refs(target string) (*Refs, error) {
	s, err := g.selectObjects(target)
	if err != nil {
		return nil, err
	}
	borrowed := g.borrowed(s)
	shared := g.alive(func(from, to object) bool { return !s.has(to) && (from != none || !borrowed[to]) })
	w := newWalk(g, newTree(g.heap.types))
	w.stop = func(o object) bool { return shared[o] }
	for _, o := range s.objects {
		w.reach(o, none, w.ofRoot(Root{}))
	}
	w.spreadFully()

	nodes, inside := w.heldNodes()
	for _, o := range w.order {
		id := w.nodeOf[o]
		node := nodes[id]
		if node.Example == 0 {
			node.Example = Address(g.address[o])
		}
		switch {
		case shared[o] && inside[id]:
		case shared[o]:
			node.Shared++
		default:
			node.Bytes += g.shape(o).size
			node.TotalObjects++
			if !inside[id] {
				node.Count++
			}
		}
	}
	tree := nodes[w.nodeOf[s.objects[0]]]
	tree.total()
	return &Refs{Subject: s.Subject, Tree: tree}, nil
}

// borrowed finds what the selection holds and only a local variable roots besides. A method
// is working on such an object, which is no reason to leave it out of the tree.
func (g *Graph) borrowed(s *selection) map[object]bool {
	beneath, borrowed := g.rootPaths().beneath(s), map[object]bool{}
	for _, r := range g.roots {
		if already, met := borrowed[r.object]; r.keepsAlive() && beneath[r.object] && (already || !met) {
			borrowed[r.object] = r.kind == table.RootStack
		}
	}
	return borrowed
}

// heldNodes gives each node its node in the tree. A node that is inside a collection or a delegate list shares its node.
func (c *Tree) heldNodes() (nodes []*Held, inside []bool) {
	nodes, inside = make([]*Held, len(c.all)), make([]bool, len(c.all))
	type place struct {
		parent *Held
		typ    typeIndex
	}
	placed := map[place]*Held{}
	for n, node := range c.all {
		id := int32(n)
		if c.IsRoot(id) {
			nodes[id] = &Held{}
			continue
		}
		at, t := place{nodes[node.parent], node.typ}, c.TypeOf(id)
		if inside[id] = c.Internal(id); inside[id] {
			nodes[id] = at.parent
			continue
		}
		if placed[at] == nil {
			placed[at] = &Held{Type: t.Name, Own: t.Own}
			at.parent.Children = append(at.parent.Children, placed[at])
		}
		nodes[id] = placed[at]
	}
	return nodes, inside
}

func (h *Held) total() {
	h.TotalBytes = h.Bytes
	for _, child := range h.Children {
		child.total()
		h.TotalObjects += child.TotalObjects
		h.TotalBytes += child.TotalBytes
	}
	slices.SortStableFunc(h.Children, func(a, b *Held) int { return cmp.Compare(b.TotalBytes, a.TotalBytes) })
}
