// Package portable reads portable PDBs, the format of current .NET compilers.
package portable

import (
	"io"
	"math/bits"
	"strings"

	"leaktrace/internal/symbolize/debuginfo"
	"leaktrace/internal/symbolize/paged"
)

// Magic begins every portable PDB.
const Magic = "BSJB"

const (
	methodTable      = 0x06
	documentTable    = 0x30
	methodDebugTable = 0x31
)

// File is an open portable PDB. It is not safe for concurrent use.
type File struct {
	ID debuginfo.ID

	file                      *paged.File
	blobs, documents, methods paged.Reader
	// The widths of indexes, which grow with what they point into.
	blobWidth, guidWidth, documentWidth int64
	paths                               map[uint32]string
}

// Open reads a portable PDB's headers.
func Open(source io.ReaderAt, size int64) (*File, error) {
	f := &File{file: paged.NewFile(source, size, 12), paths: map[uint32]string{}}
	streams := f.readStreams()
	for _, name := range []string{"#Pdb", "#~", "#Blob"} {
		if _, ok := streams[name]; !ok {
			f.file.Fail("no %s stream", name)
		}
	}
	if err := f.file.Err(); err != nil {
		return nil, err
	}
	f.ID.GUID = streams["#Pdb"].At(0).GUID()
	f.blobs = streams["#Blob"]
	f.readTables(streams["#~"])
	return f, f.file.Err()
}

func (f *File) readStreams() map[string]paged.Reader {
	whole := f.file.Whole()
	r := whole
	if magic := r.Take(int64(len(Magic))); magic.Text() != Magic {
		f.file.Fail("no portable PDB header")
	}
	r.Skip(8)        // format version
	r.Skip(r.Size()) // the same as text
	r.Skip(2)        // flags
	streams := map[string]paged.Reader{}
	for range r.U16() {
		body := whole.At(r.Size()).Take(r.Size())
		streams[r.Text()] = body
		r.Align()
	}
	return streams
}

func (f *File) readTables(r paged.Reader) {
	r.Skip(6)
	wideHeaps := r.U8()
	r.Skip(1)
	present := uint64(r.U32()) | uint64(r.U32())<<32
	r.Skip(8) // which tables are sorted
	if first := bits.TrailingZeros64(present); first < documentTable {
		f.file.Fail("table %#x belongs in an assembly, not in a PDB", first)
	}
	var rows [64]int64
	for table := range rows {
		if present&(1<<table) != 0 {
			rows[table] = r.Size()
		}
	}
	f.guidWidth, f.blobWidth = indexWidth(wideHeaps&2 != 0), indexWidth(wideHeaps&4 != 0)
	f.documentWidth = indexWidth(rows[documentTable] >= 1<<16)
	f.documents = r.Take(rows[documentTable] * f.documentSize())
	f.methods = r.Take(rows[methodDebugTable] * f.methodSize())
}

func (f *File) documentSize() int64 { return 2*f.blobWidth + 2*f.guidWidth }
func (f *File) methodSize() int64   { return f.documentWidth + f.blobWidth }

func indexWidth(wide bool) int64 {
	if wide {
		return 4
	}
	return 2
}

func readIndex(r *paged.Reader, width int64) uint32 {
	if width == 4 {
		return r.U32()
	}
	return uint32(r.U16())
}

func (f *File) blob(index uint32) paged.Reader {
	r := f.blobs.At(int64(index))
	return r.Take(int64(r.Packed()))
}

// Managed looks up places in IL.
func (f *File) Managed(instructions []debuginfo.Instruction) ([]debuginfo.Position, error) {
	results := make([]debuginfo.Position, len(instructions))
	for i, instruction := range instructions {
		offset := (int64(instruction.Token&0xFFFFFF) - 1) * f.methodSize()
		if instruction.Token>>24 != methodTable || offset < 0 || offset >= f.methods.Len() {
			continue
		}
		row := f.methods.At(offset)
		document, points := readIndex(row, f.documentWidth), f.blob(readIndex(row, f.blobWidth))
		if document, line := lineAt(points, document, instruction.Offset); line > 0 {
			results[i] = debuginfo.Position{File: f.path(document), Line: line}
		}
	}
	return results, f.file.Err()
}

// lineAt finds the last sequence point at or before target that is not hidden.
func lineAt(r paged.Reader, document, target uint32) (foundDocument uint32, line int) {
	if !r.More() {
		return 0, 0
	}
	r.Packed() // signature of the locals
	if document == 0 {
		document = r.Packed()
	}
	var offset uint32
	for first := true; r.More(); first = false {
		advance := r.Packed()
		if advance == 0 && !first {
			document = r.Packed()
			continue
		}
		if offset += advance; offset > target {
			break
		}
		if lines, columns := r.Packed(), r.Packed(); lines == 0 && columns == 0 {
			continue // hidden
		}
		if line == 0 {
			line = int(r.Packed())
		} else {
			line += signed(r.Compressed())
		}
		r.Packed() // column
		foundDocument = document
	}
	return foundDocument, line
}

// signed decodes a two's complement number that was rotated to put its sign in the lowest bit.
func signed(value uint32, width int) int {
	return int(value>>1) - int(value&1)<<(width-1)
}

// path joins the parts of a document's name.
func (f *File) path(document uint32) string {
	if path, known := f.paths[document]; known {
		return path
	}
	name := f.blob(readIndex(f.documents.At((int64(document)-1)*f.documentSize()), f.blobWidth))
	separator := name.Take(1)
	var parts []string
	for size := 0; name.More(); {
		part := f.blob(name.Packed())
		if size += int(part.Len()) + 1; size > paged.MaxString {
			f.file.Fail("a path of %d bytes or more is over the limit of %d", size, paged.MaxString)
		}
		parts = append(parts, part.Text())
	}
	f.paths[document] = strings.Join(parts, separator.Text())
	return f.paths[document]
}
