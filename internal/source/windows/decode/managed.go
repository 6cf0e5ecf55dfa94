package decode

import (
	"leaktrace/event"
	"leaktrace/internal/source/dotnet/clr"
	"leaktrace/internal/source/windows/wire"
)

// Events of the runtime provider that matter before the clr package sees them.
const (
	idSetGCHandle     = 30
	idDestroyGCHandle = 31
	idStackWalk       = 82
)

func (d *Decoder) takeManaged(r *wire.Record) {
	if r.Provider == wire.Runtime && r.ID == idStackWalk {
		d.takeManagedStack(r)
		return
	}
	d.hold(r, r.Provider != wire.Rundown)
	d.window.link(r.TID)
}

// takeManagedStack gives a stack that the runtime walked to the runtime's previous event on the thread.
func (d *Decoder) takeManagedStack(r *wire.Record) {
	f := fields{data: r.Payload}
	f.skip(4) // runtime instance and padding
	size := int64(f.uint32()) * int64(r.PointerSize)
	raw := f.data[:min(size, int64(len(f.data)))]
	d.makeRoom(0, MaxFrames)
	w := &d.window
	oldest := max(w.first, d.losses.barrier)
	for n, left := *w.bucket(r.TID), maxSearch; n >= oldest && left > 0; n, left = w.at(n).previous, left-1 {
		e := w.at(n)
		if e.tid != r.TID || e.provider != wire.Runtime {
			continue
		}
		if e.wantsStack {
			stack := w.storeFrames(raw, r.PointerSize)
			// A stack of under two frames is padded with zeros.
			for frames := w.frames.get(stack); stack.length > 0 && frames[stack.length-1] == 0; {
				stack.length--
			}
			e.user, e.wantsStack, e.borrowed = stack, false, false
		}
		return
	}
}

func (d *Decoder) emitManaged(e *entry, header *event.Header, payload []byte) bool {
	provider := clr.RuntimeProvider
	switch e.provider {
	case wire.Rundown:
		provider = clr.RundownProvider
	case wire.Framework:
		provider = clr.FrameworkProvider
	}
	d.clrRecord = clr.Record{
		Header: *header, Provider: provider, ID: e.id, Version: e.version,
		PointerSize: int(e.pointerSize), Payload: payload,
	}
	return d.clr.Decode(&d.clrRecord, d.sink) == nil
}
