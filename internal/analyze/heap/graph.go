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

	address, size []int64
	typeOf        []typeIndex
	generation    []int8
	// These stay empty for as long as every value is 0.
	stack                   sparse[table.StackID]
	firstSnapshot, unlisted sparse[int32]
	// placed is true if the trace holds the generations' bounds.
	placed bool

	// Object o refers to targets[firstTarget[o]:firstTarget[o+1]].
	firstTarget []int32
	targets     []object
	roots       []root

	dominators *dominatorTree
	paths      *walk
}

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
func (g *Graph) weight(o object) int64 { return 1 + int64(g.unlisted.at(o)) }

func (g *Graph) count() int32 { return int32(len(g.address)) }

func (g *Graph) references(o object) []object { return g.targets[g.firstTarget[o]:g.firstTarget[o+1]] }

func (g *Graph) typeAt(o object) *managedType { return &g.heap.types.all[g.typeOf[o]] }

// frozen is true for the string literals and type objects that are never collected.
func (g *Graph) frozen(o object) bool { return g.placed && g.generation[o] == table.NoGeneration }

// sparse is a column that takes no memory up to its first value other than 0.
type sparse[T comparable] []T

func (s *sparse[T]) set(o object, value T, capacity int) {
	if value != *new(T) {
		*s = slices.Grow(*s, max(capacity, int(o)+1)-len(*s))[:o+1]
		(*s)[o] = value
	}
}

func (s sparse[T]) at(o object) (value T) {
	if int(o) < len(s) {
		value = s[o]
	}
	return value
}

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
	for o := range g.count() {
		if g.firstSnapshot.at(o) > 1 && g.typeAt(o).name == typeName {
			return true
		}
	}
	return false
}
