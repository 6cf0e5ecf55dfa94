// Package reorder puts the records of live sessions in time order, in bounded memory.
//
// Windows hands over each CPU's buffer when it fills or a timer fires, so records arrive
// as ordered runs that overlap in time. They are appended as they come and merged later.
package reorder

import (
	"container/heap"
	"sync"
	"sync/atomic"

	"leaktrace/internal/source/windows/wire"
)

const (
	// chunkSize is the unit of memory, far above the 64 KiB that ETW allows a record.
	chunkSize = 1 << 20
	// batch is the most that one Release emits before it looks for new arrivals.
	batch = 4096
)

type chunk struct {
	bytes [chunkSize]byte
	// users counts the runs in it, plus one while it is being filled.
	users int
}

var spareChunks = sync.Pool{New: func() any { return new(chunk) }}

// Window holds records until no older one is to be expected. Any goroutine
// may use Open, Close, Dropped and a Feed; the other methods belong to one reader.
type Window struct {
	limit int64
	used  atomic.Int64

	mu       sync.Mutex
	room     sync.Cond
	feeds    map[*Feed]struct{}
	filling  *chunk
	filled   int32
	previous wire.Ticks
	arrived  []run
	dropped  int64
	closed   bool

	merging runs
	taken   uint64
	record  wire.Record
	newest  wire.Ticks
	late    int64
}

// New returns a Window that holds up to mebibytes of records, which must be at least 8.
func New(mebibytes int) *Window {
	w := &Window{limit: int64(mebibytes), feeds: map[*Feed]struct{}{}}
	w.room.L = &w.mu
	return w
}

// Close drops whatever comes from now on, and frees the feeds that wait for room.
func (w *Window) Close() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.closed = true
	w.room.Broadcast()
}

// Dropped returns the number of records that found the window full since the last call.
func (w *Window) Dropped() (count int64) {
	w.mu.Lock()
	defer w.mu.Unlock()
	count, w.dropped = w.dropped, 0
	return count
}

// Late returns the number of records that were emitted after a newer one since the last call.
func (w *Window) Late() (count int64) {
	count, w.late = w.late, 0
	return count
}

// Newest returns the latest time in any record emitted so far.
func (w *Window) Newest() wire.Ticks { return w.newest }

// Release emits records up to the given time, oldest first, and ties in order of arrival.
// When memory runs short it goes past that time, since a record that may be out of order
// is better than one that is lost. It reports whether it should be called again at once.
func (w *Window) Release(until wire.Ticks, emit func(*wire.Record)) (more bool) {
	w.takeArrivals()
	for range batch {
		if len(w.merging) == 0 || w.merging[0].ticks > until && w.used.Load() <= w.limit*3/4 {
			return false
		}
		r := &w.merging[0]
		r.at += unpack(r.chunk.bytes[r.at:], &w.record)
		if w.record.Ticks < w.newest {
			w.late++
		}
		w.newest = max(w.newest, w.record.Ticks)
		emit(&w.record)
		if r.at < r.end {
			r.ticks = ticksOf(r.chunk.bytes[r.at:])
			heap.Fix(&w.merging, 0)
			continue
		}
		w.mu.Lock()
		w.leave(r.chunk)
		w.mu.Unlock()
		w.merging.removeFirst()
	}
	return true
}

func (w *Window) takeArrivals() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, r := range w.arrived {
		w.taken++
		r.order = w.taken
		w.merging.add(r)
	}
	clear(w.arrived)
	w.arrived = w.arrived[:0]
}

// append stores a record in the chunk being filled, which has room.
func (w *Window) append(r *wire.Record) {
	at := w.filled
	w.filled += pack(w.filling.bytes[at:], r)
	if last := len(w.arrived) - 1; last >= 0 && at > 0 && r.Ticks >= w.previous {
		w.arrived[last].end = w.filled
	} else {
		w.arrived = append(w.arrived, run{chunk: w.filling, at: at, end: w.filled, ticks: r.Ticks})
		w.filling.users++
	}
	w.previous = r.Ticks
}

func (w *Window) startChunk() {
	if w.filling != nil {
		w.leave(w.filling)
	}
	w.filling = spareChunks.Get().(*chunk)
	w.filling.users, w.filled = 1, 0
	w.used.Add(1)
}

func (w *Window) leave(c *chunk) {
	if c.users--; c.users > 0 {
		return
	}
	spareChunks.Put(c)
	w.used.Add(-1)
	w.room.Broadcast()
}
