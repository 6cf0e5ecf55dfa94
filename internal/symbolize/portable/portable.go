// Package portable reads portable PDBs, the format of current .NET compilers.
package portable

import (
	"io"
	"slices"
	"strings"

	"leaktrace/internal/symbolize/debuginfo"
	"leaktrace/internal/symbolize/metadata"
	"leaktrace/internal/symbolize/paged"
)

// Magic begins every portable PDB.
const Magic = metadata.Magic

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
	streams := metadata.Streams(f.file, f.file.Whole())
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

func (f *File) readTables(r paged.Reader) {
	t := metadata.ReadTables(&r)
	if table := slices.IndexFunc(t.Rows[:documentTable], func(rows int64) bool { return rows > 0 }); table >= 0 {
		f.file.Fail("table %#x belongs in an assembly, not in a PDB", table)
	}
	f.guidWidth, f.blobWidth = t.GUIDWidth, t.BlobWidth
	f.documentWidth = t.IndexWidth(0, documentTable)
	f.documents = r.Take(t.Rows[documentTable] * f.documentSize())
	f.methods = r.Take(t.Rows[methodDebugTable] * f.methodSize())
}

func (f *File) documentSize() int64 { return 2*f.blobWidth + 2*f.guidWidth }
func (f *File) methodSize() int64   { return f.documentWidth + f.blobWidth }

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
		document, points := metadata.ReadIndex(row, f.documentWidth), f.blob(metadata.ReadIndex(row, f.blobWidth))
		if document, line := lineAt(points, document, instruction.Offset); line > 0 {
			results[i] = debuginfo.Position{File: f.path(document), Line: line, Checksum: f.checksum(document)}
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

func (f *File) document(number uint32) *paged.Reader {
	return f.documents.At((int64(number) - 1) * f.documentSize())
}

func (f *File) checksum(document uint32) debuginfo.Checksum {
	row := f.document(document)
	row.Skip(f.blobWidth + f.guidWidth) // name and algorithm
	blob := f.blob(metadata.ReadIndex(row, f.blobWidth))
	digest := make([]byte, min(blob.Len(), debuginfo.MaxChecksumBytes))
	blob.Fill(digest)
	return debuginfo.NewChecksum(digest)
}

// path joins the parts of a document's name.
func (f *File) path(document uint32) string {
	if path, known := f.paths[document]; known {
		return path
	}
	name := f.blob(metadata.ReadIndex(f.document(document), f.blobWidth))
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
