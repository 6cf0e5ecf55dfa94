package etl

import (
	"iter"
	"slices"
	"time"

	"leaktrace/internal/source/windows/decode"
	"leaktrace/internal/source/windows/wire"
)

// scanner reads single buffers out of order. It passes over damage, which reading in order reports.
type scanner struct {
	loader
	data []byte
}

func (s *scanner) records(f *file, b buffer) iter.Seq[*wire.Record] {
	return func(yield func(*wire.Record) bool) {
		s.data = s.load(f, b, s.data).data
		var r wire.Record
		for at := 0; at < len(s.data); {
			size := parseRecord(s.data[at:], &r)
			if size == 0 || r.Ticks > 0 && r.Ticks >= f.earliest && r.Ticks <= f.latest && !yield(&r) {
				return
			}
			at += size
		}
	}
}

// firstTicks returns the time of a buffer's first record, or 0.
func (s *scanner) firstTicks(f *file, b buffer) wire.Ticks {
	for r := range s.records(f, b) {
		return r.Ticks
	}
	return 0
}

// survey is what the first and last buffers of each processor tell of a file.
type survey struct {
	kernel bool
	// startRundown says that the list of processes or threads that opens a session is there.
	startRundown bool
	first        wire.Ticks
}

func (f *file) survey(s *scanner) survey {
	found := survey{first: f.header.clock.Origin}
	for _, buffers := range f.cpus {
		if first := s.firstTicks(f, buffers[0]); first != 0 {
			found.first = min(found.first, first)
		}
		for _, b := range slices.Compact([]buffer{buffers[0], buffers[len(buffers)-1]}) {
			for r := range s.records(f, b) {
				found.note(r)
			}
		}
	}
	return found
}

func (s *survey) note(r *wire.Record) {
	switch r.Provider {
	case wire.Process, wire.Thread, wire.Image:
		s.kernel, s.startRundown = true, s.startRundown || r.ID == wire.OpRundownStart
	case wire.Object:
		s.kernel = true
	case wire.Header:
		s.kernel = s.kernel || r.ID == wire.OpNewMask || r.ID == wire.OpOldMask
	}
}

// wrapped reports whether a circular file has overwritten any of its buffers.
func (f *file) wrapped() bool {
	if f.header.mode&modeCircular == 0 || !f.full() {
		return false
	}
	// Buffers are numbered from 1 after the header's, so a number that high means that some are gone.
	// Each processor may have taken one that it never wrote.
	spare := int64(len(f.cpus))
	for _, buffers := range f.cpus {
		if buffers[len(buffers)-1].sequence >= f.buffers+spare {
			return true
		}
	}
	return f.header.buffersWritten > f.buffers+int64(len(f.holes))
}

// full reports whether a circular file can have reached its maximum size.
// A smaller one may have been cut short since, unless it still has the first buffer that was written.
func (f *file) full() bool {
	if f.size+f.header.bufferSize >= f.header.maxSize {
		return true
	}
	for _, buffers := range f.cpus {
		if buffers[0].sequence == 1 && !buffers[0].holdsLogHeader() {
			return false
		}
	}
	return true
}

// minRingBuffers is fewer buffers than any ring that a recorder keeps by default.
const minRingBuffers = 32

// wholeFrom returns the time from which no record of the file has been overwritten, or 0 if none was.
func (f *file) wholeFrom(s *scanner, found survey) wire.Ticks {
	// Merging, or saving a ring from memory, leaves no mark of wrapping in the header.
	suspect := f.header.mode&(modeRelogged|modeMemory) != 0 && found.kernel && !found.startRundown && f.buffers >= minRingBuffers
	wrapped := f.wrapped()
	if !wrapped && !suspect {
		return 0
	}
	var lastStart, lastBusyStart, busiestStart wire.Ticks
	var most int
	firstFlush := decode.Forever
	for _, buffers := range f.cpus {
		if buffers[0].holdsLogHeader() {
			continue
		}
		start := s.firstTicks(f, buffers[0])
		lastStart = max(lastStart, start)
		if len(buffers) > most {
			most, busiestStart = len(buffers), start
		}
		if len(buffers) > 1 {
			lastBusyStart = max(lastBusyStart, start)
			firstFlush = min(firstFlush, max(start, s.firstTicks(f, buffers[1])))
		}
	}
	// Buffers are overwritten in the order of their flushing. So nothing is missing after the
	// first flush that survives, however late an idle processor logged its first record.
	whole := min(lastStart, firstFlush)
	if wrapped {
		return max(whole, lastBusyStart)
	}
	// Without wrapping, the busiest processor's records would begin with the session.
	if busiestStart-f.header.clock.Origin > f.header.clock.Span(time.Second) || found.first < f.header.clock.Origin {
		return whole
	}
	return 0
}
