package etl

import (
	"errors"
	"io"
	"slices"

	"leaktrace/internal/source/windows/xpress"
)

const bufferHeader = 72

// Bits of a buffer's flags.
const (
	flagEventsLost  = 0x2
	flagBuffersLost = 0x4
	flagWideCPU     = 0x20
	flagCompressed  = 0x40
)

// buffer is the place and header of one of a file's buffers.
type buffer struct {
	offset, sequence int64
	// size is on disk and used is after decompression. Both include the header.
	size, used uint32
	cpu, flags uint16
}

func parseBuffer(header []byte, offset int64) buffer {
	b := buffer{
		offset: offset, sequence: int64(le.Uint64(header[24:])),
		size: le.Uint32(header), used: le.Uint32(header[48:]),
		cpu: le.Uint16(header[40:]), flags: le.Uint16(header[52:]),
	}
	if b.flags&flagWideCPU == 0 {
		b.cpu &= 0xFF
	}
	return b
}

func (b buffer) compressed() bool { return b.flags&flagCompressed != 0 }
func (b buffer) end() int64       { return b.offset + int64(b.size) }

func (b buffer) holdsLogHeader() bool { return b.offset == 0 }

func (b buffer) stream() int {
	if b.holdsLogHeader() {
		return -1
	}
	return int(b.cpu)
}

func (b buffer) valid() bool {
	return b.size >= bufferHeader && b.size <= MaxBufferSize && b.used >= bufferHeader && b.used <= MaxBufferSize &&
		b.cpu < MaxProcessors && (b.compressed() || b.used <= b.size)
}

// contents are the records of a buffer.
type contents struct {
	data []byte
	// broken says that data stops short, because the buffer is cut or does not decompress.
	broken bool
	// err is the system's failure to read the file.
	err error
}

// loader reads buffers.
type loader struct{ compressed []byte }

// load reads b into the memory of reuse.
func (l *loader) load(f *file, b buffer, reuse []byte) contents {
	size := int(b.used - bufferHeader)
	data := slices.Grow(reuse[:0], size)[:size]
	stored := data
	if b.compressed() {
		size := int(min(b.end(), f.size) - b.offset - bufferHeader)
		l.compressed = slices.Grow(l.compressed[:0], size)[:size]
		stored = l.compressed
	}
	n, err := f.ReadAt(stored, b.offset+bufferHeader)
	if err != nil && !errors.Is(err, io.EOF) {
		return contents{data: data[:0], broken: true, err: err}
	}
	if b.compressed() {
		n, err = xpress.Decompress(data, stored[:n])
		return contents{data: data[:n], broken: err != nil}
	}
	return contents{data: data[:n], broken: n < size}
}
