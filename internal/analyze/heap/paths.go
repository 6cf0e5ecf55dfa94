package heap

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"leaktrace/internal/symbolize/program"
	"leaktrace/internal/symbolize/typename"
	"leaktrace/internal/table"
)

// Root is where a path begins.
type Root struct {
	// Kind is a value of heap_roots.kind, or Unrooted.
	Kind string `json:"kind"`
	// Name is a static field's name, if the runtime gave it.
	Name string `json:"name,omitempty"`
	// DeclaringType is that of the field, if the assemblies say.
	DeclaringType string `json:"declaring_type,omitempty"`
}

// Unrooted is the Kind for objects that no root reaches: frozen ones, or any in a snapshot that lacks pieces.
const Unrooted = "none"

var rootLabels = map[string]string{
	table.RootStatic: "unnamed static", table.RootThreadStatic: "thread static", table.RootStack: "local variable",
	table.RootFinalizer: "finalizer queue", table.RootStrong: "strong GC handle", table.RootPinned: "pinned GC handle",
	table.RootCOM: "COM reference", table.RootDependent: "conditional weak table", Unrooted: "no root",
}

func (r Root) String() string {
	if r.Name == "" {
		return cmp.Or(rootLabels[r.Kind], "runtime root")
	}
	name := program.FieldName(r.Name)
	if r.DeclaringType != "" {
		name = ShortName(r.DeclaringType) + "." + name
	}
	return strings.ReplaceAll(r.Kind, "_", " ") + " " + name
}

// rootOrder ranks roots by how much they explain. Whatever one rank reaches, the next leaves alone.
var rootOrder = []string{
	table.RootStatic, table.RootThreadStatic, table.RootStrong, table.RootPinned,
	table.RootCOM, table.RootOther, table.RootStack, table.RootFinalizer, table.RootDependent,
}

// rootPaths returns the walk that says why each object is alive.
func (g *Graph) rootPaths() *walk {
	if g.paths == nil {
		g.paths = g.walkFromRoots(newTree(g.heap.types))
	}
	return g.paths
}

func (g *Graph) walkFromRoots(c *Tree) *walk {
	w := newWalk(g, c)
	roots, stores := g.withUnnamedStatics()
	// A store is claimed first and leads nowhere, so that its contents appear as statics and not as its elements.
	for _, store := range stores {
		w.reach(store.object, none, c.ofRoot(Root{Kind: store.kind}))
	}
	w.stores, w.done = len(w.order), len(w.order)
	// What the program's own fields hold, they explain best. Links wait for their lists, which may be the framework's.
	for _, r := range roots {
		if r.kind == table.RootStatic && g.looksOwn(&r) {
			w.reach(r.object, none, c.ofRoot(Root{Kind: r.kind, Name: r.name}))
		}
	}
	w.spreadShortOfLinks()
	for _, kind := range rootOrder {
		for _, r := range roots {
			if r.kind == kind && r.keepsAlive() {
				w.reach(r.object, none, c.ofRoot(Root{Kind: r.kind, Name: r.name}))
			}
		}
		w.spread()
		// The roots after this keep only what is dead.
		if slices.Index(rootOrder, kind) >= slices.Index(rootOrder, table.RootStack) {
			w.spreadFully()
		}
	}
	return w
}

// frameworkField is how the framework and the compiler name statics.
var frameworkField = regexp.MustCompile(`^(s_|t_|<>|<\d|$)`)

// looksOwn guesses whose a static field is, since the runtime does not say which type declares it.
func (g *Graph) looksOwn(r *root) bool {
	t := g.typeAt(r.object)
	return r.name != "" && t.Own && !t.Generated || !frameworkField.MatchString(r.name)
}

// withUnnamedStatics returns the roots in an order that is the same in every snapshot, with the statics
// that the runtime does not name, such as those of generic classes, and the stores that hold those.
func (g *Graph) withUnnamedStatics() (roots, stores []root) {
	roots = slices.Clone(g.roots)
	slices.SortStableFunc(roots, func(a, b root) int {
		return cmp.Or(cmp.Compare(a.name, b.name), cmp.Compare(g.typeAt(a.object).Name, g.typeAt(b.object).Name))
	})
	for _, r := range g.roots {
		if !g.storesStatics(&r) {
			continue
		}
		stores = append(stores, r)
		for _, o := range g.references(r.object) {
			roots = append(roots, root{kind: table.RootStatic, object: o})
		}
	}
	return roots, stores
}

// storesStatics is true for the runtime's handle to an array of static fields. .NET Framework
// pins such arrays among the large objects, and later runtimes make them on the pinned heap.
func (g *Graph) storesStatics(r *root) bool {
	generation := g.shape(r.object).generation
	// A saved dump has no generations.
	large := generation == table.LargeObjects || !g.placed
	return g.typeAt(r.object).Name == "System.Object[]" &&
		(r.kind == table.RootPinned && large || r.isHandle && r.keepsAlive() && generation == table.PinnedHeap)
}

// Internal is true for a node that is part of the collection or delegate above it.
// An array beneath another array or a node is one of the collection's items.
func (c *Tree) Internal(id Node) bool {
	t, parent := c.TypeOf(id), c.all[id].parent
	if !t.Helper || c.IsRoot(parent) {
		return false
	}
	above := c.TypeOf(parent)
	switch {
	case above.Collection:
		return true
	case above.Delegate:
		return t.Name == "System.Object[]"
	case t.Array:
		return c.Internal(parent) && storage.MatchString(typename.Definition(above.Name))
	}
	return c.Internal(parent) && nodeName.MatchString(typename.Definition(t.Name))
}

var (
	// storage matches the parts in which collections keep their arrays, and nodeName those that hold an item each.
	storage  = regexp.MustCompile("(Tables|Segment|Container)(`[0-9])?$")
	nodeName = regexp.MustCompile("(Node|Segment|Bucket|Entry)(`[0-9])?$")
)

// Collection returns the collection that a node is part of, or else the node itself.
func (c *Tree) Collection(id Node) int32 {
	for c.Internal(id) {
		id = c.all[id].parent
	}
	return id
}

// shown lists the nodes that a reader needs on the way to id, which is the last of them.
func (c *Tree) shown(id Node) []int32 {
	return slices.DeleteFunc(c.Ancestors(id), func(step int32) bool { return step != id && c.Internal(step) })
}

// Text spells the path to a node, from its root.
func (c *Tree) Text(id Node) []string {
	path := []string{c.all[id].root.String()}
	for _, step := range c.shown(id) {
		path = append(path, ShortName(c.TypeOf(step).Name))
	}
	return path
}
