// Package paged reads little-endian data from a file through a small cache, so that
// a parser can roam over a file of any size without holding it in memory.
//
// The first fault sticks to the File. From then on reads give zeros and More is
// false, so a parser checks File.Err once, when it has finished.
package paged

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"

	"github.com/google/uuid"
)

const (
	cachedPages = 256
	// MaxString bounds a name or a path. CodeView's own records end at 64 KiB.
	MaxString = 1 << 16
)

// File is the cache and the fault that the Readers of one file share.
type File struct {
	source   io.ReaderAt
	size     int64
	pageBits int
	cache    [cachedPages]page
	err      error
}

type page struct {
	number int64
	data   []byte
}

// NewFile reads source in pages of 1<<pageBits bytes.
func NewFile(source io.ReaderAt, size int64, pageBits int) *File {
	return &File{source: source, size: size, pageBits: pageBits}
}

// Err returns the first fault.
func (f *File) Err() error { return f.err }

// Fail records a fault, unless there is one already.
func (f *File) Fail(format string, args ...any) {
	if f.err == nil {
		f.err = fmt.Errorf(format, args...)
	}
}

// Whole reads the file from end to end.
func (f *File) Whole() Reader { return Reader{file: f, end: f.size} }

// Scattered reads the first size bytes of the given pages, taken in order.
func (f *File) Scattered(pages []uint32, size int64) Reader {
	return Reader{file: f, pages: pages, end: min(size, int64(len(pages))<<f.pageBits)}
}

func (f *File) page(number int64) []byte {
	slot := &f.cache[number%cachedPages]
	if slot.data != nil && slot.number == number {
		return slot.data
	}
	start := number << f.pageBits
	if start >= f.size {
		f.Fail("offset %d is past the file's %d bytes", start, f.size)
		return nil
	}
	if slot.data == nil {
		slot.data = make([]byte, 1<<f.pageBits)
	}
	slot.number, slot.data = number, slot.data[:min(1<<f.pageBits, f.size-start)]
	if n, err := f.source.ReadAt(slot.data, start); n < len(slot.data) {
		f.Fail("reading at offset %d: %w", start, err)
	}
	return slot.data
}

// Reader is a position in a range of a File. A copy moves independently.
type Reader struct {
	file     *File
	pages    []uint32
	pos, end int64
}

// Len is the number of bytes left.
func (r Reader) Len() int64 { return r.end - r.pos }

// More reports whether bytes are left and no fault has occurred.
func (r Reader) More() bool { return r.pos < r.end && r.file.err == nil }

// At returns what lies from offset bytes further on.
func (r Reader) At(offset int64) *Reader {
	r.Skip(offset)
	return &r
}

// Skip passes over n bytes.
func (r *Reader) Skip(n int64) {
	if n < 0 || n > r.Len() {
		r.file.Fail("%d bytes are needed where %d are left", n, r.Len())
		n = r.Len()
	}
	r.pos += n
}

// Take passes over n bytes and returns a Reader of them.
func (r *Reader) Take(n int64) Reader {
	part := *r
	r.Skip(n)
	part.end = r.pos
	return part
}

// Align moves to the next multiple of four, or to the end.
func (r *Reader) Align() { r.pos = min((r.pos+3)&^3, r.end) }

// window returns the bytes from the position to the end of its page. It is empty only after a fault.
func (r *Reader) window() []byte {
	if !r.More() {
		r.file.Fail("a record ends early")
		return nil
	}
	number, within := r.pos>>r.file.pageBits, r.pos&(1<<r.file.pageBits-1)
	if r.pages != nil {
		number = int64(r.pages[number])
	}
	data := r.file.page(number)
	if within >= int64(len(data)) {
		r.file.Fail("the file ends inside a record")
		return nil
	}
	return data[within:min(int64(len(data)), within+r.Len())]
}

// Fill reads len(p) bytes.
func (r *Reader) Fill(p []byte) {
	for len(p) > 0 {
		n := copy(p, r.window())
		if n == 0 {
			return
		}
		p = p[n:]
		r.pos += int64(n)
	}
}

// U8 reads a byte.
func (r *Reader) U8() uint8 {
	var b [1]byte
	r.Fill(b[:])
	return b[0]
}

// U16 reads two bytes.
func (r *Reader) U16() uint16 {
	var b [2]byte
	r.Fill(b[:])
	return binary.LittleEndian.Uint16(b[:])
}

// U32 reads four bytes.
func (r *Reader) U32() uint32 {
	var b [4]byte
	r.Fill(b[:])
	return binary.LittleEndian.Uint32(b[:])
}

// Size reads four bytes that give a length or an offset.
func (r *Reader) Size() int64 { return int64(r.U32()) }

// GUID reads a Windows GUID, whose first three fields are little-endian.
func (r *Reader) GUID() uuid.UUID {
	var id uuid.UUID
	binary.BigEndian.PutUint32(id[0:], r.U32())
	binary.BigEndian.PutUint16(id[4:], r.U16())
	binary.BigEndian.PutUint16(id[6:], r.U16())
	r.Fill(id[8:])
	return id
}

// Compressed reads the big-endian integer of one, two or four bytes that
// ECMA-335 and CodeView share. It also returns how many bits the form holds.
func (r *Reader) Compressed() (value uint32, bits int) {
	first := uint32(r.U8())
	switch {
	case first < 0x80:
		return first, 7
	case first < 0xC0:
		return first&0x3F<<8 | uint32(r.U8()), 14
	case first < 0xE0:
		return first&0x1F<<24 | uint32(r.U8())<<16 | uint32(r.U8())<<8 | uint32(r.U8()), 29
	}
	r.file.Fail("%#x does not begin a compressed integer", first)
	return 0, 7
}

// Packed reads an unsigned compressed integer.
func (r *Reader) Packed() uint32 {
	value, _ := r.Compressed()
	return value
}

// Text reads up to and including a zero byte, or to the end.
func (r *Reader) Text() string {
	var text []byte
	for r.More() {
		part, _, ended := bytes.Cut(r.window(), []byte{0})
		r.pos += int64(len(part))
		if ended {
			r.pos++
			return string(text) + string(part)
		}
		if text = append(text, part...); len(text) > MaxString {
			r.file.Fail("a name of %d bytes or more is over the limit of %d", len(text), MaxString)
		}
	}
	return string(text)
}
