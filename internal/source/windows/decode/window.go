package decode

import (
	"encoding/binary"
	"unsafe"

	"leaktrace/event"
	"leaktrace/internal/source/windows/wire"
)

// MaxFrames bounds the frames kept from one stack record. Windows logs at most 256.
const MaxFrames = 1024

// The window's bounds, about 17 MiB in all. When one is reached the oldest event stops waiting.
const (
	maxHeldEvents  = 1 << 16
	maxHeldPayload = 1 << 22
	maxHeldFrames  = 1 << 20
)

// threadBuckets is enough that live threads, whose ids are dense multiples of 4, seldom share one.
const threadBuckets = 1 << 14

// entry is a record that waits in the window, for its stack or for older ones.
type entry struct {
	// ticks is the record's own time and at its place in the order.
	ticks, at wire.Ticks
	// previous numbers the next older entry in the thread's bucket.
	previous uint64
	// frameMark is where the frames stored since this entry came begin.
	frameMark uint32
	// user also holds a stack that came whole.
	payload, kernel, user span
	pid, tid              uint32
	id                    uint16
	provider              wire.Provider
	version, pointerSize  uint8
	wantsStack, borrowed  bool
	// passed is set once the thread has been back to user mode, or has gone:
	// neither this entry nor an older one can borrow a later user half.
	passed bool
}

// window is a queue of entries, numbered from 1, with the memory that they refer to.
type window struct {
	entries     []entry
	first, next uint64
	payload     arena[byte]
	frames      arena[event.Address]
	// newest numbers the latest entry of the threads in each bucket.
	newest *[threadBuckets]uint64
}

func newWindow() window {
	return window{
		entries: make([]entry, 64), first: 1, next: 1,
		payload: arena[byte]{items: make([]byte, 1<<10)},
		frames:  arena[event.Address]{items: make([]event.Address, 1<<10)},
		newest:  new([threadBuckets]uint64),
	}
}

func (w *window) empty() bool             { return w.first == w.next }
func (w *window) oldest() *entry          { return w.at(w.first) }
func (w *window) at(number uint64) *entry { return &w.entries[number&uint64(len(w.entries)-1)] }

func (w *window) bucket(tid uint32) *uint64 { return &w.newest[tid/4%threadBuckets] }

// fits doubles each size because an arena may have to skip to its start.
func (w *window) fits(payload, frames int) bool {
	return w.next-w.first < maxHeldEvents &&
		w.payload.used()+2*payload <= maxHeldPayload && w.frames.used()+2*frames <= maxHeldFrames
}

func (w *window) push(r *wire.Record, at wire.Ticks) *entry {
	if int(w.next-w.first) == len(w.entries) {
		w.entries = doubled(w.entries)
	}
	e := w.at(w.next)
	*e = entry{}
	e.ticks, e.at, e.frameMark = r.Ticks, at, w.frames.end
	e.id, e.provider, e.version, e.pointerSize = r.ID, r.Provider, r.Version, r.PointerSize
	e.pid, e.tid = known(r.PID), known(r.TID)
	e.payload = w.payload.add(len(r.Payload))
	copy(w.payload.get(e.payload), r.Payload)
	w.next++
	return e
}

// link makes the newest entry one that the stack records of a thread can find.
func (w *window) link(tid uint32) {
	bucket := w.bucket(tid)
	w.at(w.next-1).previous, *bucket = *bucket, w.next-1
}

func (w *window) pop() {
	w.first++
	if w.empty() {
		// Starting over keeps a short queue in the processor's cache.
		w.payload.start, w.payload.end, w.frames.start, w.frames.end = 0, 0, 0, 0
		return
	}
	e := w.oldest()
	w.payload.start, w.frames.start = e.payload.start, e.frameMark
}

func (w *window) storeFrames(raw []byte, size uint8) span {
	s := w.frames.add(frameCount(raw, size))
	readFrames(w.frames.get(s), raw, size)
	return s
}

func frameCount(raw []byte, size uint8) int {
	if size == 4 {
		return min(len(raw)/4, MaxFrames)
	}
	return min(len(raw)/8, MaxFrames)
}

func readFrames(frames []event.Address, raw []byte, size uint8) {
	if size == 4 {
		for i := range frames {
			frames[i] = event.Address(binary.LittleEndian.Uint32(raw[4*i:]))
		}
		return
	}
	// Frames are most of a trace's bytes, and every system that leaktrace is built for is little-endian.
	copy(unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(frames))), 8*len(frames)), raw)
}

func known(id uint32) uint32 {
	if id == wire.NoID {
		return 0
	}
	return id
}

// span is a run of items in an arena.
type span struct{ start, length uint32 }

// arena is a ring, a power of two long, that hands out unbroken runs and frees them oldest first.
// Positions only grow, and wrap with their type.
type arena[T any] struct {
	items      []T
	start, end uint32
}

func (a *arena[T]) used() int { return int(a.end - a.start) }

func (a *arena[T]) add(n int) span {
	for a.used()+2*n > len(a.items) {
		a.items = doubled(a.items)
	}
	size := uint32(len(a.items))
	if left := size - a.end&(size-1); uint32(n) > left {
		a.end += left
	}
	a.end += uint32(n)
	return span{a.end - uint32(n), uint32(n)}
}

func (a *arena[T]) get(s span) []T {
	return a.items[s.start&uint32(len(a.items)-1):][:s.length:s.length]
}

// doubled repeats a ring, which leaves every position on the item that it had.
func doubled[T any](ring []T) []T {
	return append(append(make([]T, 0, 2*len(ring)), ring...), ring...)
}
