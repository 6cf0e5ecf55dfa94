// Package pdb reads Windows PDBs, native and managed.
//
// A look-up takes all its addresses at once, passes over the object files that
// hold them and keeps only what covers one. So memory follows the question, not the PDB.
package pdb

import (
	"debug/pe"
	"io"
	"iter"

	"leaktrace/internal/symbolize/debuginfo"
	"leaktrace/internal/symbolize/paged"
)

// Streams with fixed numbers.
const (
	infoStream  = 1
	typeStream  = 2
	debugStream = 3 // known as DBI
	idStream    = 4
)

// Places in the debug stream's list of optional streams.
const (
	optionalToSource         = 3
	optionalSections         = 5
	optionalTokenMap         = 6
	optionalOriginalSections = 10
)

// File is an open PDB. It is not safe for concurrent use.
type File struct {
	// ID has the debug stream's age: tools that strip or index a PDB raise the info stream's.
	ID debuginfo.ID

	*container
	x86                            bool
	publicsStream, recordsStream   uint16
	units, contributions, optional paged.Reader
	strings                        paged.Reader
	paths                          map[uint32]string
}

// Open reads a PDB's headers.
func Open(source io.ReaderAt, size int64) (*File, error) {
	c, err := openContainer(source, size)
	if err != nil {
		return nil, err
	}
	f := &File{container: c, paths: map[uint32]string{}}
	f.readInfo(f.stream(infoStream))
	f.readDebugHeader(f.stream(debugStream))
	return f, f.Err()
}

func (f *File) readInfo(r paged.Reader) {
	r.Skip(12) // version, time stamp, age
	f.ID.GUID = r.GUID()
	names := r.Take(r.Size())
	count := r.Size()
	r.Skip(4)            // capacity of the hash table
	r.Skip(4 * r.Size()) // its slots in use
	r.Skip(4 * r.Size()) // and deleted
	f.strings = f.stream(noStream)
	for entries := r.Take(8 * count); entries.More(); {
		name, number := names.At(entries.Size()).Text(), entries.U32()
		if name == "/names" {
			f.strings = f.stream(uint16(number))
			return
		}
	}
}

func (f *File) readDebugHeader(r paged.Reader) {
	r.Skip(8) // signature, version
	f.ID.Age = r.U32()
	r.Skip(4) // globals stream, tool version
	f.publicsStream = r.U16()
	r.Skip(2)
	f.recordsStream = r.U16()
	r.Skip(2)
	units, contributions := r.Size(), r.Size()
	unused := r.Size() + r.Size() + r.Size() // section map, file list, type servers
	r.Skip(4)
	optional := r.Size()
	unused += r.Size() // edit and continue
	r.Skip(2)
	f.x86 = r.U16() == pe.IMAGE_FILE_MACHINE_I386
	r.Skip(4)
	f.units, f.contributions = r.Take(units), r.Take(contributions)
	r.Skip(unused)
	f.optional = r.Take(optional)
}

func (f *File) optionalStream(place int64) paged.Reader {
	if f.optional.Len() < 2*place+2 {
		return f.stream(noStream)
	}
	return f.stream(f.optional.At(2 * place).U16())
}

// path returns an entry of the string table.
func (f *File) path(offset uint32) string {
	const headerSize = 12
	path, known := f.paths[offset]
	if !known {
		path = f.strings.At(headerSize + int64(offset)).Text()
		f.paths[offset] = path
	}
	return path
}

// unit is what one object file, or one managed class, put in the PDB. The format calls it a module.
type unit struct{ symbols, subsections paged.Reader }

// eachUnit yields, with its number, every unit that is wanted and has not been stripped.
func (f *File) eachUnit(wanted func(number int) bool) iter.Seq2[int, unit] {
	return func(yield func(int, unit) bool) {
		seen := map[uint16]bool{noStream: true}
		for number, r := 0, f.units; r.More(); number++ {
			r.Skip(34) // first contribution, flags
			stream, symbols, oldLines, subsections := r.U16(), r.Size(), r.Size(), r.Size()
			r.Skip(16)
			r.Text() // the object file
			r.Text() // its library
			r.Align()
			if !wanted(number) || seen[stream] {
				continue
			}
			seen[stream] = true
			body := f.stream(stream)
			if !body.More() {
				continue
			}
			u := unit{symbols: body.Take(symbols)}
			u.symbols.Skip(min(4, symbols)) // signature
			body.Skip(oldLines)
			u.subsections = body.Take(subsections)
			if !yield(number, u) {
				return
			}
		}
	}
}

// nextRecord reads one CodeView symbol or type.
func nextRecord(r *paged.Reader) (kind uint16, body paged.Reader) {
	body = r.Take(int64(r.U16()))
	kind = body.U16()
	return kind, body
}
