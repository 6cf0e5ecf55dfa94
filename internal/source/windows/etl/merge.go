package etl

import (
	"context"
	"iter"
	"math"
	"math/bits"
	"slices"
	"sync"
	"time"

	"leaktrace/event"
	"leaktrace/internal/source/windows/wire"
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

	scanner  scanner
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
		heads := newTournament(len(streams))
		first := head{order: finished}
		for i, s := range streams {
			first = heads.set(i, s.advance())
		}
		for first.order != finished && m.err == nil {
			s := streams[first.stream]
			if !yield(&s.record) {
				return
			}
			first = heads.set(first.stream, s.advance())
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
			streams = append(streams, &stream{
				merge: m, file: f, buffers: buffers,
				leap: f.header.clock.Span(time.Second), ready: make(chan contents, 1),
			})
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
	}
}

// advance moves to the next record and returns its place in the order: by time
// and, within one tick, a stack after the event that another processor logged.
func (s *stream) advance() uint64 {
	if !s.next() {
		return finished
	}
	order := uint64(max(s.record.Ticks, 0)) << 1
	if s.record.Provider == wire.StackWalk {
		order++
	}
	return order
}

// finished is the order of a stream that has no more records.
const finished = math.MaxUint64

type head struct {
	order  uint64
	stream int
}

// tournament is a binary tree whose leaves are the streams and whose nodes hold the first of their
// children. Unlike a heap it needs no branch that depends on the data, which counts once for every record.
type tournament []head

func newTournament(streams int) tournament {
	return slices.Repeat(tournament{{order: finished}}, 2<<bits.Len(uint(max(streams, 1)-1)))
}

// set gives a stream a new order and returns the first of all streams. The lower stream wins a tie.
func (t tournament) set(stream int, order uint64) head {
	for i := uint(len(t)/2 + stream); i > 1; i /= 2 {
		t[i] = head{order, stream}
		rival := t[i^1]
		_, loses := bits.Sub64(rival.order, order, uint64(i&1))
		order ^= (order ^ rival.order) & -loses
		stream ^= (stream ^ rival.stream) & -int(loses)
	}
	return head{order, stream}
}
