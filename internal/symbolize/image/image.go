// Package image reads what a PE file, an executable or an assembly, knows about its own symbols.
package image

import (
	"bytes"
	"compress/flate"
	"debug/pe"
	"fmt"
	"io"
	"net/url"

	"leaktrace/internal/symbolize/debuginfo"
	"leaktrace/internal/symbolize/paged"
)

// MaxEmbeddedPDB bounds the unpacked size of a PDB that an assembly carries.
const MaxEmbeddedPDB = 256 << 20

// Kinds of entry in the debug directory.
const debugCodeView, debugEmbeddedPDB, debugChecksum = 2, 17, 19

// File is an open PE file. It is not safe for concurrent use.
type File struct {
	// TimeStamp and Size, the size in memory, identify the build.
	TimeStamp, Size uint32
	// PDBs lists the PDBs made with it. A precompiled assembly may have one for its native code and one for its IL.
	PDBs []PDB
	// Checksums are those of its portable PDB, each as "ALGORITHM:HEX".
	Checksums []string

	source  io.ReaderAt
	file    *paged.File
	machine uint16
	// base32 is where a 32-bit image asks to be loaded.
	base32      uint32
	sections    []section
	directories [16]pe.DataDirectory
	embedded    struct{ offset, size int64 }
}

// section places a run of the file in the loaded image.
type section struct{ rva, size, offset uint32 }

// PDB is an image's reference to a PDB.
type PDB struct {
	ID   debuginfo.ID
	Path string
}

// Open reads a PE file's headers and debug directory.
func Open(source io.ReaderAt, size int64) (*File, error) {
	f := &File{source: source, file: paged.NewFile(source, size, 12)}
	f.readHeaders()
	f.readDebugDirectory()
	return f, f.file.Err()
}

// readHeaders stands in for pe.NewFile, which also reads the whole COFF symbol table of a Go or MinGW program.
func (f *File) readHeaders() {
	const headerPointer, magic64 = 0x3C, 0x20B
	r := f.file.Whole().At(f.file.Whole().At(headerPointer).Size())
	if signature := r.Take(4); signature.Text() != "PE" {
		f.file.Fail("no PE header")
	}
	f.machine = r.U16()
	sections := int64(r.U16())
	f.TimeStamp = r.U32()
	r.Skip(8) // the COFF symbols
	optionalSize := int64(r.U16())
	r.Skip(2) // flags
	optional := r.Take(optionalSize)
	f.Size, f.base32 = optional.At(56).U32(), optional.At(28).U32()
	directories := optional.At(92)
	if optional.U16() == magic64 {
		directories.Skip(16)
	}
	for i := range min(directories.Size(), int64(len(f.directories))) {
		f.directories[i] = pe.DataDirectory{VirtualAddress: directories.U32(), Size: directories.U32()}
	}
	for headers := r.Take(40 * sections); headers.More(); headers.Skip(16) {
		headers.Skip(12) // name, size in memory
		f.sections = append(f.sections, section{rva: headers.U32(), size: headers.U32(), offset: headers.U32()})
	}
}

// At reads from an offset in the loaded image to the end of its section.
func (f *File) At(rva uint32) *paged.Reader {
	for _, s := range f.sections {
		if rva >= s.rva && rva-s.rva < s.size {
			return f.file.Whole().At(int64(s.offset)).Take(int64(s.size)).At(int64(rva - s.rva))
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
	return f.At(d.VirtualAddress).Take(int64(d.Size))
}

func (f *File) readDebugDirectory() {
	// Real images have a handful of entries.
	const entrySize, maxEntries, maxChecksum = 28, 64, 128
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
		case debugChecksum:
			body := f.file.Whole().At(offset).Take(min(size, maxChecksum))
			checksum := url.QueryEscape(body.Text()) + ":" // It goes into a request's header.
			for body.More() {
				checksum += fmt.Sprintf("%02x", body.U8())
			}
			f.Checksums = append(f.Checksums, checksum)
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
