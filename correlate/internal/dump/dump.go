// Package dump puts the pieces of one heap dump together, and notices those that are missing.
package dump

import (
	"cmp"
	"iter"
	"slices"
	"sort"

	"leaktrace/event"
	"leaktrace/internal/source/dotnet/clr"
	"leaktrace/internal/table"
)

// Dump is the pieces received so far. The zero value is empty.
type Dump struct {
	Objects, Bytes int64

	// nodes holds five numbers for each object, and targets one for each reference.
	nodes, targets       tape
	lastNode, lastTarget event.Address
	types                []clr.TypeID
	indexOf              map[clr.TypeID]uint32
	// claimed sums the objects' reference counts, and listed counts the references that came.
	claimed, listed uint64
	// aligned counts the objects before the first gap among them. Edges name no source, so past a gap they belong to nobody.
	aligned int64

	roots      []clr.Root
	statics    []clr.Static
	dependents []clr.Dependent

	nodeEvents, edgeEvents, rootEvents, dependentEvents sequence
}

// sequence checks the numbering of one kind of event.
type sequence struct {
	next   uint32
	broken bool
}

func (s *sequence) unbroken(index uint32) bool {
	s.broken, s.next = s.broken || index != s.next, index+1
	return !s.broken
}

// Add takes one of the dump's events.
func (d *Dump) Add(e event.Event) {
	switch e := e.(type) {
	case *clr.Nodes:
		d.addNodes(e.Nodes)
		if d.nodeEvents.unbroken(e.Index) {
			d.aligned = d.Objects
		}
	case *clr.Edges:
		if d.edgeEvents.unbroken(e.Index) {
			for _, target := range e.Targets {
				d.targets.write(int64(target - d.lastTarget))
				d.lastTarget = target
			}
			d.listed += uint64(len(e.Targets))
		}
	case *clr.Roots:
		if !e.Unindexed {
			d.rootEvents.unbroken(e.Index)
		}
		d.roots = append(d.roots, e.Roots...)
	case *clr.Statics:
		d.statics = append(d.statics, e.Statics...)
	case *clr.Dependents:
		d.dependentEvents.unbroken(e.Index)
		d.dependents = append(d.dependents, e.Dependents...)
	}
}

func (d *Dump) addNodes(nodes []clr.Node) {
	if d.indexOf == nil {
		d.indexOf = map[clr.TypeID]uint32{}
	}
	for _, n := range nodes {
		typ, ok := d.indexOf[n.Type]
		if !ok {
			typ = uint32(len(d.types))
			d.types, d.indexOf[n.Type] = append(d.types, n.Type), typ
		}
		d.nodes.write(int64(n.Address-d.lastNode), int64(n.Size), int64(n.Edges), int64(typ), int64(n.Unlisted))
		d.lastNode = n.Address
		d.Objects += 1 + int64(n.Unlisted)
		d.Bytes += int64(n.Size) * (1 + int64(n.Unlisted))
		d.claimed += n.Edges
	}
}

// Whole is true if the pieces fit together. Every heap has objects and roots.
func (d *Dump) Whole() bool {
	broken := d.nodeEvents.broken || d.edgeEvents.broken || d.rootEvents.broken || d.dependentEvents.broken
	return !broken && d.claimed == d.listed && d.Objects > 0 && d.rootEvents.next > 0
}

// Nodes yields the objects in the order in which they came.
func (d *Dump) Nodes(yield func(*clr.Node) bool) {
	var n clr.Node
	for r := d.nodes.reader(); r.more(); {
		n.Address += event.Address(r.read())
		n.Size = uint64(r.read())
		n.Edges = uint64(r.read())
		n.Type = d.types[r.read()]
		n.Unlisted = uint32(r.read())
		if !yield(&n) {
			return
		}
	}
}

// Rows fills in each object's address, type, size and generation, and yields the same row every time.
func (d *Dump) Rows(generations []clr.GenerationRange) iter.Seq[*table.HeapObject] {
	ranges := slices.DeleteFunc(slices.Clone(generations), func(r clr.GenerationRange) bool { return r.Used == 0 })
	slices.SortFunc(ranges, func(a, b clr.GenerationRange) int { return cmp.Compare(a.Start, b.Start) })
	at := none
	within := func(address event.Address) bool {
		return at != none && uint64(address-ranges[at].Start) < ranges[at].Used
	}
	return func(yield func(*table.HeapObject) bool) {
		var row table.HeapObject
		for n := range d.Nodes {
			if !within(n.Address) {
				at = sort.Search(len(ranges), func(i int) bool { return ranges[i].Start > n.Address }) - 1
			}
			row = table.HeapObject{Address: int64(n.Address), TypeID: int64(n.Type), Size: int64(n.Size), Generation: table.NoGeneration, Unlisted: int32(n.Unlisted)}
			if within(n.Address) {
				row.Generation = int32(ranges[at].Generation)
			}
			if !yield(&row) {
				return
			}
		}
	}
}

const none = -1

// EachReference lists the references whose source is certain.
func (d *Dump) EachReference(visit func(from, to event.Address)) {
	targets, left := d.targets.reader(), d.aligned
	var to event.Address
	for n := range d.Nodes {
		if left--; left < 0 {
			break
		}
		for edges := n.Edges; edges > 0 && targets.more(); edges-- {
			to += event.Address(targets.read())
			visit(n.Address, to)
		}
	}
	for _, entry := range d.dependents {
		if entry.Key != 0 && entry.Value != 0 {
			visit(entry.Key, entry.Value)
		}
	}
}

// EachRoot lists the roots that refer to an object.
func (d *Dump) EachRoot(visit func(table.HeapRoot)) {
	each := func(row table.HeapRoot) {
		if row.Address != 0 {
			visit(row)
		}
	}
	for _, s := range d.statics {
		row := table.HeapRoot{Address: int64(s.Object), Kind: table.RootStatic, Name: s.Field}
		if s.ThreadLocal {
			row.Kind = table.RootThreadStatic
		}
		each(row)
	}
	for _, r := range d.roots {
		row := table.HeapRoot{Address: int64(r.Object), Kind: rootKind(r)}
		if r.Kind == clr.HandleRoot {
			row.Handle = int64(r.ID)
		}
		each(row)
	}
	for _, entry := range d.dependents {
		each(table.HeapRoot{Address: int64(entry.Value), Kind: table.RootDependent, Handle: int64(entry.ID), Key: int64(entry.Key)})
	}
}

func rootKind(r clr.Root) string {
	switch {
	case r.Weak:
		return table.RootWeak
	case r.Kind == clr.HandleRoot && r.Pinning:
		return table.RootPinned
	case r.Kind == clr.HandleRoot:
		return table.RootStrong
	case r.Kind == clr.StackRoot:
		return table.RootStack
	case r.Kind == clr.FinalizerRoot:
		return table.RootFinalizer
	case r.Kind == clr.COMRoot:
		return table.RootCOM
	}
	return table.RootOther
}
