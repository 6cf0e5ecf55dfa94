package symtest

import (
	"encoding/binary"
	"fmt"
	"slices"

	"leaktrace/internal/symbolize/debuginfo"
)

// Script describes a Windows PDB with one unit, for what only Microsoft's tools write.
// Its section 1 starts at 0x1000, and its one source file is ScriptedFile.
type Script struct {
	ID debuginfo.ID
	// Symbols, Subsections and IDs are made by Record, Lines and Subsection.
	Symbols, Subsections, IDs [][]byte
	// ToSource pairs where blocks of code are with where they were. TokenMap gives each method's final row.
	ToSource, TokenMap []uint32
}

// ScriptedFile is the source file of every line in a Script.
const ScriptedFile = `C:\src\Ops\Poller.cs`

// Pack lays values end to end. An int takes four bytes, and a string ends in a zero.
func Pack(values ...any) []byte {
	var out []byte
	for _, value := range values {
		switch v := value.(type) {
		case int:
			value = uint32(v)
		case string:
			value = []byte(v + "\x00")
		}
		var err error
		if out, err = binary.Append(out, binary.LittleEndian, value); err != nil {
			panic(fmt.Sprintf("cannot pack %T", value))
		}
	}
	return out
}

func padded(data []byte, multiple int) []byte {
	return append(data, make([]byte, (multiple-len(data)%multiple)%multiple)...)
}

// Record makes a CodeView symbol or type.
func Record(kind uint16, fields ...any) []byte {
	body := padded(Pack(fields...), 4)
	return Pack(uint16(len(body)+2), kind, body)
}

// Subsection makes a part of a unit's line information.
func Subsection(kind int, fields ...any) []byte {
	body := Pack(fields...)
	return padded(Pack(kind, len(body), body), 4)
}

// Method makes the symbol of a managed method at a made-up offset.
func Method(token, offset int) []byte {
	return slices.Concat(Record(0x112A, 0, 0, 0, 100, 0, 0, token, offset, uint16(1), uint8(0), uint16(0), "Method"), Record(0x0006))
}

// Lines makes a line table with columns, from pairs of an offset and a line.
func Lines(start, size int, pairs ...uint32) []byte {
	n := len(pairs) / 2
	return Subsection(0xF2, start, uint16(1), uint16(1), size, 0, n, 12+12*n, pairs, make([]uint32, n))
}

// Bytes writes the PDB.
func (s Script) Bytes() []byte {
	const none, namesStream, unitStream, sectionsStream, toSourceStream, tokensStream = 0xFFFF, 5, 6, 7, 8, 9
	g := s.ID.GUID
	guid := []byte{g[3], g[2], g[1], g[0], g[5], g[4], g[7], g[6]}
	// The age here is ahead of the debug stream's, as after source indexing.
	info := Pack(20000404, 0, s.ID.Age+1, guid, g[8:], 7, "/names", 1, 1, 1, 1, 0, 0, namesStream)

	symbols := Pack(4, slices.Concat(s.Symbols...))
	subsections := Pack(Subsection(0xF4, 1, 0), slices.Concat(s.Subsections...))
	contribution := Pack(1, 0, 0x10000, 0, 0, 0, 0)
	unit := padded(Pack(0, contribution, uint16(0), uint16(unitStream), len(symbols), 0, len(subsections), [4]uint32{}, "unit", "unit"), 4)
	optional := []uint16{none, none, none, toSourceStream, none, sectionsStream, tokensStream, none, none, none, sectionsStream}
	debug := Pack(-1, 19990903, s.ID.Age, []uint16{none, 0, none, 0, none, 0}, len(unit), 4+len(contribution), 0, 0, 0, 0, 2*len(optional), 0,
		uint16(0), uint16(0x8664), 0, unit, uint32(0xEFFE0000+19970605), contribution, optional)

	ids := slices.Concat(s.IDs...)
	return container(nil, info, nil, debug,
		Pack(20040203, 56, 0x1000, 0x1000+len(s.IDs), len(ids), uint16(none), [34]byte{}, ids),
		Pack(uint32(0xEFFEEFFE), 1, len(ScriptedFile)+2, "", ScriptedFile),
		Pack(symbols, subsections), Pack([8]byte{}, 0x10000, 0x1000, [24]byte{}), Pack(s.ToSource), Pack(s.TokenMap))
}

func container(streams ...[]byte) []byte {
	const pageSize = 512
	var body []byte
	place := func(data []byte) (pages []uint32) {
		for page := range slices.Chunk(padded(data, pageSize), pageSize) {
			body = append(body, page...)
			pages = append(pages, uint32(len(body)/pageSize))
		}
		return pages
	}
	var sizes, pages []uint32
	for _, stream := range streams {
		sizes, pages = append(sizes, uint32(len(stream))), append(pages, place(stream)...)
	}
	directory := Pack(len(streams), sizes, pages)
	root := place(Pack(place(directory)))
	header := Pack("Microsoft C/C++ MSF 7.00\r\n\x1aDS\x00\x00", pageSize, 1, 1+len(body)/pageSize, len(directory), 0, root)
	return append(padded(header, pageSize), body...)
}
