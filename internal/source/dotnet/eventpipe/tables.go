package eventpipe

import (
	"math"

	"leaktrace/event"
	"leaktrace/internal/source/dotnet/clr"
)

const (
	// A process has a few hundred kinds of event.
	maxKinds = 1 << 20
	// Stack ids start again at each sequence point, which comes after 10 MiB of the runtime's buffers.
	maxStacks      = 1 << 21
	maxStackFrames = 1 << 23
)

// kind is what a metadata id stands for. The runtime describes no fields, so clr knows the layouts.
type kind struct {
	provider clr.Provider
	version  uint8
	id       uint16
	// processInfo marks the event that carries the command line.
	processInfo bool
}

type kindTable []kind

func (t *kindTable) addBlock(body []byte) error {
	rows := newRowReader(body)
	for rows.next() {
		if err := t.add(rows.payload()); err != nil {
			return err
		}
	}
	return rows.err
}

func (t *kindTable) add(b []byte) error {
	const cutShort = damage("an event's description is cut short")
	if len(b) < 4 {
		return cutShort
	}
	index := le.Uint32(b)
	provider, b := cutText(b[4:])
	if len(b) < 4 {
		return cutShort
	}
	id := le.Uint32(b)
	if _, b = cutText(b[4:]); len(b) < 8+4 { // the event's name; then keywords and version
		return cutShort
	}
	if index >= maxKinds {
		return damagef("an event's description has number %d, and the limit is %d", index, maxKinds)
	}
	if missing := int(index) + 1 - len(*t); missing > 0 {
		*t = append(*t, make([]kind, missing)...)
	}
	if id <= math.MaxUint16 {
		(*t)[index] = kind{
			provider: clr.ProviderNamed(provider), id: uint16(id), version: uint8(min(le.Uint32(b[8:]), math.MaxUint8)),
			processInfo: provider == "Microsoft-DotNETCore-EventPipe" && id == 1,
		}
	}
	return nil
}

// cutText splits b after a terminated UTF-16 string. Without a terminator both results are empty.
func cutText(b []byte) (text string, rest []byte) {
	for i := 0; i+1 < len(b); i += 2 {
		if b[i]|b[i+1] == 0 {
			return event.UTF16(b[:i]).String(), b[i+2:]
		}
	}
	return "", nil
}

// stackTable holds the stacks since the last sequence point.
type stackTable struct {
	spans  []struct{ from, to uint32 }
	frames []event.Address
}

func (t *stackTable) reset() { t.spans, t.frames = t.spans[:0], t.frames[:0] }

func (t *stackTable) stack(id uint32) []event.Address {
	if uint64(id) >= uint64(len(t.spans)) {
		return nil
	}
	span := t.spans[id]
	return t.frames[span.from:span.to:span.to]
}

func (t *stackTable) addBlock(body []byte, pointerSize int) error {
	const cutShort = damage("a block of stacks is cut short")
	if len(body) < 8 {
		return cutShort
	}
	first, count, body := le.Uint32(body), le.Uint32(body[4:]), body[8:]
	end, frames := uint64(first)+uint64(count), len(t.frames)+len(body)/pointerSize
	if end > maxStacks || frames > maxStackFrames {
		return damagef("%d stacks of %d frames lie between two sequence points, and the limits are %d and %d", end, frames, maxStacks, maxStackFrames)
	}
	if missing := int(end) - len(t.spans); missing > 0 {
		t.spans = append(t.spans, make([]struct{ from, to uint32 }, missing)...)
	}
	for id := first; id < first+count; id++ {
		if len(body) < 4 || uint64(le.Uint32(body)) > uint64(len(body)-4) {
			return cutShort
		}
		size := int(le.Uint32(body))
		t.spans[id].from = uint32(len(t.frames))
		for b := body[4 : 4+size]; len(b) >= pointerSize; b = b[pointerSize:] {
			if pointerSize == 8 {
				t.frames = append(t.frames, event.Address(le.Uint64(b)))
			} else {
				t.frames = append(t.frames, event.Address(le.Uint32(b)))
			}
		}
		t.spans[id].to = uint32(len(t.frames))
		body = body[4+size:]
	}
	return nil
}

// sequenceTable finds lost events: each thread numbers those it tries to write, from 1.
type sequenceTable struct {
	last map[uint64]uint32
	// The thread of the latest event is kept out of the map, since events come in long runs.
	thread   uint64
	sequence uint32
}

func (t *sequenceTable) turnTo(thread uint64) {
	if t.last == nil {
		t.last = map[uint64]uint32{}
	}
	t.last[t.thread] = t.sequence
	t.thread, t.sequence = thread, t.last[thread]
}

// arrived returns how many of the thread's events are missing just before this one.
func (t *sequenceTable) arrived(thread uint64, sequence uint32) int64 {
	if thread != t.thread {
		t.turnTo(thread)
	}
	gap := int32(sequence - t.sequence - 1)
	t.sequence = sequence
	if gap < 0 { // a new thread has the id of an old one
		gap = max(0, int32(sequence-1))
	}
	return int64(gap)
}

// reached returns how many events are missing, given that the thread has got at least as far as sequence.
func (t *sequenceTable) reached(thread uint64, sequence uint32) int64 {
	t.turnTo(thread)
	gap := max(0, int32(sequence-t.sequence))
	t.sequence += uint32(gap)
	return int64(gap)
}
