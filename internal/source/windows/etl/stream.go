package etl

import (
	"fmt"

	"leaktrace/event"
	"leaktrace/internal/source/windows/decode"
	"leaktrace/internal/source/windows/wire"
)

// stream reads the records of one processor in one file, which are in time order.
type stream struct {
	record wire.Record
	// rest is what follows record in its buffer.
	rest []byte

	// latest is the newest time so far, in the file's own clock. A record more than leap beyond it is checked.
	latest, leap wire.Ticks
	// peekedTicks is the first time in the buffer numbered peeked.
	peeked      int
	peekedTicks wire.Ticks

	merge   *merge
	file    *file
	buffers []buffer
	// begun counts the buffers taken so far; current holds the last of them.
	begun   int
	current contents
	// ready receives the next buffer from the goroutine that reads ahead.
	ready chan contents
}

// next moves to the next record, and reports whether there is one.
func (s *stream) next() bool {
	gap := false
	for {
		if len(s.rest) > 0 {
			size := parseRecord(s.rest, &s.record)
			s.rest = s.rest[min(size, len(s.rest)):]
			if size > 0 && s.record.Ticks >= 0 && (s.record.Ticks <= s.latest+s.leap || s.leapIsSound()) {
				s.latest = max(s.latest, s.record.Ticks)
				break
			}
			s.current.broken, s.rest = true, nil
		}
		gap = s.leaveBuffer() || gap
		if !s.enterBuffer() {
			s.runDry(gap)
			return false
		}
	}
	if s.file.foreign != nil {
		s.file.rebase(&s.record)
	}
	if gap {
		s.merge.losses.Gap(s.record.Ticks)
	}
	return true
}

// leapIsSound tells a processor that was idle from a damaged time, which would hold back all that follows it.
func (s *stream) leapIsSound() bool {
	later := s.laterTicks()
	comesBack := later > s.latest && later < s.record.Ticks-s.leap
	return s.record.Ticks <= s.file.latest && (!comesBack || s.buffers[0].holdsLogHeader())
}

// laterTicks returns the time of a later record, or 0. It prefers one in the
// next buffer, since decompression can copy a wrong byte into many records.
func (s *stream) laterTicks() wire.Ticks {
	if s.begun == len(s.buffers) {
		var next wire.Record
		parseRecord(s.rest, &next)
		return next.Ticks
	}
	if s.peeked != s.begun {
		s.peeked, s.peekedTicks = s.begun, s.merge.scanner.firstTicks(s.file, s.buffers[s.begun])
	}
	return s.peekedTicks
}

// leaveBuffer reports the losses of the buffer just read, and whether records may be missing before the next.
func (s *stream) leaveBuffer() (gap bool) {
	from, to := int64(0), s.file.size
	if s.begun < len(s.buffers) {
		to = s.buffers[s.begun].offset
	}
	if s.begun > 0 {
		b := s.buffers[s.begun-1]
		from = b.offset
		if cut := s.file.cut && b.end() > s.file.size; s.current.broken && !cut {
			s.merge.losses.Loss(event.Loss{Cause: event.Damaged, Buffers: 1, Detail: fmt.Sprintf(
				"%s is damaged in the buffer at byte %d; the rest of that buffer was skipped.", s.file.name, b.offset)})
		}
		if b.flags&(flagEventsLost|flagBuffersLost) != 0 {
			s.merge.losses.MarkLoss(b.flags&flagBuffersLost != 0)
		}
		s.merge.bytes += int64(b.size)
	}
	return !s.buffers[0].holdsLogHeader() && (s.current.broken || s.file.holeBetween(from, to))
}

func (s *stream) enterBuffer() bool {
	if s.begun == len(s.buffers) {
		return false
	}
	spare := s.current.data
	select {
	case s.current = <-s.ready:
	case <-s.merge.ctx.Done():
	}
	if s.merge.fail(s.current.err) {
		return false
	}
	s.rest = s.current.data
	if s.begun++; s.begun < len(s.buffers) {
		s.merge.requests <- request{s, s.buffers[s.begun], spare}
	}
	return true
}

// runDry reports a truncated file as soon as one of its processors lacks a buffer: from
// here on the others' records are only part of what happened. A processor whose last
// buffer had room to spare may just have gone idle.
func (s *stream) runDry(gap bool) {
	if gap {
		s.merge.losses.Gap(decode.Forever)
	}
	last := s.buffers[len(s.buffers)-1]
	if s.current.broken || !last.holdsLogHeader() && int64(last.used) > s.file.header.bufferSize/2 {
		s.merge.reportTruncation(s.file)
	}
}
