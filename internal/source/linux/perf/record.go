// Package perf follows chosen threads' system calls with perf_event_open(2). It opens no machine-wide event.
package perf

import (
	"bytes"
	"encoding/binary"
	"errors"
)

var le = binary.LittleEndian

// Kind is a record's type, as the kernel numbers it.
type Kind uint32

// The kinds that are asked for.
const (
	Lost   Kind = 2
	Comm   Kind = 3
	Exit   Kind = 4
	Fork   Kind = 7
	Sample Kind = 9
	Mmap   Kind = 10
)

const (
	headerSize = 8
	// trailerSize is the pid, tid and time that end every record but a sample.
	trailerSize = 16
	miscExec    = 1 << 13
)

// Record is one entry of a ring. Its slices lie in the ring, and are valid until the next record is read.
type Record struct {
	Kind Kind
	// Time is by CLOCK_MONOTONIC.
	Time     int64
	PID, TID uint32

	// Tracepoint is a sample's data, Chain its return addresses by frame pointers, and Registers and Stack are set if they were asked for.
	Tracepoint, Chain, Registers, Stack []byte

	// Parent and ParentTID made the task of a Fork.
	Parent, ParentTID uint32
	// Name is a Comm's name or a Mmap's path. Exec marks the Comm of a new program.
	Name string
	Exec bool
	// Start, Length, Offset, Device and Inode describe a Mmap, which is of executable memory.
	Start, Length, Offset, Device, Inode uint64
	// Generation tells apart the files that have had one inode.
	Generation uint32
	// Lost counts the records that found the ring full.
	Lost uint64
}

var errShort = errors.New("a perf record is shorter than its fields")

// fields reads a record in order. Past its end it yields zeroes and sets short.
type fields struct {
	data  []byte
	short bool
}

func (f *fields) take(n uint64) []byte {
	if n > uint64(len(f.data)) {
		f.data, f.short = nil, true
		return nil
	}
	taken := f.data[:n]
	f.data = f.data[n:]
	return taken
}

func (f *fields) uint64() uint64 {
	if b := f.take(8); b != nil {
		return le.Uint64(b)
	}
	return 0
}

func (f *fields) uint32() uint32 {
	if b := f.take(4); b != nil {
		return le.Uint32(b)
	}
	return 0
}

func (f *fields) text() string {
	text, _, _ := bytes.Cut(f.data, []byte{0})
	return string(text)
}

// Parse reads a whole record. A sample that has registers has so many bytes of them.
func (r *Record) Parse(data []byte, registerBytes uint64) error {
	if len(data) < headerSize+trailerSize {
		return errShort
	}
	*r = Record{Kind: Kind(le.Uint32(data))}
	f := fields{data: data[headerSize:]}
	if r.Kind != Sample {
		f.data, r.Time = data[headerSize:len(data)-trailerSize], int64(le.Uint64(data[len(data)-8:]))
	}
	switch r.Kind {
	case Sample:
		r.PID, r.TID, r.Time = f.uint32(), f.uint32(), int64(f.uint64())
		r.Chain = f.take(8 * min(f.uint64(), uint64(len(data))))
		r.Tracepoint = f.take(uint64(f.uint32()))
		// Only the events that make something have the rest. A thread with no user half has neither.
		if len(f.data) > 0 && f.uint64() != 0 {
			r.Registers = f.take(registerBytes)
			if r.Stack = f.take(f.uint64()); len(r.Stack) > 0 {
				r.Stack = r.Stack[:min(f.uint64(), uint64(len(r.Stack)))]
			}
		}
	case Fork, Exit:
		r.PID, r.Parent, r.TID, r.ParentTID = f.uint32(), f.uint32(), f.uint32(), f.uint32()
	case Comm:
		r.PID, r.TID, r.Exec = f.uint32(), f.uint32(), le.Uint16(data[4:])&miscExec != 0
		r.Name = f.text()
	case Mmap:
		r.PID, r.TID, r.Start, r.Length, r.Offset = f.uint32(), f.uint32(), f.uint64(), f.uint64(), f.uint64()
		r.Device, r.Inode, r.Generation = f.uint64(), f.uint64(), uint32(f.uint64())
		f.take(8) // the protection and the flags
		r.Name = f.text()
	case Lost:
		f.take(8)
		r.Lost = f.uint64()
	}
	if f.short {
		return errShort
	}
	return nil
}
