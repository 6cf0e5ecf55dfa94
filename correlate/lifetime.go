package correlate

import (
	"cmp"
	"iter"
	"slices"
	"time"

	"leaktrace/event"
	"leaktrace/internal/resource"
	"leaktrace/internal/table"
)

// survivorAge is how long a handle must live for Options.KeepSurvivors to keep its events.
const survivorAge = event.Time(time.Minute)

// handle is an open kernel handle or GC handle.
type handle struct {
	id      table.HandleID
	value   uint64
	object  event.Address
	counter *counter
	opened  act
	op      string
	name    string
	// listed is the last rundown that held it.
	listed int32
	// closeMayBeLost marks a descriptor whose close may have been lost.
	closeMayBeLost bool
	shared         *sharedObject
}

// act is when something was done, and by whom.
type act struct {
	time event.Time
	tid  event.TID
	pid  int32
}

func actOf(h *event.Header, actor *process) act { return act{h.Time, h.TID, actor.PID} }

// newHandle starts a lifetime without recording an open.
func (c *Correlator) newHandle(k *counter, value uint64, object event.Address) *handle {
	var h *handle
	if last := len(c.spareHandles) - 1; last >= 0 {
		h, c.spareHandles = c.spareHandles[last], c.spareHandles[:last]
	} else {
		h = new(handle)
	}
	c.ids.handle++
	*h = handle{id: c.ids.handle, value: value, object: object, counter: k}
	return h
}

func (c *Correlator) open(owner *process, h *handle, op string, by act) {
	h.op, h.opened = op, by
	if op != table.OpRundown {
		c.countOpen(owner, h.counter)
	}
	if !c.options.KeepSurvivors {
		c.emit(c.eventRowOf(h, op, by, h.counter.Stack))
	}
}

// keeps reports whether a handle that closes now has its events written.
func (c *Correlator) keeps(h *handle, cause closer) bool {
	// Only the event says which other process closed a handle.
	return !c.options.KeepSurvivors || cause == byExit || cause == byOtherProcess || h.op != "" && c.now-h.opened.time >= survivorAge
}

// close ends a lifetime. The caller has already taken h out of its table.
func (c *Correlator) close(owner *process, h *handle, cause closer, by act, s table.StackID) {
	c.countClose(owner, h.counter, cause, by.time-h.opened.time)
	if h.shared != nil {
		c.giveUp(owner, h, cause)
	}
	switch {
	case cause == byExit:
		if h.op == "" {
			h.opened.time = by.time
		}
		c.outstandingRows(h, !h.closeMayBeLost, c.emit)
	case c.keeps(h, cause):
		c.heldRows(h, h.name, c.emit)
	default:
		c.spareHandles = append(c.spareHandles, h)
		return
	}
	row := c.eventRowOf(h, table.OpClose, by, s)
	row.ClosedBy = closerNames[cause]
	c.emit(row)
	c.spareHandles = append(c.spareHandles, h)
}

// closeLost ends a lifetime whose close must have happened unseen.
func (c *Correlator) closeLost(owner *process, h *handle) {
	c.close(owner, h, byLost, act{time: c.now, pid: owner.PID}, 0)
}

func (c *Correlator) eventRowOf(h *handle, op string, by act, s table.StackID) *table.HandleEvent {
	k, row := h.counter, &c.eventRow
	row.Nanos, row.Owner, row.Op, row.Resource, row.Type = int64(by.time), k.Owner, op, k.Resource, k.Type
	row.HandleID, row.Handle, row.Object = h.id, int64(h.value), int64(h.object)
	row.ActorPID, row.TID, row.Stack, row.ClosedBy = by.pid, int64(by.tid), s, ""
	return row
}

// heldRows passes on what was held back until the handle's fate was known.
func (c *Correlator) heldRows(h *handle, name string, add func(Row)) {
	if c.options.KeepSurvivors && h.op != "" {
		add(c.eventRowOf(h, h.op, h.opened, h.counter.Stack))
	}
	if name != "" {
		c.nameRow.HandleID, c.nameRow.Name = h.id, name
		add(&c.nameRow)
	}
}

// outstandingRows describes a handle that the program never closed.
func (c *Correlator) outstandingRows(h *handle, confirmed bool, add func(Row)) {
	name := h.name
	if !confirmed && name == "" && h.counter.Resource == resource.Handle.Name {
		name = c.names.of(h)
	}
	c.heldRows(h, name, add)
	c.unclosedRow = table.Unclosed{
		At: at(h.opened.time), Group: h.counter.Group, HandleID: h.id, Handle: int64(h.value),
		TID: int64(h.opened.tid), Name: name, Confirmed: confirmed,
	}
	if h.counter.Type == "Process" {
		c.unclosedRow.Keeps = c.processObjects[h.object]
	}
	add(&c.unclosedRow)
}

func inOpenOrder(open iter.Seq[*handle], count int) []*handle {
	type entry struct {
		id table.HandleID
		h  *handle
	}
	// Sorting by a copied id avoids a cache miss per comparison.
	entries := make([]entry, 0, count)
	for h := range open {
		entries = append(entries, entry{h.id, h})
	}
	slices.SortFunc(entries, func(a, b entry) int { return cmp.Compare(a.id, b.id) })
	handles := make([]*handle, len(entries))
	for i, e := range entries {
		handles[i] = e.h
	}
	return handles
}
