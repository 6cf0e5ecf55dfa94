package eventpipe

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"sync/atomic"

	"leaktrace/event"
	"leaktrace/internal/source"
	"leaktrace/internal/source/dotnet/clr"
)

const (
	// maxHeldBytes bounds the events that wait to be ordered. The runtime's sequence points keep them under a quarter of it.
	maxHeldBytes = 64 << 20
	// maxDamageReports bounds the Loss events that say where; further damage is summed.
	maxDamageReports = 20

	endOfTime = event.Time(math.MaxInt64)
)

// Stream is the nettrace of one process, as an event.Source that can be read once.
type Stream struct {
	objects      objectReader
	header       traceHeader
	nanosPerTick float64
	records      atomic.Int64
	// latest is now, once the stream has ended.
	latest atomic.Int64
	os     atomic.Pointer[string]

	kinds     kindTable
	stacks    stackTable
	sequences sequenceTable
	queue     queue

	sink    event.Sink
	decoder clr.Decoder
	record  clr.Record
	// now is the time of the latest event passed on.
	now         event.Time
	commandLine string
	// gapCause explains missing sequence numbers.
	gapCause      event.LossCause
	damageReports int
	furtherDamage event.Loss
}

// NewStream reads the stream's header from r.
func NewStream(r io.Reader) (*Stream, error) {
	s := &Stream{objects: objectReader{in: bufio.NewReader(r)}, gapCause: event.Dropped}
	var err error
	if s.header, err = s.objects.traceHeader(); err != nil {
		if errors.Is(err, io.EOF) || errors.Is(err, errEndOfStream) {
			err = errors.New("the nettrace ends inside its header, so it holds no events: record it again")
		}
		return nil, err
	}
	s.nanosPerTick = 1e9 / float64(s.header.ticksInSecond)
	s.record.PID, s.record.PointerSize = s.header.pid, s.header.pointerSize
	return s, nil
}

// Info implements event.Source.
func (s *Stream) Info() event.Info {
	info := event.Info{Start: s.header.start, Format: "eventpipe", Records: s.records.Load(), Latest: event.Time(s.latest.Load())}
	if os := s.os.Load(); os != nil {
		info.OS = *os
	}
	return info
}

// Origin is the stream's time 0 in nanoseconds of the runtime's own clock, which on Linux is CLOCK_MONOTONIC.
func (s *Stream) Origin() int64 { return int64(float64(s.header.startTicks) * s.nanosPerTick) }

// Read implements event.Source. The first event is a sighting of the process, which
// is repeated with its name once the stream gives that, usually near the end.
func (s *Stream) Read(ctx context.Context, sink event.Sink) error {
	s.sink = sink
	s.announceProcess()
	sink(&source.Capability{Header: s.here(), ManagedStacks: true})
	for ctx.Err() == nil {
		offset := s.objects.offset.Load()
		err := s.readBlock()
		if err == nil {
			continue
		}
		if cause, ok := errors.AsType[damage](err); ok {
			s.gapCause = event.Damaged
			s.reportDamage(0, 1, fmt.Sprintf("The trace is damaged near byte %d: %v.", offset, cause))
			s.objects.skipToBlock()
			continue
		}
		s.finish(err)
		return nil
	}
	return ctx.Err()
}

func (s *Stream) finish(cause error) {
	s.flush()
	s.latest.Store(int64(s.now))
	if s.damageReports > maxDamageReports {
		s.furtherDamage.Detail = fmt.Sprintf("The trace is damaged in %d more places.", s.damageReports-maxDamageReports)
		s.reportLoss(event.Damaged, s.furtherDamage)
	}
	switch {
	case errors.Is(cause, errEndOfStream):
	case errors.Is(cause, io.EOF), errors.Is(cause, io.ErrUnexpectedEOF):
		s.reportLoss(event.Truncated, event.Loss{Detail: "The trace stops before its end, as it does when the process is killed or crashes, so some methods may have no name."})
	default:
		s.reportLoss(event.Truncated, event.Loss{Detail: fmt.Sprintf("The trace could not be read to its end: %v.", cause)})
	}
}

func (s *Stream) readBlock() error {
	b := s.queue.emptyBlock()
	name, body, readErr := s.objects.block(b.body)
	b.body = body
	var err error
	var sortedUpTo event.Time
	switch name {
	case "EventBlock":
		sortedUpTo, err = s.findEvents(b)
	case "MetadataBlock":
		err = s.kinds.addBlock(body)
	case "StackBlock":
		err = s.stacks.addBlock(body, s.header.pointerSize)
	case "SPBlock":
		err = s.sequencePoint(body)
	case "":
	default:
		err = damagef("a block has the unknown type %q", name)
	}
	s.queue.add(b)
	if s.queue.bytes > maxHeldBytes {
		sortedUpTo = endOfTime
	}
	s.queue.release(sortedUpTo, s.deliver)
	if readErr != nil {
		return readErr
	}
	return err
}

func (s *Stream) timeOf(ticks int64) event.Time {
	return event.Time(float64(ticks-s.header.startTicks) * s.nanosPerTick)
}

// findEvents lists b's events, and returns a time that no later event of the stream precedes.
func (s *Stream) findEvents(b *block) (sortedUpTo event.Time, err error) {
	rows := newRowReader(b.body)
	for rows.next() {
		if rows.ticks < rows.oldest || rows.ticks > rows.newest {
			rows.err = damage("an event's time lies outside its block's")
			break
		}
		time := s.timeOf(rows.ticks)
		if lost := s.sequences.arrived(rows.captureThread, rows.sequence); lost > 0 {
			if b.loss.Events == 0 {
				b.loss.Cause, b.lossAt = s.gapCause, len(b.events)
			}
			b.loss.Events += lost
		}
		if rows.sorted {
			sortedUpTo = time
		}
		b.events = append(b.events, held{time, event.TID(rows.thread), rows.metadata, rows.stack, uint32(rows.offset), rows.size})
	}
	s.records.Add(int64(len(b.events)))
	return sortedUpTo, rows.err
}

// sequencePoint separates older events from newer ones, and says how many each thread has written.
func (s *Stream) sequencePoint(body []byte) error {
	const headerSize, threadSize = 12, 12
	s.flush()
	s.stacks.reset()
	if len(body) < headerSize || uint64(le.Uint32(body[8:]))*threadSize > uint64(len(body)-headerSize) {
		return damage("a sequence point is cut short")
	}
	var lost int64
	for i := range int(le.Uint32(body[8:])) {
		thread := body[headerSize+i*threadSize:]
		lost += s.sequences.reached(le.Uint64(thread), le.Uint32(thread[8:]))
	}
	if lost > 0 {
		s.reportLoss(s.gapCause, event.Loss{Events: lost})
	}
	s.gapCause = event.Dropped
	return nil
}

func (s *Stream) flush() { s.queue.release(endOfTime, s.deliver) }

func (s *Stream) deliver(b *block, from, to int) {
	r := &s.record
	for i := from; i < to; i++ {
		e := &b.events[i]
		known := uint64(e.kind) < uint64(len(s.kinds))
		// The rundown follows the session's end. Were its time counted, the program would seem to have fallen idle.
		if known && s.kinds[e.kind].provider != clr.RundownProvider {
			// A thread can be pre-empted between reading the clock and writing; its event is then a little late.
			s.now = max(s.now, e.time)
		}
		if i == b.lossAt && b.loss.Events > 0 {
			s.reportLoss(b.loss.Cause, b.loss)
		}
		if !known {
			s.reportDamage(1, 0, "An event is of a kind that the trace does not describe.")
			continue
		}
		kind, payload := s.kinds[e.kind], b.body[e.offset:e.offset+e.size]
		if kind.processInfo {
			s.processInfo(payload)
			continue
		}
		r.Time, r.TID, r.Stack = s.now, e.thread, s.stacks.stack(e.stack)
		r.Provider, r.ID, r.Version, r.Payload = kind.provider, kind.id, kind.version, payload
		if err := s.decoder.Decode(r, s.sink); err != nil {
			s.reportDamage(1, 0, fmt.Sprintf("The trace is damaged: %v.", err))
		}
	}
}

func (s *Stream) processInfo(payload []byte) {
	commandLine, rest := cutText(payload)
	if os, _ := cutText(rest); os != "" {
		s.os.Store(&os)
	}
	if commandLine != s.commandLine {
		s.commandLine = commandLine
		s.announceProcess()
	}
}

func (s *Stream) announceProcess() {
	s.sink(&event.Process{Header: s.here(), Phase: event.Seen, ID: s.header.pid, Name: source.ProgramName(s.commandLine), CommandLine: s.commandLine})
}

func (s *Stream) here() event.Header { return event.Header{Time: s.now, PID: s.header.pid} }

func (s *Stream) reportLoss(cause event.LossCause, loss event.Loss) {
	loss.Header, loss.Cause = s.here(), cause
	s.sink(&loss)
}

func (s *Stream) reportDamage(events, blocks int64, detail string) {
	if s.damageReports++; s.damageReports > maxDamageReports {
		s.furtherDamage.Events += events
		s.furtherDamage.Buffers += blocks
		return
	}
	s.reportLoss(event.Damaged, event.Loss{Events: events, Buffers: blocks, Detail: detail})
}
