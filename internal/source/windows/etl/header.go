package etl

import (
	"errors"
	"fmt"
	"time"

	"leaktrace/internal/source/windows/wire"
)

// HeadSize is how much of a file Recognize needs.
const HeadSize = 512

// Bits of the log file mode.
const (
	modeCircular = 0x2
	modeMemory   = 0x400
	modeRelogged = 0x10000
)

// logHeader is the TRACE_LOGFILE_HEADER in a file's first record.
type logHeader struct {
	// clock counts from start.
	clock wire.Clock
	// end is zero in a file that was never closed.
	start, end, boot        time.Time
	os                      string
	mode                    uint32
	bufferSize, maxSize     int64
	buffersWritten          int64
	eventsLost, buffersLost int64
}

// The size of the log header with 32-bit pointers, and of its part after the time zone.
const (
	logHeaderSize = 272
	logHeaderTail = 32
)

// Recognize reports whether head opens an ETL file: a buffer whose first record is a log header.
func Recognize(head []byte) bool {
	if len(head) < bufferHeader+messageHeader {
		return false
	}
	first := head[bufferHeader:]
	size := le.Uint16(first[4:])
	return kinds[first[2]].header == systemHeader && first[3]&markHeader == markHeader &&
		first[6] == wire.OpLogHeader && groups[first[7]] == wire.Header &&
		size >= systemHeader+logHeaderSize && le.Uint32(head) >= bufferHeader+uint32(size)
}

func parseLogHeader(head []byte) (logHeader, error) {
	switch {
	case len(head) == 0:
		return logHeader{}, errors.New("the file is empty: record or copy it again")
	case !Recognize(head):
		return logHeader{}, errors.New("not an ETL file: it does not begin with a log header")
	}
	first := head[bufferHeader:]
	size := logHeaderSize + 2*(int(kinds[first[2]].pointer)-4)
	if len(first) < systemHeader+size {
		return logHeader{}, errors.New("the file ends inside its log header: record or copy it again")
	}
	p := first[systemHeader:][:size]
	tail := p[size-logHeaderTail:]
	h := logHeader{
		clock:          wire.Clock{Origin: wire.Ticks(le.Uint64(first[16:]))},
		boot:           fileTime(tail),
		start:          fileTime(tail[16:]),
		end:            fileTime(p[16:]),
		os:             fmt.Sprintf("Windows %d.%d.%d", p[4], p[5], le.Uint32(p[8:])),
		mode:           le.Uint32(p[32:]),
		bufferSize:     int64(le.Uint32(p)),
		maxSize:        int64(le.Uint32(p[28:])) << 20,
		buffersWritten: int64(le.Uint32(p[36:])),
		eventsLost:     int64(le.Uint32(p[48:])),
		buffersLost:    int64(le.Uint32(tail[28:])),
	}
	const systemTime, cycleCounter = 2, 3
	switch le.Uint32(tail[24:]) {
	case systemTime:
		h.clock.Frequency = fileTimeFrequency
	case cycleCounter:
		h.clock.Frequency = int64(le.Uint32(p[52:])) * 1e6
	default:
		h.clock.Frequency = int64(le.Uint64(tail[8:]))
	}
	switch {
	case h.clock.Frequency <= 0 || h.clock.Origin < 0 || h.clock.Origin > maxOrigin:
		return h, errors.New("the log header is damaged: it describes no usable clock")
	case h.bufferSize > MaxBufferSize:
		return h, fmt.Errorf("the log header gives buffers of %d bytes, and the limit is %d", h.bufferSize, MaxBufferSize)
	}
	return h, nil
}

// maxOrigin leaves room to add spans to a raw time without overflow.
const maxOrigin = 1 << 61

const fileTimeFrequency = 10_000_000

// fileTime reads a FILETIME, of which 0 means none.
func fileTime(b []byte) time.Time {
	const secondsBeforeUnix = 11_644_473_600
	t := le.Uint64(b)
	if t == 0 {
		return time.Time{}
	}
	return time.Unix(int64(t/fileTimeFrequency)-secondsBeforeUnix, int64(t%fileTimeFrequency)*100).UTC()
}

// ticksAt returns the raw time of a moment.
func (h *logHeader) ticksAt(t time.Time) wire.Ticks {
	if t.Before(h.start) {
		return h.clock.Origin - h.clock.Span(h.start.Sub(t))
	}
	return h.clock.Origin + h.clock.Span(t.Sub(h.start))
}

// timeAt returns the moment of a raw time.
func (h *logHeader) timeAt(t wire.Ticks) time.Time {
	if t < h.clock.Origin {
		back := wire.Clock{Origin: t, Frequency: h.clock.Frequency}
		return h.start.Add(-time.Duration(back.Time(h.clock.Origin)))
	}
	return h.start.Add(time.Duration(h.clock.Time(t)))
}
