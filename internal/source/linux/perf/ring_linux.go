package perf

import (
	"os"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"
)

// ring is one processor's buffer, which the kernel fills from head and this process empties from tail.
type ring struct {
	fd, cpu      int
	watched      *os.File
	memory, data []byte
	control      *unix.PerfEventMmapPage
	head, tail   uint64
	// next is the record at tail, and time its time. It is put together in wrapped if it straddles the end.
	next, wrapped []byte
	time          int64
}

func newRing(fd, cpu int, memory []byte) *ring {
	return &ring{fd: fd, cpu: cpu, memory: memory, data: memory[os.Getpagesize():], control: (*unix.PerfEventMmapPage)(unsafe.Pointer(&memory[0]))}
}

// peek reports whether there is a next record.
func (r *ring) peek() bool {
	if r.tail == r.head {
		if r.head = atomic.LoadUint64(&r.control.Data_head); r.tail == r.head {
			return false
		}
	}
	// Records are aligned to 8 bytes, so a header is never split.
	rest := r.data[r.tail%uint64(len(r.data)):]
	if size := int(le.Uint16(rest[6:])); size <= len(rest) {
		r.next = rest[:size]
	} else {
		r.wrapped = append(append(r.wrapped[:0], rest...), r.data[:size-len(rest)]...)
		r.next = r.wrapped
	}
	at := len(r.next) - 8
	if Kind(le.Uint32(rest)) == Sample {
		at = headerSize + 8
	}
	r.time = int64(le.Uint64(r.next[at:]))
	return true
}

func (r *ring) advance() {
	r.tail += uint64(len(r.next))
	atomic.StoreUint64(&r.control.Data_tail, r.tail)
}
