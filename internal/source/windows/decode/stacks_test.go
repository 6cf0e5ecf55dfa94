package decode

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"leaktrace/event"
	"leaktrace/internal/source/windows/wire"
)

var le = binary.LittleEndian

const kernelFrame = 0xFFFF_F800_0000_0000

var kernelHalf = []uint64{kernelFrame}

func on(r *wire.Record, at wire.Ticks, tid uint32) *wire.Record {
	r.Ticks, r.TID = at, tid
	return r
}

func pack(b []byte, frames []uint64) []byte {
	for _, frame := range frames {
		b = le.AppendUint64(b, frame)
	}
	return b
}

func open(at wire.Ticks, tid uint32) *wire.Record {
	return on(record(wire.Object, wire.OpCreateHandle, 2, make([]byte, 16)), at, tid)
}

func stack(at, of wire.Ticks, tid uint32, frames ...uint64) *wire.Record {
	return on(record(wire.StackWalk, wire.OpStack, 2, pack(nil, []uint64{uint64(of), uint64(tid) << 32}), pack(nil, frames)), at, 0)
}

func finalize(at wire.Ticks, tid uint32) *wire.Record {
	return on(record(wire.Runtime, 29, 0, make([]byte, 18)), at, tid)
}

func clrStack(at wire.Ticks, tid uint32, count uint32, frames ...uint64) *wire.Record {
	return on(record(wire.Runtime, idStackWalk, 0, pack(le.AppendUint32(make([]byte, 4), count), frames)), at, tid)
}

func TestStitching(t *testing.T) {
	const k = kernelFrame
	withItem := finalize(2, 4)
	withItem.AddItem(wire.ItemStack32, unhex("0000000000000000 05000000 06000000"))
	lost := func(at wire.Ticks) *wire.Record { return on(record(wire.Lost, wire.OpEventsLost, 2), at, 0) }
	// Each event shows as its frames, K for a kernel one, with ~ if borrowed and - if it has none.
	for _, c := range []struct {
		name, want string
		records    []*wire.Record
	}{
		{"threads that tie in time keep their own stacks", "K1 K2",
			[]*wire.Record{open(1, 4), open(1, 8), stack(2, 1, 4, k, 1), stack(2, 1, 8, k, 2)}},
		{"threads that share a bucket keep their own stacks", "K1 K",
			[]*wire.Record{open(1, 4), open(1, 4+4*threadBuckets), stack(2, 1, 4, k), stack(2, 1, 4+4*threadBuckets, k), stack(3, 1, 4, 1)}},
		{"two events in one tick", "K1 K2",
			[]*wire.Record{open(1, 4), stack(1, 1, 4, k, 1), open(1, 4), stack(1, 1, 4, k, 2)}},
		{"a user half alone, long after", "1 -",
			[]*wire.Record{open(1, 4), open(2, 4), stack(406, 1, 4, 1)}},
		{"one user half serves several events", "K1 K1~ K1~",
			[]*wire.Record{open(1, 4), stack(1, 1, 4, k), open(2, 4), stack(2, 2, 4, k), open(3, 4), stack(3, 3, 4, k), stack(4, 1, 4, 1)}},
		{"a half of its own replaces a borrowed one", "K1 K2",
			[]*wire.Record{open(1, 4), stack(1, 1, 4, k), open(2, 4), stack(2, 2, 4, k), stack(3, 1, 4, 1), stack(4, 2, 4, 2)}},
		{"the first user half is the one borrowed", "K1~",
			[]*wire.Record{open(1, 4), stack(1, 1, 4, k), stack(3, 2, 4, 1), stack(5, 4, 4, 2)}},
		{"a whole stack is not lent", "K K2",
			[]*wire.Record{open(1, 4), stack(1, 1, 4, k), open(2, 4), stack(2, 2, 4, k, 2)}},
		{"nothing is borrowed after the wait", "K",
			[]*wire.Record{open(1, 4), stack(1, 1, 4, k), stack(1500, 1499, 4, 1)}},
		{"nothing is borrowed across a loss", "K -",
			[]*wire.Record{open(1, 4), stack(1, 1, 4, k), lost(2), stack(4, 3, 4, 1)}},
		{"nothing is borrowed from a new thread with the same id", "K -",
			[]*wire.Record{open(1, 4), stack(1, 1, 4, k), on(record(wire.Thread, wire.OpStart, 3, unhex("64000000 04000000")), 2, 8), stack(4, 3, 4, 1)}},
		{"a straggler still gets its stack", "- K1",
			[]*wire.Record{open(9, 8), open(1, 4), stack(2, 1, 4, k, 1)}},
		{"the runtime's stack goes to its previous event on the thread", "- 12 34 -",
			[]*wire.Record{finalize(1, 4), finalize(2, 4), finalize(3, 8), open(4, 4), clrStack(5, 4, 2, 1, 2), clrStack(6, 8, 2, 3, 4)}},
		{"even if that event is of no use", "-",
			[]*wire.Record{finalize(1, 4), on(record(wire.Runtime, 9999, 0), 2, 4), clrStack(3, 4, 2, 1, 2)}},
		{"the runtime's stack is padded, or counts more frames than it has", "1 23",
			[]*wire.Record{finalize(1, 4), clrStack(1, 4, 2, 1, 0), finalize(2, 4), clrStack(2, 4, 50, 2, 3)}},
		{"an extended item wins", "- 56",
			[]*wire.Record{finalize(1, 4), withItem, clrStack(3, 4, 2, 1, 2)}},
	} {
		var got []string
		d := New(func(e event.Event) { got = append(got, sketch(e.Head())) }, Options{Clock: millisecondClock})
		for _, r := range c.records {
			d.Decode(r)
		}
		d.Flush()
		if strings.Join(got, " ") != c.want {
			t.Errorf("%s: got %q, want %q", c.name, got, c.want)
		}
	}
}

func sketch(h *event.Header) (s string) {
	for _, frame := range h.Stack {
		if frame == kernelFrame {
			s += "K"
		} else {
			s += fmt.Sprint(frame)
		}
	}
	switch {
	case s == "":
		return "-"
	case h.StackBorrowed:
		return s + "~"
	}
	return s
}

func TestEventsWaitNoLongerThanTheyMust(t *testing.T) {
	var emitted int
	d := New(func(event.Event) { emitted++ }, Options{Clock: millisecondClock})
	for i, step := range []struct {
		do   func()
		want int
	}{
		{func() { d.Decode(open(1, 4)) }, 0},
		{func() { d.Decode(stack(2, 1, 4, kernelFrame, 1)) }, 1},
		{func() { d.Decode(open(3, 4)); d.Loss(event.Loss{}); d.Advance(1003) }, 1},
		{func() { d.Advance(1004) }, 3},
	} {
		if step.do(); emitted != step.want {
			t.Errorf("%d events after step %d, want %d", emitted, i, step.want)
		}
	}
}

// The clock stands almost still here, so only the window's bounds let events go.
func TestAFullWindowKeepsItsSizeAndItsContents(t *testing.T) {
	for _, maxSize := range []int{2, 200} {
		random := rand.New(rand.NewPCG(1, 2))
		var emitted int
		d := New(func(e event.Event) {
			h := e.(*event.Handle)
			size := int(h.Object)
			if int(h.Value) != emitted || len(h.Name) != 2*size || h.Value%50 != 0 && !slices.Equal(h.Stack, slices.Repeat([]event.Address{event.Address(h.Value)}, size)) {
				t.Fatalf("event %d is %+v", emitted, h)
			}
			emitted++
		}, Options{Clock: wire.Clock{Frequency: 1e12}})
		const events = 2 * maxHeldEvents
		for i := range uint32(events) {
			size, at := 1+random.IntN(maxSize), wire.Ticks(i)
			name := slices.Repeat(wide("n"), size)
			d.Decode(on(record(wire.Object, wire.OpCloseHandle, 2, le.AppendUint32(pack(nil, []uint64{uint64(size)}), i), []byte{1, 0}, name), at, 4))
			if i%50 != 0 {
				d.Decode(stack(at, at, 4, slices.Repeat([]uint64{uint64(i)}, size)...))
			}
		}
		d.Flush()
		if w := &d.window; emitted != events || len(w.entries) > maxHeldEvents || len(w.payload.items) > maxHeldPayload || len(w.frames.items) > maxHeldFrames {
			t.Errorf("%d events through %d entries, %d bytes and %d frames", emitted, len(w.entries), len(w.payload.items), len(w.frames.items))
		}
	}
}

func TestAHandleEventCostsNoAllocation(t *testing.T) {
	d := New(func(event.Event) {}, Options{Clock: millisecondClock})
	records := []*wire.Record{open(1, 4), stack(1, 1, 4, kernelFrame), stack(1, 1, 4, 1, 2, 3)}
	if n := testing.AllocsPerRun(100, func() {
		for _, r := range records {
			d.Decode(r)
		}
	}); n != 0 {
		t.Errorf("%v allocations", n)
	}
}
