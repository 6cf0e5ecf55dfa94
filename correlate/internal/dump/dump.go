// Package dump puts the pieces of one heap dump together, and notices those that are missing.
package dump

import (
	"cmp"
	"slices"
	"sort"

	"leaktrace/correlate/internal/objects"
	"leaktrace/event"
	"leaktrace/internal/source/dotnet/clr"
	"leaktrace/internal/table"
)

// Dump is the pieces received so far. The zero value is empty.
type Dump struct {
	Census         objects.Census
	Objects, Bytes int64

	// shapes parallels Census. It and targets are kept in pieces, so that growth copies nothing.
	shapes  [][]shape
	targets [][]event.Address
	types   []clr.TypeID
	indexOf map[clr.TypeID]uint32
	// claimed sums the objects' reference counts, and listed counts the references that came.
	claimed, listed uint64
	// aligned counts the objects before the first gap among them. Edges name no source, so past a gap they belong to nobody.
	aligned int64

	// unlisted is empty, or says for each object how many more it stands for.
	unlisted map[event.Address]int32

	roots      []clr.Root
	statics    []clr.Static
	dependents []clr.Dependent

	nodeEvents, edgeEvents, rootEvents, dependentEvents sequence
}

type shape struct {
	size       int64
	edges, typ uint32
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
			d.targets = append(d.targets, slices.Clone(e.Targets))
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
		d.indexOf, d.unlisted = map[clr.TypeID]uint32{}, map[event.Address]int32{}
	}
	shapes := make([]shape, len(nodes))
	for i, n := range nodes {
		typ, ok := d.indexOf[n.Type]
		if !ok {
			typ = uint32(len(d.types))
			d.types, d.indexOf[n.Type] = append(d.types, n.Type), typ
		}
		shapes[i] = shape{int64(n.Size), uint32(n.Edges), typ}
		d.Census.Add(objects.Object{Address: n.Address})
		d.Bytes += int64(n.Size) * int64(1+n.Unlisted)
		if n.Unlisted > 0 {
			d.unlisted[n.Address], d.Objects = int32(n.Unlisted), d.Objects+int64(n.Unlisted)
		}
		d.claimed += n.Edges
	}
	d.shapes = append(d.shapes, shapes)
	d.Objects += int64(len(nodes))
}

// Whole is true if the pieces fit together. Every heap has objects and roots.
func (d *Dump) Whole() bool {
	broken := d.nodeEvents.broken || d.edgeEvents.broken || d.rootEvents.broken || d.dependentEvents.broken
	return !broken && d.claimed == d.listed && d.Objects > 0 && d.rootEvents.next > 0
}

func (d *Dump) each(visit func(*objects.Object, *shape)) {
	pieces, piece := d.shapes, []shape(nil)
	for o := range d.Census.All {
		for len(piece) == 0 {
			piece, pieces = pieces[0], pieces[1:]
		}
		visit(o, &piece[0])
		piece = piece[1:]
	}
}

// EachObject fills in each object's address, type, size and generation, and passes on the same row every time.
func (d *Dump) EachObject(generations []clr.GenerationRange, visit func(*objects.Object, *table.HeapObject)) {
	ranges := slices.DeleteFunc(slices.Clone(generations), func(r clr.GenerationRange) bool { return r.Used == 0 })
	slices.SortFunc(ranges, func(a, b clr.GenerationRange) int { return cmp.Compare(a.Start, b.Start) })
	var row table.HeapObject
	at := none
	within := func(address event.Address) bool {
		return at != none && uint64(address-ranges[at].Start) < ranges[at].Used
	}
	d.each(func(o *objects.Object, s *shape) {
		if !within(o.Address) {
			at = sort.Search(len(ranges), func(i int) bool { return ranges[i].Start > o.Address }) - 1
		}
		row.Address, row.TypeID, row.Size, row.Generation = int64(o.Address), int64(d.types[s.typ]), s.size, table.NoGeneration
		row.Unlisted = d.unlisted[o.Address]
		if within(o.Address) {
			row.Generation = int32(ranges[at].Generation)
		}
		visit(o, &row)
	})
}

const none = -1

// EachReference lists the references whose source is certain.
func (d *Dump) EachReference(visit func(from, to event.Address)) {
	pieces, piece, left := d.targets, []event.Address(nil), d.aligned
	d.each(func(o *objects.Object, s *shape) {
		left--
		for edges := s.edges; left >= 0 && edges > 0 && len(piece)+len(pieces) > 0; {
			if len(piece) == 0 {
				piece, pieces = pieces[0], pieces[1:]
				continue
			}
			visit(o.Address, piece[0])
			piece, edges = piece[1:], edges-1
		}
	})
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
