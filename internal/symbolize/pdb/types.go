package pdb

import (
	"sort"

	"leaktrace/internal/symbolize/paged"
)

// Kinds of type and id record.
const (
	leafClass      = 0x1504
	leafStruct     = 0x1505
	leafUnion      = 0x1506
	leafInterface  = 0x1519
	leafFunctionID = 0x1601
	leafMethodID   = 0x1602
	leafStringID   = 0x1605
	leafClass2     = 0x1608
	leafStruct2    = 0x1609
)

// unnamedInlinee stands for a function whose id the PDB does not define.
const unnamedInlinee = "(inlined function)"

// recordTable is the type stream or the id stream: records that are numbered in order.
type recordTable struct {
	first, limit uint32
	records      paged.Reader
	// milestones pairs the number of a record, every 8 KiB or so, with its offset.
	milestones paged.Reader
}

func (f *File) recordTable(stream uint16) recordTable {
	r := f.stream(stream)
	if !r.More() {
		return recordTable{}
	}
	header := r.At(4)
	headerSize, first, limit, size := header.Size(), header.U32(), header.U32(), header.Size()
	t := recordTable{first: first, limit: limit, records: r.At(headerSize).Take(size)}
	if hashes := f.stream(header.U16()); hashes.More() {
		header.Skip(18) // a second hash stream, and where the hash values are
		t.milestones = hashes.At(header.Size()).Take(header.Size())
	}
	return t
}

// record returns a record, or kind 0 if there is none of that number.
func (t recordTable) record(number uint32) (kind uint16, body paged.Reader) {
	if number < t.first || number >= t.limit {
		return 0, body
	}
	at, r := t.first, t.records
	after := sort.Search(int(t.milestones.Len()/8), func(i int) bool { return t.milestones.At(8*int64(i)).U32() > number })
	if after > 0 {
		milestone := t.milestones.At(8 * int64(after-1))
		at = milestone.U32()
		r.Skip(milestone.Size())
	}
	for ; at < number && r.More(); at++ {
		r.Skip(int64(r.U16()))
	}
	return nextRecord(&r)
}

// inlineeNames gives the qualified names of inlined functions, which have an id in place of a symbol.
type inlineeNames struct {
	types, ids recordTable
	known      map[uint32]string
}

func (f *File) inlineeNames() *inlineeNames {
	return &inlineeNames{f.recordTable(typeStream), f.recordTable(idStream), map[uint32]string{}}
}

func (n *inlineeNames) of(id uint32) string {
	name, known := n.known[id]
	if !known {
		name = n.read(id)
		n.known[id] = name
	}
	return name
}

func (n *inlineeNames) read(id uint32) string {
	var scope string
	kind, body := n.ids.record(id)
	switch kind {
	case leafFunctionID:
		scope = n.namespace(body.U32())
	case leafMethodID:
		scope = n.class(body.U32())
	default:
		return unnamedInlinee
	}
	body.Skip(4) // signature
	name := body.Text()
	switch name { // MSVC's shorthand
	case "{ctor}":
		name = lastScope(scope)
	case "{dtor}":
		name = "~" + lastScope(scope)
	}
	if scope == "" {
		return name
	}
	return scope + "::" + name
}

// lastScope drops the scopes before a class's name, and keeps those in its template arguments.
func lastScope(class string) string {
	for i, depth := len(class)-1, 0; i >= 0; i-- {
		switch c := class[i]; {
		case c == '>':
			depth++
		case c == '<':
			depth--
		case c == ':' && depth == 0:
			return class[i+1:]
		}
	}
	return class
}

func (n *inlineeNames) namespace(id uint32) string {
	if kind, body := n.ids.record(id); kind == leafStringID {
		return body.At(4).Text()
	}
	return ""
}

func (n *inlineeNames) class(number uint32) string {
	kind, body := n.types.record(number)
	switch kind {
	case leafClass, leafStruct, leafInterface:
		body.Skip(16)
	case leafClass2, leafStruct2:
		body.Skip(16)
		skipNumber(&body) // of members
	case leafUnion:
		body.Skip(8)
	default:
		return ""
	}
	skipNumber(&body) // the size
	return body.Text()
}

// skipNumber passes over a number, which is either small or a tag that gives the width of what follows.
func skipNumber(r *paged.Reader) {
	switch r.U16() {
	case 0x8000:
		r.Skip(1)
	case 0x8001, 0x8002:
		r.Skip(2)
	case 0x8003, 0x8004:
		r.Skip(4)
	case 0x8009, 0x800A:
		r.Skip(8)
	}
}
