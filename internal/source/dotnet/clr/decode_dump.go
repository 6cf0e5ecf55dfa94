package clr

import (
	"encoding/binary"

	"leaktrace/event"
)

// bulkHeader reads what precedes a list of records of size bytes each.
func (d *Decoder) bulkHeader(size int) (index uint32, count int) {
	index, claimed := d.u32(), d.u32()
	d.skipInstance()
	return index, d.fitting(claimed, size)
}

func (d *Decoder) bulkNodes() {
	index, count := d.bulkHeader(d.pointerSize() + 24)
	nodes := d.nodes.Nodes[:0]
	for range count {
		address, fields, le := d.pointer(), d.rest[:24], binary.LittleEndian
		d.rest = d.rest[24:]
		nodes = append(nodes, Node{Address: address, Size: le.Uint64(fields), Type: TypeID(le.Uint64(fields[8:])), Edges: le.Uint64(fields[16:])})
	}
	d.nodes = Nodes{d.record.Header, index, nodes}
	d.emit(&d.nodes)
}

func (d *Decoder) bulkEdges() {
	index, count := d.bulkHeader(d.pointerSize() + 4)
	targets := d.edges.Targets[:0]
	for range count {
		targets = append(targets, d.pointer())
		d.skip(4) // a field id that is always 0
	}
	d.edges = Edges{d.record.Header, index, targets}
	d.emit(&d.edges)
}

func (d *Decoder) bulkRoots() {
	const pinning, weak = 1, 2
	index, count := d.bulkHeader(2*d.pointerSize() + 5)
	roots := d.roots.Roots[:0]
	for range count {
		object, kind, flags, id := d.pointer(), RootKind(d.u8()), d.u32(), d.pointer()
		roots = append(roots, Root{Object: object, ID: id, Kind: kind, Pinning: flags&pinning != 0, Weak: flags&weak != 0})
	}
	d.roots = Roots{Header: d.record.Header, Index: index, Roots: roots}
	d.emit(&d.roots)
}

func (d *Decoder) bulkCOMRoots() {
	const strong = 1
	count := d.u32()
	d.skipInstance()
	roots := d.roots.Roots[:0]
	for range d.fitting(count, 44) {
		id, object := event.Address(d.u64()), event.Address(d.u64())
		d.skip(8 + 8 + 4 + 4) // type, IUnknown, two reference counts
		roots = append(roots, Root{Object: object, ID: id, Kind: COMRoot, Weak: d.u32()&strong == 0})
	}
	d.roots = Roots{Header: d.record.Header, Unindexed: true, Roots: roots}
	d.emit(&d.roots)
}

func (d *Decoder) bulkDependents() {
	index, count := d.bulkHeader(3 * d.pointerSize())
	dependents := d.dependents.Dependents[:0]
	for range count {
		dependents = append(dependents, Dependent{Key: d.pointer(), Value: d.pointer(), ID: d.pointer()})
	}
	d.dependents = Dependents{d.record.Header, index, dependents}
	d.emit(&d.dependents)
}

func (d *Decoder) bulkStatics() {
	const threadLocal = 1
	count := d.u32()
	d.skip(8) // application domain
	d.skipInstance()
	statics := make([]Static, d.fitting(count, 30))
	for i := range statics {
		d.skip(8) // root id
		object := event.Address(d.u64())
		d.skip(8) // the value's type
		statics[i] = Static{Object: object, ThreadLocal: d.u32()&threadLocal != 0, Field: d.text().String()}
	}
	d.emit(&Statics{d.record.Header, statics})
}
