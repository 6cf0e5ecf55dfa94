package eventpipe

import (
	"container/heap"
	"unsafe"

	"leaktrace/event"
)

// held is an event that waits for its turn. It holds no pointer, so the collector skips it.
type held struct {
	time         event.Time
	thread       event.TID
	kind, stack  uint32
	offset, size uint32
}

// block is an event block's body and the events found in it.
type block struct {
	body   []byte
	events []held
	// loss stands for all gaps in the block, and precedes events[lossAt].
	loss   event.Loss
	lossAt int
	runs   int
}

func (b *block) bytes() int { return cap(b.body) + cap(b.events)*int(unsafe.Sizeof(held{})) }

// run is the part events[from:to] of a block, in time order.
type run struct {
	block    *block
	from, to int
	// time is that of events[from]; arrival keeps the stream's order among equal times.
	time    event.Time
	arrival int64
}

func (r *run) before(other *run) bool {
	return r.time < other.time || r.time == other.time && r.arrival < other.arrival
}

type runHeap []*run

func (h runHeap) Len() int           { return len(h) }
func (h runHeap) Less(i, j int) bool { return h[i].before(h[j]) }
func (h runHeap) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (h *runHeap) Push(r any)        { *h = append(*h, r.(*run)) }
func (h *runHeap) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}

// queue puts events in time order. The runtime writes one thread's events after another's.
type queue struct {
	runs     runHeap
	arrivals int64
	bytes    int
	spare    []*block
}

func (q *queue) emptyBlock() *block {
	if len(q.spare) == 0 {
		return &block{}
	}
	b := q.spare[len(q.spare)-1]
	q.spare = q.spare[:len(q.spare)-1]
	*b = block{body: b.body[:0], events: b.events[:0]}
	return b
}

// add takes over b, which may hold no events.
func (q *queue) add(b *block) {
	if len(b.events) == 0 {
		q.spare = append(q.spare, b)
		return
	}
	q.bytes += b.bytes()
	from := 0
	for to := 1; to <= len(b.events); to++ {
		if to == len(b.events) || b.events[to].time < b.events[to-1].time {
			q.arrivals++
			b.runs++
			heap.Push(&q.runs, &run{b, from, to, b.events[from].time, q.arrivals})
			from = to
		}
	}
}

// release hands deliver every event up to the time limit, as stretches of blocks.
func (q *queue) release(limit event.Time, deliver func(b *block, from, to int)) {
	for len(q.runs) > 0 && q.runs[0].time <= limit {
		first := q.runs[0]
		b, from, end := first.block, first.from, q.lastTimeOfFirst(limit)
		for first.from++; first.from < first.to && b.events[first.from].time <= end; {
			first.from++
		}
		deliver(b, from, first.from)
		if first.from < first.to {
			first.time = b.events[first.from].time
			heap.Fix(&q.runs, 0)
			continue
		}
		heap.Pop(&q.runs)
		if b.runs--; b.runs == 0 {
			q.bytes -= b.bytes()
			q.spare = append(q.spare, b)
		}
	}
}

// lastTimeOfFirst says how far the first run can go before another run's turn.
func (q *queue) lastTimeOfFirst(limit event.Time) event.Time {
	for _, rival := range q.runs[1:min(3, len(q.runs))] {
		limit = min(limit, rival.time-1)
	}
	return limit
}
