package correlate

import (
	"leaktrace/event"
	"leaktrace/internal/resource"
	"leaktrace/internal/source"
	"leaktrace/internal/table"
)

var (
	descriptorOpens = [...]struct{ op, attribution string }{
		source.Created: {table.OpCreate, table.FromEvent}, source.Duplicated: {table.OpDuplicate, table.FromEvent},
		source.Inherited: {table.OpInherit, table.FromParent}, source.Redirected: {table.OpDuplicate, table.FromRuntime},
		source.Older: {table.OpRundown, table.FromBefore}, source.Found: {table.OpCreate, table.FromListing},
	}
	descriptorCloses = [...]closer{source.Closed: byCode, source.Finalized: byFinalizer, source.ClosedByExit: byExit, source.ClosedByExec: byCode, source.Vanished: byLost}
)

// descriptor takes a change to a table that the source keeps whole, so every close has its open.
func (c *Correlator) descriptor(e *source.Descriptor) {
	actor := c.process(e.PID)
	owner := actor
	if e.Change == source.Inherited {
		owner = c.process(e.Child)
	}
	if owner.descriptors == nil {
		owner.descriptors = map[int32]*handle{}
	}
	h := owner.descriptors[e.Number]
	switch {
	case e.Change < source.Described:
		if !c.options.Scope.matchesType(e.Type) {
			return
		}
		how := descriptorOpens[e.Change]
		h = c.newHandle(owner.counter(c.stack(actor, &e.Header), resource.Handle.Name, e.Type, how.attribution, ""), uint64(e.Number), 0)
		owner.descriptors[e.Number], h.name, h.closeMayBeLost = h, e.Name, true
		c.open(owner, h, how.op, actOf(&e.Header, actor))
	case h != nil:
		if h.name, h.closeMayBeLost = e.Name, !e.Listed; e.Change != source.Described {
			delete(owner.descriptors, e.Number)
			c.close(owner, h, owner.closerOf(h, e), actOf(&e.Header, actor), 0)
		}
	}
}

// mostExecs is how many of a process's execs count as exits. One that keeps replacing itself would otherwise seem to pile up what each run leaves.
const mostExecs = 3

// execs counts those that closed something of the process's own.
type execs struct {
	count int
	last  event.Time
}

// closerOf takes an exec for an exit, since the program never closed what that closes.
func (p *process) closerOf(h *handle, e *source.Descriptor) closer {
	own := h.counter.Attribution == table.FromEvent || h.counter.Attribution == table.FromListing
	if e.Change != source.ClosedByExec || !own {
		return descriptorCloses[e.Change]
	}
	if e.Time != p.execs.last {
		p.execs = execs{p.execs.count + 1, e.Time}
	}
	if p.execs.count > mostExecs {
		return byCode
	}
	return byExit
}
