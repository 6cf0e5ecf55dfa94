package pdb

import (
	"cmp"
	"iter"
	"slices"
	"sort"

	"leaktrace/internal/symbolize/debuginfo"
	"leaktrace/internal/symbolize/paged"
)

// Kinds of subsection.
const (
	subsectionLines        = 0xF2
	subsectionFiles        = 0xF4
	subsectionInlineeLines = 0xF6
)

// Line numbers that mark code which the compiler added.
const hiddenLine, stepIntoLine = 0xFEEFEE, 0xF00F00

// line is a place in source. Its file is an offset in the unit's file table, and its number is 0 if unknown.
type line struct {
	file   uint32
	number int32
}

func (u unit) each(kind uint32) iter.Seq[paged.Reader] {
	return func(yield func(paged.Reader) bool) {
		for r := u.subsections; r.More(); r.Align() {
			found, body := r.U32(), r.Take(r.Size())
			if found == kind && !yield(body) {
				return
			}
		}
	}
}

// lineTable maps one run of code to lines.
type lineTable struct {
	start  address
	size   uint32
	blocks paged.Reader
}

func readLineTable(r paged.Reader) lineTable {
	start := readAddress(&r)
	r.Skip(2) // whether columns follow each block's lines
	size := r.U32()
	return lineTable{start, size, r}
}

// lineRow says at which offset in a run a line begins.
type lineRow struct {
	offset uint32
	line   line
}

type lineRows []lineRow

// rows decodes the table. Added code counts as part of the line before it.
func (t lineTable) rows() lineRows {
	var rows lineRows
	for r := t.blocks; r.More(); {
		const headerSize = 12
		file, count := r.U32(), r.Size()
		block := r.Take(r.Size() - headerSize)
		for entries := block.Take(8 * count); entries.More(); {
			offset, number := entries.U32(), int32(entries.U32()&0xFFFFFF)
			if number != 0 && number != hiddenLine && number != stepIntoLine {
				rows = append(rows, lineRow{offset, line{file, number}})
			}
		}
	}
	// There is a block for each source file, and their code may interleave.
	slices.SortStableFunc(rows, func(a, b lineRow) int { return cmp.Compare(a.offset, b.offset) })
	return rows
}

func (rows lineRows) at(offset uint32) line {
	after := sort.Search(len(rows), func(i int) bool { return rows[i].offset > offset })
	if after == 0 {
		return line{}
	}
	return rows[after-1].line
}

// findLines gives each query its line in the outermost function.
func findLines(u unit, qs queries, files fileTable) {
	for body := range u.each(subsectionLines) {
		table := readLineTable(body)
		covered := qs.within(table.start, table.size)
		if len(covered) == 0 {
			continue
		}
		rows := table.rows()
		for _, q := range covered {
			if q.position.Line == 0 {
				q.position = files.position(rows.at(uint32(q.address - table.start)))
			}
		}
	}
}

// fileTable lists the source files of one unit.
type fileTable struct {
	pdb     *File
	entries paged.Reader
}

func (f *File) fileTable(u unit) fileTable {
	for entries := range u.each(subsectionFiles) {
		return fileTable{f, entries}
	}
	return fileTable{f, f.stream(noStream)}
}

func (t fileTable) position(l line) debuginfo.Position {
	if l.number <= 0 || int64(l.file) >= t.entries.Len() {
		return debuginfo.Position{}
	}
	entry := t.entries.At(int64(l.file))
	path := t.pdb.path(entry.U32())
	digest := make([]byte, entry.U8())
	entry.Skip(1) // algorithm
	entry.Fill(digest)
	return debuginfo.Position{File: path, Line: int(l.number), Checksum: debuginfo.NewChecksum(digest)}
}
