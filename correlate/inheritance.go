package correlate

import (
	"slices"

	"leaktrace/event"
	"leaktrace/internal/table"
)

// sharedObject is an object that a target opened, and that children of it have inherited.
type sharedObject struct {
	opener *process
	// own is the opener's handle, until that is closed. From then on left counts the object for as long as any child has it.
	own      *handle
	left     *counter
	row      table.Unclosed
	children []*process
}

// linkInherited links a handle that a child inherited to the parent's of the same value.
func linkInherited(parent, child *process, inherited *handle) {
	original := parent.handles.get(uint32(inherited.value))
	if original == nil || original.object != inherited.object {
		return
	}
	if original.shared == nil && original.counter.Attribution == table.FromEvent {
		original.shared = &sharedObject{opener: parent, own: original}
	}
	if inherited.shared = original.shared; inherited.shared != nil {
		inherited.shared.children = append(inherited.shared.children, child)
	}
}

// giveUp handles the close of any handle to an object that a child inherited.
func (c *Correlator) giveUp(holder *process, h *handle, cause closer) {
	o := h.shared
	if o.own == h {
		if o.own = nil; len(o.children) == 0 || cause == byExit || cause == byLost {
			return
		}
		o.left = holder.counter(&stack{id: h.counter.Stack}, h.counter.Resource, h.counter.Type, table.LeftInChild, "")
		o.row = table.Unclosed{At: at(c.now), Group: o.left.Group, Handle: int64(h.value), TID: int64(h.opened.tid), Name: h.name}
		holder.left = append(holder.left, o)
		c.countOpen(holder, o.left)
		return
	}
	if i := slices.Index(o.children, holder); i >= 0 {
		o.children = slices.Delete(o.children, i, i+1)
	}
	if len(o.children) == 0 && o.left != nil && !o.opener.retired {
		o.opener.left = slices.DeleteFunc(o.opener.left, func(other *sharedObject) bool { return other == o })
		c.countClose(o.opener, o.left, byOtherProcess, c.now-event.Time(o.row.Nanos))
	}
}

func (p *process) leftRows(add func(Row)) {
	for _, o := range p.left {
		if i := slices.IndexFunc(o.children, func(child *process) bool { return !child.ended }); i >= 0 {
			o.row.Keeps = o.children[i].Process
			add(&o.row)
		}
	}
}
