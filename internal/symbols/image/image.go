// Package image reads what a PE file, an executable or an assembly, knows about its own symbols.
package image

import (
	"bytes"
	"compress/flate"
	"debug/pe"
	"fmt"
	"io"

	"leaktrace/internal/symbols/debuginfo"
	"leaktrace/internal/symbols/paged"
)

// MaxEmbeddedPDB bounds the unpacked size of a PDB that an assembly carries.
const MaxEmbeddedPDB = 256 << 20

// maxSections bounds what debug/pe allocates. Real images have a few dozen at most.
const maxSections = 256

// Kinds of entry in the debug directory.
const debugCodeView, debugEmbeddedPDB = 2, 17

// File is an open PE file. It is not safe for concurrent use.
type File struct {
	// TimeStamp and Size, the size in memory, identify the build.
	TimeStamp, Size uint32
	// PDBs lists the PDBs made with it. A precompiled assembly may have one for its native code and one for its IL.
	PDBs []PDB

	source      io.ReaderAt
	file        *paged.File
	headers     *pe.File
	directories [16]pe.DataDirectory
	embedded    struct{ offset, size int64 }
}

// PDB is an image's reference to a PDB.
type PDB struct {
	ID   debuginfo.ID
	Path string
}

// Open reads a PE file's headers and debug directory.
func Open(source io.ReaderAt, size int64) (*File, error) {
	file := paged.NewFile(source, size, 12)
	const headerPointer, sectionCount = 0x3C, 6
	if n := file.Whole().At(file.Whole().At(headerPointer).Size() + sectionCount).U16(); n > maxSections {
		return nil, fmt.Errorf("%d sections are over the limit of %d", n, maxSections)
	}
	headers, err := pe.NewFile(source)
	if err != nil {
		return nil, err
	}
	f := &File{TimeStamp: headers.TimeDateStamp, source: source, file: file, headers: headers}
	switch h := headers.OptionalHeader.(type) {
	case *pe.OptionalHeader32:
		f.Size, f.directories = h.SizeOfImage, h.DataDirectory
	case *pe.OptionalHeader64:
		f.Size, f.directories = h.SizeOfImage, h.DataDirectory
	}
	f.readDebugDirectory()
	return f, f.file.Err()
}

// at reads from an offset in the loaded image to the end of its section.
func (f *File) at(rva uint32) *paged.Reader {
	for _, s := range f.headers.Sections {
		if rva >= s.VirtualAddress && rva-s.VirtualAddress < s.Size {
			return f.file.Whole().At(int64(s.Offset)).Take(int64(s.Size)).At(int64(rva - s.VirtualAddress))
		}
	}
	f.file.Fail("no section holds address %#x", rva)
	return f.file.Whole().At(0)
}

func (f *File) directory(number int) paged.Reader {
	d := f.directories[number]
	if d.Size == 0 {
		return f.file.Scattered(nil, 0)
	}
	return f.at(d.VirtualAddress).Take(int64(d.Size))
}

func (f *File) readDebugDirectory() {
	// Real images have a handful of entries.
	const entrySize, maxEntries = 28, 64
	r := f.directory(pe.IMAGE_DIRECTORY_ENTRY_DEBUG)
	for range min(r.Len()/entrySize, maxEntries) {
		r.Skip(12) // flags, time stamp, version
		kind, size, _, offset := r.U32(), r.Size(), r.U32(), r.Size()
		switch kind {
		case debugCodeView:
			body := f.file.Whole().At(offset).Take(size)
			if magic := body.Take(4); magic.Text() == "RSDS" {
				f.PDBs = append(f.PDBs, PDB{debuginfo.ID{GUID: body.GUID(), Age: body.U32()}, body.Text()})
			}
		case debugEmbeddedPDB:
			f.embedded.offset, f.embedded.size = offset, size
		}
	}
}

// EmbeddedPDB unpacks the portable PDB inside an assembly. It returns nil if there is none.
func (f *File) EmbeddedPDB() (*bytes.Reader, error) {
	const headerSize = 8 // "MPDB" and the unpacked size
	if f.embedded.size < headerSize {
		return nil, nil
	}
	size := f.file.Whole().At(f.embedded.offset + 4).Size()
	if size > MaxEmbeddedPDB {
		return nil, fmt.Errorf("its embedded PDB of %d bytes is over the limit of %d", size, MaxEmbeddedPDB)
	}
	packed := io.NewSectionReader(f.source, f.embedded.offset+headerSize, f.embedded.size-headerSize)
	var unpacked bytes.Buffer
	if _, err := io.CopyN(&unpacked, flate.NewReader(packed), size); err != nil {
		return nil, fmt.Errorf("unpacking its embedded PDB: %w", err)
	}
	return bytes.NewReader(unpacked.Bytes()), nil
}
