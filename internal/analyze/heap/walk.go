package heap

import (
	"slices"

	"leaktrace/internal/symbolize/typename"
)

// Node is a position in a Tree.
type Node = int32

// node is the objects that are reached in one way: from the same root, through the same types.
type node struct {
	parent int32
	// A node without a parent stands for a root, and has no type and no objects.
	root Root
	typ  typeIndex
}

// Tree is the root paths of a heap, merged where they run alike. Snapshots that share it can be compared node by node.
type Tree struct {
	types *typeTable
	all   []node
	roots map[Root]int32
	steps map[nodeStep]int32
}

type nodeStep struct {
	from int32
	typ  typeIndex
}

func newTree(types *typeTable) *Tree {
	return &Tree{types: types, roots: map[Root]int32{}, steps: map[nodeStep]int32{}}
}

func (c *Tree) ofRoot(r Root) int32 {
	id, ok := c.roots[r]
	if !ok {
		id = int32(len(c.all))
		c.all, c.roots[r] = append(c.all, node{parent: none, root: r}), id
	}
	return id
}

// Len is the number of nodes. Each comes after its parent.
func (c *Tree) Len() Node { return Node(len(c.all)) }

// Parent is the node whose objects hold a node's.
func (c *Tree) Parent(id Node) Node { return c.all[id].parent }

// RootOf is where the path to a node begins.
func (c *Tree) RootOf(id Node) Root { return c.all[id].root }

// IsRoot is true of a node that stands for a root.
func (c *Tree) IsRoot(id Node) bool { return c.all[id].parent == none }

// TypeOf is the type of a node's objects. Nodes of one type give the same pointer.
func (c *Tree) TypeOf(id Node) *Type { return &c.types.all[c.all[id].typ] }

// step returns the node of an object of a type that is reached from a node.
func (c *Tree) step(s nodeStep) int32 {
	id, ok := c.steps[s]
	if !ok {
		if id = c.repeated(s); id == none {
			id = int32(len(c.all))
			c.all = append(c.all, node{parent: s.from, root: c.all[s.from].root, typ: s.typ})
		}
		c.steps[s] = id
	}
	return id
}

// repeated finds the node that a step leads back to, which folds linked lists, trees and delegate
// lists. Containers recur by chance, as does anything beyond a link, so those are folded only where nothing but helpers lies between.
func (c *Tree) repeated(s nodeStep) int32 {
	byChance, onlyHelpers := c.types.all[s.typ].Container(), true
	found, seen := int32(none), 0
	for id := s.from; !c.IsRoot(id); id = c.all[id].parent {
		t := c.TypeOf(id)
		if c.all[id].typ == s.typ {
			if !byChance || onlyHelpers {
				return id
			}
			found = id
			seen++
		}
		byChance = byChance || t.List != ""
		onlyHelpers = onlyHelpers && t.Helper && t.List == ""
	}
	// Collections can nest without end, as parsed JSON does.
	if seen >= maxNesting {
		return found
	}
	return none
}

// maxNesting is how often one container type may appear on a path.
const maxNesting = 3

// Ancestors lists the nodes from below the root down to id.
func (c *Tree) Ancestors(id Node) []int32 {
	var ids []int32
	for ; !c.IsRoot(id); id = c.all[id].parent {
		ids = append(ids, id)
	}
	slices.Reverse(ids)
	return ids
}

// walk gives each object that it reaches one short path, and the node of that path.
type walk struct {
	*Tree
	graph *Graph
	// node is none for an object that was not reached, and holder none for one that a root holds.
	nodeOf []Node
	holder []object
	// order lists the reached objects, each after its holder. The references of order[:done] have been followed.
	order []object
	done  int
	// stores counts the arrays of static fields, which come first in order.
	stores int
	// stop, if set, marks objects whose references are not followed.
	stop func(object) bool
	// listed and borrowed pair each link that has been met with its list, or with the other object, that refers to it.
	listed, borrowed [][2]object
	// The same step is usually taken many times in a row.
	lastStep nodeStep
	lastNode int32
}

func newWalk(g *Graph, c *Tree) *walk {
	unset := func() []int32 { return slices.Repeat([]int32{none}, int(g.count())) }
	return &walk{Tree: c, graph: g, nodeOf: unset(), holder: unset(), order: make([]object, 0, g.count()), lastStep: nodeStep{from: none}}
}

// reach claims an object, and at once the whole list or tree of its type that it leads into.
// Otherwise a list with a head and a tail would be split between them, differently in each snapshot.
func (w *walk) reach(o, holder object, from int32) {
	if w.nodeOf[o] != none {
		return
	}
	g := w.graph
	if s := (nodeStep{from, g.shape(o).typ}); s != w.lastStep {
		w.lastStep, w.lastNode = s, w.step(s)
	}
	next := len(w.order)
	w.claim(o, holder)
	for linkable := !g.typeAt(o).Array; linkable && next < len(w.order); next++ {
		for _, link := range w.onward(w.order[next]) {
			if g.shape(link).typ == g.shape(o).typ && w.nodeOf[link] == none {
				w.claim(link, w.order[next])
			}
		}
	}
}

func (w *walk) claim(o, holder object) {
	w.nodeOf[o], w.holder[o], w.order = w.lastNode, holder, append(w.order, o)
}

func (w *walk) onward(o object) []object {
	if w.stop != nil && w.stop(o) {
		return nil
	}
	return w.graph.references(o)
}

// spread follows references, breadth first, from everything reached so far. It takes links, such as timers, only from
// their lists: each refers to the next, so whoever holds one would otherwise seem to hold them all.
func (w *walk) spread() {
	for w.spreadShortOfLinks(); len(w.listed) > 0; w.spreadShortOfLinks() {
		w.reachLinks(w.listed)
		w.listed = nil
	}
}

// spreadFully also takes the links whose lists cannot be reached in another way.
func (w *walk) spreadFully() {
	for w.spread(); len(w.borrowed) > 0; w.spread() {
		w.reachLinks(w.borrowed)
		w.borrowed = nil
	}
}

func (w *walk) reachLinks(links [][2]object) {
	for _, link := range links {
		w.reach(link[0], link[1], w.nodeOf[link[1]])
	}
}

func (w *walk) spreadShortOfLinks() {
	g := w.graph
	for ; w.done < len(w.order); w.done++ {
		o := w.order[w.done]
		for _, target := range w.onward(o) {
			switch {
			case w.nodeOf[target] != none:
			case g.typeAt(target).List == "":
				w.reach(target, o, w.nodeOf[o])
			case g.typeAt(target).List == typename.Definition(g.typeAt(o).Name):
				w.listed = append(w.listed, [2]object{target, o})
			default:
				w.borrowed = append(w.borrowed, [2]object{target, o})
			}
		}
	}
}
