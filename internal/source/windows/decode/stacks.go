package decode

import (
	"encoding/binary"
	"slices"

	"leaktrace/event"
	"leaktrace/internal/source/windows/wire"
)

// maxSearch bounds the entries looked at to find the event of one stack record.
const maxSearch = 4096

// stackPrefix is the event's time, process and thread, with which a stack or key record opens.
const stackPrefix = 16

// inKernel tells a kernel address from a user one.
func inKernel(a event.Address, pointerSize uint8) bool {
	if pointerSize == 4 {
		return a >= 0x8000_0000
	}
	return a >= 0xFFFF_0000_0000_0000
}

func (d *Decoder) takeStack(r *wire.Record) {
	if r.ID != wire.OpStack && r.ID != wire.OpKeyKernel && r.ID != wire.OpKeyUser {
		if key, kernel, frames := StackDefinition(r, d.frames); len(frames) > 0 && d.options.Ahead != nil {
			d.frames = frames
			d.options.Ahead.Evict(key, kernel, r.Ticks)
		}
		return
	}
	if len(r.Payload) < stackPrefix+int(r.PointerSize) {
		return
	}
	d.makeRoom(0, MaxFrames)
	ticks, tid := wire.Ticks(binary.LittleEndian.Uint64(r.Payload)), binary.LittleEndian.Uint32(r.Payload[12:])
	w := &d.window
	if *w.bucket(tid) < w.first {
		return
	}
	mark := w.frames.end
	stack := d.storeStack(r)
	frames := w.frames.get(stack)
	var used bool
	switch {
	case len(frames) == 0:
		// An undefined key. If it was a user half, no later one may stand in for it.
		if r.ID == wire.OpKeyUser {
			d.lend(tid, stack)
		}
	case inKernel(frames[len(frames)-1], r.PointerSize):
		used = d.attachKernelHalf(tid, ticks, stack)
	case inKernel(frames[0], r.PointerSize):
		used = d.attachWhole(tid, ticks, stack)
	default:
		used = d.attachUserHalf(tid, ticks, stack)
	}
	if !used {
		w.frames.end = mark
	}
}

func (d *Decoder) storeStack(r *wire.Record) span {
	w := &d.window
	if r.ID == wire.OpStack {
		return w.storeFrames(r.Payload[stackPrefix:], r.PointerSize)
	}
	if d.options.Ahead == nil {
		return span{}
	}
	f := fields{data: r.Payload[stackPrefix:], pointerSize: int(r.PointerSize)}
	frames := d.options.Ahead.CachedStack(f.pointer(), r.ID == wire.OpKeyKernel, r.Ticks)
	stack := w.frames.add(len(frames))
	copy(w.frames.get(stack), frames)
	return stack
}

// owner returns the newest event that a thread logged at ticks and that still wants a stack.
func (d *Decoder) owner(tid uint32, ticks wire.Ticks) *entry {
	w := &d.window
	for n, left := *w.bucket(tid), maxSearch; n >= w.first && left > 0; left-- {
		e := w.at(n)
		if e.at < ticks {
			break
		}
		if e.tid == tid && e.ticks == ticks && e.wantsStack {
			return e
		}
		n = e.previous
	}
	return nil
}

func (d *Decoder) attachKernelHalf(tid uint32, ticks wire.Ticks, stack span) bool {
	e := d.owner(tid, ticks)
	if e != nil {
		e.kernel = stack
	}
	return e != nil
}

func (d *Decoder) attachWhole(tid uint32, ticks wire.Ticks, stack span) bool {
	e := d.owner(tid, ticks)
	if e != nil {
		e.kernel, e.user, e.wantsStack, e.borrowed = span{}, stack, false, false
	}
	return e != nil
}

func (d *Decoder) attachUserHalf(tid uint32, ticks wire.Ticks, stack span) bool {
	e := d.owner(tid, ticks)
	if e != nil {
		e.user, e.wantsStack, e.borrowed = stack, false, false
	}
	return d.lend(tid, stack) || e != nil
}

// lend gives a user half to the thread's events that have only a kernel half: the kernel
// walks the user stack once, as the thread leaves it, for all that it logged meanwhile.
// They go on waiting, in case a half of their own is still to come.
func (d *Decoder) lend(tid uint32, stack span) (lent bool) {
	w := &d.window
	oldest := max(w.first, d.losses.barrier)
	for n, strangers := *w.bucket(tid), 0; n >= oldest && strangers < maxSearch; n = w.at(n).previous {
		e := w.at(n)
		if e.tid != tid {
			strangers++
			continue
		}
		if e.passed || d.now-e.at > d.wait {
			break
		}
		e.passed = true
		if e.wantsStack && e.kernel.length > 0 && stack.length > 0 {
			e.user, e.borrowed, lent = stack, true, true
		}
	}
	return lent
}

func (d *Decoder) stackOf(e *entry) []event.Address {
	frames := &d.window.frames
	switch {
	case e.kernel.length == 0:
		return frames.get(e.user)
	case e.user.length == 0:
		return frames.get(e.kernel)
	}
	d.frames = append(append(d.frames[:0], frames.get(e.kernel)...), frames.get(e.user)...)
	return d.frames
}

// StackDefinition reads a record that says what a stack key has stood for until now.
// The frames reuse buffer, and there are none for any other record.
func StackDefinition(r *wire.Record, buffer []event.Address) (key event.Address, kernel bool, frames []event.Address) {
	if r.Provider != wire.StackWalk || r.ID != wire.OpKeyDelete && r.ID != wire.OpKeyRundown {
		return 0, false, buffer[:0]
	}
	f := fields{data: r.Payload, pointerSize: int(r.PointerSize)}
	key = f.pointer()
	count := frameCount(f.data, r.PointerSize)
	frames = slices.Grow(buffer[:0], count)[:count]
	readFrames(frames, f.data, r.PointerSize)
	return key, count > 0 && inKernel(frames[0], r.PointerSize), frames
}
