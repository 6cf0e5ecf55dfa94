package etl

import (
	"context"
	"iter"
	"sync"

	"leaktrace/etw/internal/decode"
	"leaktrace/etw/internal/wire"
	"leaktrace/event"
)

// lossSink hears of missing records, in order with those that are there. A decode.Decoder is one.
type lossSink interface {
	Loss(event.Loss)
	MarkLoss(buffers bool)
	Gap(until wire.Ticks)
}

// merge is one pass over the records of some files in time order.
type merge struct {
	ctx    context.Context
	files  []*file
	losses lossSink

	// bytes is the size of the buffers read to their end.
	bytes int64
	// err is why the pass stopped early.
	err error

	requests chan request
	ended    map[*file]bool
}

// request asks for a stream's next buffer, in memory that the stream is done with.
type request struct {
	stream *stream
	buffer buffer
	spare  []byte
}

// records yields each record, which is valid until the next.
func (m *merge) records() iter.Seq[*wire.Record] {
	return func(yield func(*wire.Record) bool) {
		streams, stop := m.readAhead()
		defer stop()
		var heads heap
		for i, s := range streams {
			if s.next() {
				heads = append(heads, head{s.order(), i})
			}
		}
		for i := len(heads)/2 - 1; i >= 0; i-- {
			heads.sink(i)
		}
		for len(heads) > 0 && m.err == nil {
			s := streams[heads[0].stream]
			if !yield(&s.record) {
				return
			}
			if s.next() {
				heads[0].order = s.order()
			} else {
				heads[0], heads = heads[len(heads)-1], heads[:len(heads)-1]
			}
			heads.sink(0)
		}
		for _, f := range m.files {
			m.reportTruncation(f)
		}
	}
}

// readAhead starts a goroutine that keeps each stream's next buffer read and decompressed.
func (m *merge) readAhead() (streams []*stream, stop func()) {
	for _, f := range m.files {
		for _, buffers := range f.cpus {
			streams = append(streams, &stream{merge: m, file: f, buffers: buffers, ready: make(chan contents, 1)})
		}
	}
	m.ended = map[*file]bool{}
	// A stream has one request out at a time, so no send blocks.
	m.requests = make(chan request, len(streams))
	for _, s := range streams {
		m.requests <- request{stream: s, buffer: s.buffers[0]}
	}
	var reader sync.WaitGroup
	reader.Go(func() {
		var l loader
		for r := range m.requests {
			r.stream.ready <- l.load(r.stream.file, r.buffer, r.spare)
		}
	})
	return streams, func() {
		close(m.requests)
		reader.Wait()
	}
}

// fail ends the pass if err is set or the context has ended, and reports whether the pass has failed.
func (m *merge) fail(err error) bool {
	if err == nil {
		err = m.ctx.Err()
	}
	if m.err == nil {
		m.err = err
	}
	return m.err != nil
}

func (m *merge) reportTruncation(f *file) {
	if m.ended[f] || m.err != nil {
		return
	}
	m.ended[f] = true
	if detail := f.truncation(); detail != "" {
		m.losses.Loss(event.Loss{Cause: event.Truncated, Detail: detail})
		m.losses.Gap(decode.Forever)
	}
}

// order sorts by time and, within one tick, puts a stack after the event that another processor logged.
func (s *stream) order() uint64 {
	order := uint64(max(s.record.Ticks, 0)) << 1
	if s.record.Provider == wire.StackWalk {
		order++
	}
	return order
}

// heap is a binary heap of streams. It is written out because it runs once for every record.
type heap []head

type head struct {
	order  uint64
	stream int
}

func (a head) before(b head) bool {
	return a.order < b.order || a.order == b.order && a.stream < b.stream
}

func (h heap) sink(i int) {
	for child := 2*i + 1; child < len(h); i, child = child, 2*child+1 {
		if child+1 < len(h) && h[child+1].before(h[child]) {
			child++
		}
		if !h[child].before(h[i]) {
			return
		}
		h[i], h[child] = h[child], h[i]
	}
}
