package heap

import (
	"slices"

	"leaktrace/internal/table"
)

// object is a position in a Graph's arrays.
type object = int32

const none = -1

// Graph is one snapshot in memory. It is not safe for concurrent use.
type Graph struct {
	Snapshot Snapshot
	heap     *Heap

	address []int64
	// Object o has shapes[shapeOf[o]]. Millions of objects have only thousands of shapes.
	shapeOf []int32
	shapes  []shape
	// placed is true if the trace holds the generations' bounds.
	placed bool

	// Object o refers to targets[firstTarget[o]:firstTarget[o+1]].
	firstTarget []int32
	targets     []object
	roots       []root

	dominators *dominatorTree
	paths      *walk
}

// shape is all that is known of an object, apart from its address and references.
type shape struct {
	// size is that of all the objects that this one stands for.
	size                                int64
	stack                               table.StackID
	typ                                 typeIndex
	generation, firstSnapshot, unlisted int32
}

func (g *Graph) shape(o object) *shape { return &g.shapes[g.shapeOf[o]] }

// root is a row of heap_roots whose object is in the graph.
type root struct {
	kind, name        string
	handle            table.HandleID
	isHandle, keyless bool
	object, key       object
}

// A dependent handle keeps its value through its key, but a saved dump has lost the keys.
func (r *root) keepsAlive() bool {
	return r.kind != table.RootWeak && (r.kind != table.RootDependent || r.keyless)
}

// weight is how many objects one stands for. Its size is already theirs.
func (g *Graph) weight(o object) int64 { return 1 + int64(g.shape(o).unlisted) }

func (g *Graph) count() int32 { return int32(len(g.address)) }

func (g *Graph) references(o object) []object { return g.targets[g.firstTarget[o]:g.firstTarget[o+1]] }

func (g *Graph) typeAt(o object) *Type { return &g.heap.types.all[g.shape(o).typ] }

// frozen is true for the string literals and type objects that are never collected.
func (g *Graph) frozen(o object) bool { return g.placed && g.shape(o).generation == table.NoGeneration }

// alive marks the objects that would stay if only some references counted. From is none for a root's.
func (g *Graph) alive(counts func(from, to object) bool) []bool {
	alive := make([]bool, g.count())
	var pending []object
	mark := func(from, to object) {
		if !alive[to] && counts(from, to) {
			alive[to], pending = true, append(pending, to)
		}
	}
	for _, r := range g.roots {
		if r.keepsAlive() {
			mark(none, r.object)
		}
	}
	for o := range g.count() {
		if g.frozen(o) {
			mark(none, o)
		}
	}
	for len(pending) > 0 {
		o := pending[len(pending)-1]
		pending = pending[:len(pending)-1]
		for _, target := range g.references(o) {
			mark(o, target)
		}
	}
	return alive
}

// HasNew is true if an object of a type was made since the process's first snapshot.
func (g *Graph) HasNew(typeName string) bool {
	return slices.ContainsFunc(g.shapes, func(s shape) bool {
		return s.firstSnapshot > 1 && g.heap.types.all[s.typ].Name == typeName
	})
}
