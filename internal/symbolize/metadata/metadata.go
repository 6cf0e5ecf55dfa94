// Package metadata reads the container that assemblies and portable PDBs share (ECMA-335, II.24.2).
// Faults stick to the paged.File.
package metadata

import "leaktrace/internal/symbolize/paged"

// Magic begins the container.
const Magic = "BSJB"

// Streams returns the container's streams by name.
func Streams(file *paged.File, root paged.Reader) map[string]paged.Reader {
	r := root
	if magic := r.Take(int64(len(Magic))); magic.Text() != Magic {
		file.Fail("no metadata header")
	}
	r.Skip(8)        // format version
	r.Skip(r.Size()) // the same as text
	r.Skip(2)        // flags
	streams := map[string]paged.Reader{}
	for range r.U16() {
		body := root.At(r.Size()).Take(r.Size())
		streams[r.Text()] = body
		r.Align()
	}
	return streams
}

// Tables is the header of the stream "#~".
type Tables struct {
	// Rows counts each table's rows, by the table's number.
	Rows [64]int64
	// The widths of indexes into the heaps, in bytes.
	StringWidth, GUIDWidth, BlobWidth int64
}

// ReadTables leaves r at the first row of the first table.
func ReadTables(r *paged.Reader) Tables {
	r.Skip(6)
	wideHeaps := r.U8()
	r.Skip(1)
	present := uint64(r.U32()) | uint64(r.U32())<<32
	r.Skip(8) // which tables are sorted
	t := Tables{StringWidth: width(wideHeaps&1 != 0), GUIDWidth: width(wideHeaps&2 != 0), BlobWidth: width(wideHeaps&4 != 0)}
	for table := range t.Rows {
		if present&(1<<table) != 0 {
			t.Rows[table] = r.Size()
		}
	}
	return t
}

// IndexWidth is that of an index into any of some tables, which spends tagBits on saying which.
func (t *Tables) IndexWidth(tagBits int, tables ...int) int64 {
	var most int64
	for _, table := range tables {
		most = max(most, t.Rows[table])
	}
	return width(most >= 1<<(16-tagBits))
}

func width(wide bool) int64 {
	if wide {
		return 4
	}
	return 2
}

// ReadIndex reads an index of a given width.
func ReadIndex(r *paged.Reader, width int64) uint32 {
	if width == 4 {
		return r.U32()
	}
	return uint32(r.U16())
}
