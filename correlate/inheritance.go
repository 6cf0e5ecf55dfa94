package correlate

import (
	"slices"

	"leaktrace/event"
	"leaktrace/internal/table"
)

// heirloom is an object that a target opened, and that children of it have inherited.
type heirloom struct {
	opener *process
	// own is the opener's handle, until that is closed. From then on left counts the object for as long as any heir has it.
	own   *handle
	left  *counter
	row   table.Unclosed
	heirs []*process
}

// bequeath links a handle that a child inherited to the parent's of the same value.
func bequeath(parent, child *process, inherited *handle) {
	original := parent.handles.get(uint32(inherited.value))
	if original == nil || original.object != inherited.object {
		return
	}
	if original.heirloom == nil && original.counter.Attribution == table.FromEvent {
		original.heirloom = &heirloom{opener: parent, own: original}
	}
	if inherited.heirloom = original.heirloom; inherited.heirloom != nil {
		inherited.heirloom.heirs = append(inherited.heirloom.heirs, child)
	}
}

// giveUp takes the close of any handle to an heirloom.
func (c *Correlator) giveUp(holder *process, h *handle, cause closer) {
	o := h.heirloom
	if o.own == h {
		if o.own = nil; len(o.heirs) == 0 || cause == byExit || cause == byLost {
			return
		}
		o.left = holder.counter(&stack{id: h.counter.Stack}, h.counter.Resource, h.counter.Type, table.LeftInChild, "")
		o.row = table.Unclosed{At: at(c.now), Group: o.left.Group, Handle: int64(h.value), TID: int64(h.opened.tid), Name: h.name}
		holder.left = append(holder.left, o)
		c.countOpen(holder, o.left)
		return
	}
	if i := slices.Index(o.heirs, holder); i >= 0 {
		o.heirs = slices.Delete(o.heirs, i, i+1)
	}
	if len(o.heirs) == 0 && o.left != nil && !o.opener.retired {
		o.opener.left = slices.DeleteFunc(o.opener.left, func(other *heirloom) bool { return other == o })
		c.countClose(o.opener, o.left, byOtherProcess, c.now-event.Time(o.row.Nanos))
	}
}

func (p *process) leftRows(add func(Row)) {
	for _, o := range p.left {
		if i := slices.IndexFunc(o.heirs, func(heir *process) bool { return !heir.ended }); i >= 0 {
			o.row.Keeps = o.heirs[i].Process
			add(&o.row)
		}
	}
}
