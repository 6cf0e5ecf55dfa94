package etl

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"time"

	"leaktrace/internal/source/windows/wire"
)

// Input is an open ETL file.
type Input struct {
	// Name is for messages.
	Name string
	Data io.ReaderAt
	Size int64
}

// file is an Input with the places of its buffers.
type file struct {
	io.ReaderAt
	name   string
	size   int64
	header logHeader
	// cpus holds each processor's buffers, oldest first. The buffer of the log header counts
	// as a processor of its own, since a ring saved from memory can be older than its header.
	cpus    [][]buffer
	buffers int64
	// holes are the stretches in which no buffer could be found, in file order.
	holes []hole
	// cut says that the file ends inside a buffer.
	cut bool
	// A record timed outside these bounds is damaged.
	earliest, latest wire.Ticks
	// foreign is the recording's own header, if this file's raw times must be converted to its clock.
	foreign *logHeader
}

type hole struct{ from, to int64 }

func indexFile(in Input) (*file, error) {
	f := &file{ReaderAt: in.Data, name: in.Name, size: in.Size}
	head, err := f.read(make([]byte, HeadSize), 0)
	if err != nil {
		return nil, err
	}
	if f.header, err = parseLogHeader(head); err != nil {
		return nil, err
	}
	// The margins are wide: a ring in memory can be far older than its header, and the wall clock can be set.
	const day = 24 * time.Hour
	h := &f.header
	f.earliest, f.latest = h.ticksAt(h.start.Add(-365*day)), h.ticksAt(h.start.Add(365*day))
	if h.end.After(h.start) {
		f.latest = h.ticksAt(h.end.Add(7 * day))
	}
	return f, f.findBuffers()
}

// read fills b from offset, or as much of it as the file has.
func (f *file) read(b []byte, offset int64) ([]byte, error) {
	n, err := f.ReadAt(b, offset)
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return b[:n], err
}

func (f *file) findBuffers() error {
	byCPU := map[int][]buffer{}
	scratch := make([]byte, 1<<14)
	// searchFrom is inside the last good buffer, since its size may be what is damaged.
	searchFrom := int64(bufferHeader)
	for offset := int64(0); offset != f.size; {
		header, err := f.read(scratch[:bufferHeader], offset)
		if err != nil {
			return err
		}
		if len(header) == bufferHeader {
			if b := parseBuffer(header, offset); b.valid() {
				if f.buffers++; f.buffers > MaxBuffers {
					return fmt.Errorf("the file has more than the limit of %d buffers: record less at a time", MaxBuffers)
				}
				byCPU[b.stream()] = append(byCPU[b.stream()], b)
				offset, searchFrom = b.end(), offset+bufferHeader
				continue
			}
		}
		if offset, err = f.skipDamage(scratch, searchFrom, offset); err != nil {
			return err
		}
	}
	for _, cpu := range slices.Sorted(maps.Keys(byCPU)) {
		slices.SortStableFunc(byCPU[cpu], func(a, b buffer) int { return cmp.Compare(a.sequence, b.sequence) })
		f.cpus = append(f.cpus, byCPU[cpu])
	}
	return nil
}

// skipDamage returns the offset of the first buffer from searchFrom on, given that there is none at expected.
func (f *file) skipDamage(scratch []byte, searchFrom, expected int64) (int64, error) {
	const probe = bufferHeader + messageHeader
	blank := true
	for offset := searchFrom; ; offset += int64(len(scratch) - probe + 1) {
		chunk, err := f.read(scratch, offset)
		if err != nil {
			return 0, err
		}
		for i, c := range chunk {
			at := offset + int64(i)
			blank = blank && (c == 0 || at < expected)
			if i+probe <= len(chunk) && f.opensBuffer(chunk[i:]) {
				f.holes = append(f.holes, hole{min(expected, at), at})
				return at, nil
			}
		}
		if len(chunk) < len(scratch) {
			break
		}
	}
	// A blank tail is room that a preallocated file never used.
	if f.cut = f.size-expected < bufferHeader; !f.cut && !blank {
		f.holes = append(f.holes, hole{expected, f.size})
	}
	return f.size, nil
}

// opensBuffer is stricter than buffer.valid, because it is tried on every byte of a damaged stretch.
func (f *file) opensBuffer(data []byte) bool {
	if size := int64(le.Uint32(data)); size <= bufferHeader || size > 2*f.header.bufferSize {
		return false
	}
	b, first := parseBuffer(data, 0), data[bufferHeader:]
	if b.compressed() {
		// After the first word of flags; a record's first bytes have nothing to be copied from.
		first = first[4:]
	} else if int64(b.size) != f.header.bufferSize {
		return false
	}
	const maxType = 15
	return b.valid() && b.used > bufferHeader && int64(b.used) <= f.header.bufferSize &&
		b.sequence>>32 == 0 && le.Uint16(data[54:]) <= maxType && (first[3]&markHeader == markHeader || first[3] == markMessage)
}

// holeBetween reports whether a lost buffer may have lain between two offsets.
func (f *file) holeBetween(from, to int64) bool {
	if to < from {
		// A circular log went back to its start.
		return len(f.holes) > 0
	}
	i, _ := slices.BinarySearchFunc(f.holes, from+1, func(h hole, offset int64) int { return cmp.Compare(h.to, offset) })
	return i < len(f.holes) && f.holes[i].from <= to
}

// truncation says why the file seems to stop before its end, or returns "".
func (f *file) truncation() string {
	h := &f.header
	switch {
	case f.cut:
		return fmt.Sprintf("%s ends in the middle of a buffer, after %d bytes.", f.name, f.size)
	case h.end.IsZero():
		return fmt.Sprintf("%s was never closed: its recording was still running, or the machine stopped.", f.name)
	case f.buffers < h.buffersWritten && len(f.holes) == 0 && !f.wrapped():
		return fmt.Sprintf("%s holds only %d of the %d buffers that were written.", f.name, f.buffers, h.buffersWritten)
	}
	return ""
}

// convert moves one of the file's raw times to the recording's clock.
func (f *file) convert(t wire.Ticks) wire.Ticks {
	if f.foreign == nil {
		return t
	}
	return f.foreign.ticksAt(f.header.timeAt(t))
}

// rebase converts the times in a record.
func (f *file) rebase(r *wire.Record) {
	r.Ticks = f.convert(r.Ticks)
	if r.Provider == wire.StackWalk && r.ID != wire.OpKeyDelete && r.ID != wire.OpKeyRundown && len(r.Payload) >= 8 {
		le.PutUint64(r.Payload, uint64(f.convert(wire.Ticks(le.Uint64(r.Payload)))))
	}
}
