package decode

import (
	"leaktrace/event"
	"leaktrace/internal/source/windows/wire"
)

func phaseOf(opcode uint16) event.Phase {
	switch opcode {
	case wire.OpStart, wire.OpImageLoad:
		return event.Start
	case wire.OpEnd:
		return event.End
	}
	return event.Seen
}

// takeSystem holds a process, thread or image record.
func (d *Decoder) takeSystem(r *wire.Record) {
	switch {
	case r.ID == wire.OpImageLoad && r.Provider != wire.Thread:
		// The kernel logs an image load in the process group.
		load := *r
		load.Provider = wire.Image
		d.hold(&load, false)
	case r.ID == wire.OpStart && r.Provider != wire.Image:
		d.hold(r, true)
		d.window.link(r.TID)
	case r.ID >= wire.OpEnd && r.ID <= wire.OpRundownEnd, r.ID == wire.OpDefunct && r.Provider == wire.Process:
		d.hold(r, false)
	}
	if r.Provider == wire.Thread && r.ID == wire.OpStart {
		// The id may have been another thread's, whose events must not borrow this one's stack.
		f := fields{data: r.Payload}
		f.skip(4)
		d.lend(f.uint32(), span{})
	}
}

func (d *Decoder) emitProcess(e *entry, header *event.Header, f *fields) bool {
	p := &d.process
	*p = event.Process{Header: *header, Phase: phaseOf(e.id), Defunct: e.id == wire.OpDefunct}
	if !readProcess(p, e.version, f) {
		return false
	}
	d.sink(p)
	return true
}

// ProcessOf reads the payload of a record of the Process provider.
func ProcessOf(r *wire.Record) (p event.Process, whole bool) {
	whole = readProcess(&p, r.Version, &fields{data: r.Payload, pointerSize: int(r.PointerSize)})
	return p, whole
}

func readProcess(p *event.Process, version uint8, f *fields) bool {
	// Before version 2 this pointer is the page directory.
	if object := f.pointer(); version >= 2 {
		p.Object = object
	}
	p.ID, p.Parent = f.pid(), f.pid()
	f.skip(4) // session
	p.ExitStatus = int32(f.uint32())
	if version >= 3 {
		f.skip(f.pointerSize) // page directory
	}
	if version >= 4 {
		f.skip(4) // flags
	}
	skipUser(f)
	p.Name, p.CommandLine = f.narrow(), f.utf16().String()
	return !f.short
}

// skipUser passes a TOKEN_USER and its SID, or the four zero bytes that stand for none.
func skipUser(f *fields) {
	if f.uint32() == 0 {
		return
	}
	f.skip(2*f.pointerSize - 4)
	subAuthorities := int(f.take(8)[1])
	f.skip(4 * subAuthorities)
}

func (d *Decoder) emitThread(e *entry, header *event.Header, f *fields) bool {
	t := &d.thread
	*t = event.Thread{Header: *header, Phase: phaseOf(e.id), Owner: f.pid(), ID: event.TID(f.uint32())}
	if f.short {
		return false
	}
	// The rest is optional: old versions end early, and only new builds add the name.
	f.skip(5 * f.pointerSize) // stack bounds and affinity
	t.StartAddress = f.pointer()
	f.skip(f.pointerSize + 8) // TEB, service tag and priorities
	t.Name = f.utf16().String()
	d.sink(t)
	return true
}
