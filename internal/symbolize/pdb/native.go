package pdb

import (
	"cmp"
	"slices"
	"sort"

	"leaktrace/internal/symbolize/debuginfo"
	"leaktrace/internal/symbolize/paged"
)

// Kinds of symbol record.
const (
	symPublic        = 0x110E
	symLocalProc     = 0x110F
	symGlobalProc    = 0x1110
	symGlobalManaged = 0x112A
	symLocalManaged  = 0x112B
	symSeparatedCode = 0x1132
	symLocalProcID   = 0x1146
	symGlobalProcID  = 0x1147
	symInlineSite    = 0x114D
	symInlineSiteEnd = 0x114E
	symInlineSite2   = 0x115D
)

// Symbol is what a PDB knows of one address.
type Symbol struct {
	// Frames has the inlined functions, innermost first, then the one that holds them. It is empty for an unknown address.
	Frames []debuginfo.Frame
	// Public is true if the name is only that of the nearest public symbol, which
	// records no length. Displacement is then the distance from that symbol, or 0 in a rearranged image.
	Public       bool
	Displacement uint32
}

// query is one address being looked up.
type query struct {
	address address
	result  *Symbol
	// floor is the start of the linker contribution that holds the address.
	floor    address
	function string
	position debuginfo.Position
	inlined  []inlinedCall // outermost first
}

// queries are sorted by address.
type queries []*query

func (qs queries) within(start address, size uint32) queries {
	from := sort.Search(len(qs), func(i int) bool { return qs[i].address >= start })
	to := from
	for to < len(qs) && qs[to].address < start+address(size) {
		to++
	}
	return qs[from:to]
}

// Native looks up offsets from the image's base.
func (f *File) Native(rvas []uint32) ([]Symbol, error) {
	results := make([]Symbol, len(rvas))
	layout := f.layout()
	all := make(queries, 0, len(rvas))
	for i, rva := range rvas {
		if a, ok := layout.address(rva); ok {
			all = append(all, &query{address: a, result: &results[i]})
		}
	}
	slices.SortFunc(all, byAddress)

	byUnit := f.assignUnits(all)
	names := f.inlineeNames()
	for number, u := range f.eachUnit(func(number int) bool { return byUnit[number] != nil }) {
		qs := byUnit[number]
		slices.SortFunc(qs, byAddress)
		findProcedures(u, qs)
		files := f.fileTable(u)
		findLines(u, qs, files)
		buildFrames(u, qs, files, names)
	}
	f.findPublics(all, layout)
	return results, f.Err()
}

func byAddress(a, b *query) int { return cmp.Compare(a.address, b.address) }

// assignUnits groups the queries by the unit that contributed their code.
func (f *File) assignUnits(all queries) map[int]queries {
	const versionWithCOFFSection = 0xEFFE0000 + 20140516
	byUnit := map[int]queries{}
	r, entrySize := f.contributions, int64(28)
	if r.More() && r.U32() == versionWithCOFFSection {
		entrySize += 4
	}
	for r.More() {
		entry := r.Take(entrySize)
		section := uint16(entry.U32())
		start, size := makeAddress(section, entry.U32()), entry.U32()
		number := int(entry.At(4).U16())
		for _, q := range all.within(start, size) {
			if q.floor == 0 {
				q.floor = start
				byUnit[number] = append(byUnit[number], q)
			}
		}
	}
	return byUnit
}

// procedure is a run of code and the queries that fall in it.
type procedure struct {
	start   address
	size    uint32
	name    paged.Reader
	queries queries
	depth   int // of the inline site being read
}

// findProcedures gives each query its function and the calls inlined there.
func findProcedures(u unit, qs queries) {
	var current, parent procedure
	for r := u.symbols; r.More(); {
		kind, body := nextRecord(&r)
		switch kind {
		case symLocalProc, symGlobalProc, symLocalProcID, symGlobalProcID:
			body.Skip(12) // links to other records
			size := body.U32()
			body.Skip(12) // ends of the prologue and epilogue, type
			start := readAddress(&body)
			body.Skip(1) // flags
			parent = procedure{start: start, size: size, name: body}
			current = parent.claim(qs)
		case symSeparatedCode: // a cold part that the optimiser moved out of the procedure before it
			body.Skip(8)
			size, _, offset, parentOffset := body.U32(), body.U32(), body.U32(), body.U32()
			start, parentStart := makeAddress(body.U16(), offset), makeAddress(body.U16(), parentOffset)
			current = procedure{}
			if parentStart == parent.start && parent.size > 0 {
				current = procedure{start: start, size: size, name: parent.name}.claim(qs)
			}
		case symInlineSite, symInlineSite2:
			if len(current.queries) > 0 {
				current.readInlineSite(kind, body)
			}
			current.depth++
		case symInlineSiteEnd:
			current.depth--
		}
	}
}

// claim names the queries that p covers. Where the linker folded identical functions, the first keeps them.
func (p procedure) claim(qs queries) procedure {
	covered := qs.within(p.start, p.size)
	if len(covered) == 0 || covered[0].function != "" {
		return p
	}
	p.queries = covered
	name := p.name.At(0).Text()
	for _, q := range covered {
		q.function = name
	}
	return p
}

func buildFrames(u unit, qs queries, files fileTable, names *inlineeNames) {
	starts := inlineeStarts(u, qs)
	for _, q := range qs {
		if q.function == "" {
			continue
		}
		frames := make([]debuginfo.Frame, 0, len(q.inlined)+1)
		for _, call := range slices.Backward(q.inlined) {
			frames = append(frames, debuginfo.Frame{Function: names.of(call.inlinee), Position: files.position(call.line(starts[call.inlinee]))})
		}
		frames = append(frames, debuginfo.Frame{Function: q.function, Position: q.position})
		q.result.Frames = frames
	}
}
