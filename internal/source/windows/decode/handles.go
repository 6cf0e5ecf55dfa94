package decode

import (
	"leaktrace/event"
	"leaktrace/internal/source/windows/wire"
)

// listing follows a rundown of handles.
type listing struct {
	open  bool
	since wire.Ticks
}

func (d *Decoder) takeObject(r *wire.Record) {
	switch r.ID {
	case wire.OpCreateHandle, wire.OpCloseHandle, wire.OpDuplicateHandle:
		d.sawHandleTracing()
		d.hold(r, true)
		d.window.link(r.TID)
	case wire.OpHandleRundownStart, wire.OpHandleRundownEnd:
		d.sawHandleTracing()
		if !d.listing.open {
			d.listing = listing{open: true, since: d.now}
		}
		d.hold(r, false)
	case wire.OpTypeRundownStart, wire.OpTypeRundownEnd:
		if index, name := TypeDefinition(r); name != "" {
			d.SetTypeName(index, name)
		}
		// The kernel lists the types once it has listed every handle.
		d.endListing()
	}
}

// TypeDefinition reads a record that names an object type. The name is empty for any other record.
func TypeDefinition(r *wire.Record) (index uint16, name string) {
	if r.Provider != wire.Object || r.ID != wire.OpTypeRundownStart && r.ID != wire.OpTypeRundownEnd {
		return 0, ""
	}
	f := fields{data: r.Payload}
	index = f.uint16()
	f.skip(2)
	return index, f.utf16().String()
}

func (d *Decoder) takeHeader(r *wire.Record) {
	switch r.ID {
	case wire.OpRundownDone:
		d.endListing()
	case wire.OpNewMask, wire.OpOldMask:
		f := fields{data: r.Payload}
		f.skip(4 * wire.HandleMaskWord)
		if f.uint32()&wire.HandleMaskBit != 0 {
			d.sawHandleTracing()
		}
	}
}

// endListing vouches for a rundown unless records went missing during it,
// since a handle absent from a whole rundown is taken to have been closed.
func (d *Decoder) endListing() {
	if d.listing.open && d.losses.gapUntil < d.listing.since {
		d.hold(&wire.Record{Provider: wire.Header}, false)
	}
	d.listing.open = false
}

func (d *Decoder) sawHandleTracing() {
	if !d.handleTracing {
		d.mu.Lock()
		d.handleTracing = true
		d.mu.Unlock()
	}
}

func (d *Decoder) emitHandle(e *entry, header *event.Header, f *fields) bool {
	h := &d.handle
	h.Header, h.Phase, h.Owner = *header, event.Start, header.PID
	h.Duplicate, h.Source, h.SourceValue = false, 0, 0
	h.Object = f.pointer()
	switch e.id {
	case wire.OpCloseHandle:
		h.Phase = event.End
	case wire.OpDuplicateHandle:
		h.Duplicate, h.Source, h.SourceValue = true, header.PID, f.uint32()
	case wire.OpHandleRundownStart, wire.OpHandleRundownEnd:
		h.Phase, h.Owner = event.Seen, f.pid()
	}
	h.Value = f.uint32()
	if h.Duplicate {
		h.Owner = f.pid()
	}
	typeIndex := f.uint16()
	if h.Name = nil; !h.Duplicate {
		h.Name = f.utf16()
	} else if len(f.data) >= 4 {
		// Version 2 does not name the source, which is nearly always the caller.
		h.Source = f.pid()
	}
	if f.short {
		return false
	}
	h.Type = d.typeName(typeIndex)
	d.sink(h)
	return true
}
