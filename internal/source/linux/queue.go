//go:build linux

package linux

import (
	"sync"

	"leaktrace/event"
)

// mostQueued bounds the events that wait. Past it the rings fill, and the kernel counts what is lost.
const mostQueued = 1 << 17

// queue holds a tracker's events until those of the .NET runtimes, which arrive later, can be put among them.
type queue struct {
	mu      sync.Mutex
	changed *sync.Cond
	events  []event.Event
	// whole is the time up to which every event has been added.
	whole  event.Time
	closed bool

	// turn admits one goroutine at a time to the sink.
	turn sync.Mutex
	sink event.Sink
}

func newQueue() *queue {
	q := new(queue)
	q.changed = sync.NewCond(&q.mu)
	return q
}

func (q *queue) add(events []event.Event, whole event.Time, last bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.events, q.whole, q.closed = append(q.events, events...), whole, last
	q.changed.Broadcast()
	for len(q.events) > 2*mostQueued && !last {
		q.changed.Wait()
	}
}

// await returns once the queue has moved past a time, or is closed.
func (q *queue) await(after event.Time) (whole event.Time, closed bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for q.whole <= after && !q.closed {
		q.changed.Wait()
	}
	return q.whole, q.closed
}

// release passes on the events up to a time, and any that there is no room for. Then it passes on another source's event, if given.
func (q *queue) release(until event.Time, other event.Event) {
	q.turn.Lock()
	defer q.turn.Unlock()
	q.mu.Lock()
	n := max(0, len(q.events)-mostQueued)
	for n < len(q.events) && q.events[n].Head().Time <= until {
		n++
	}
	due := q.events[:n]
	if q.events = q.events[n:]; n > 0 {
		q.changed.Broadcast()
	}
	q.mu.Unlock()
	for _, e := range due {
		q.sink(e)
	}
	if clear(due); other != nil {
		q.sink(other)
	}
}
