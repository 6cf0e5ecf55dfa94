package correlate

import (
	"strconv"
	"strings"

	"leaktrace/internal/resource"
	"leaktrace/internal/source/dotnet/clr"
	"leaktrace/internal/table"
)

var gcHandleKinds = [...]string{"weak", "weak long", "strong", "pinned", "variable", "ref-counted", "dependent", "async pinned", "sized ref"}

func gcHandleKind(kind clr.HandleKind) string {
	if int(kind) < len(gcHandleKinds) {
		return gcHandleKinds[kind]
	}
	return "kind " + strconv.Itoa(int(kind))
}

// setGCHandle takes a store into a GC handle, which creates the handle only if its id is not live.
func (c *Correlator) setGCHandle(p *process, e *clr.SetHandle) {
	m := p.managed
	kind := gcHandleKind(e.Kind)
	if e.Kind == clr.Strong {
		m.recentOn(e.TID).strongHandle = e.ID
	}
	if h := m.gcHandles[e.ID]; h != nil {
		if h.counter.Type == kind {
			c.retarget(p, e)
			return
		}
		c.closeLost(p, h)
	}
	h := c.newHandle(c.gcHandleCounter(p, e, kind), uint64(e.ID), e.Object)
	m.gcHandles[e.ID] = h
	c.open(p, h, table.OpCreate, actOf(&e.Header, p))
}

func (c *Correlator) retarget(p *process, e *clr.SetHandle) {
	m := p.managed
	if tid, ok := m.threads.byHandle[e.ID]; ok && e.Object == 0 {
		delete(m.threads.byHandle, e.ID)
		c.endManagedThread(p, tid)
	}
}

// gcHandleCounter decides whose handle this is. Over EventPipe the event seldom has a stack.
func (c *Correlator) gcHandleCounter(p *process, e *clr.SetHandle, kind string) *counter {
	m := p.managed
	s, attribution, targetType := c.stack(p, &e.Header), table.FromEvent, ""
	origin := m.allocations.origin(e.Object)
	if origin != nil && !origin.sampled {
		targetType = origin.typ.String()
		if s == nil && origin.stack != 0 {
			s, attribution = &origin.asOrigin, table.FromTarget
		}
	}
	switch {
	case e.Object == 0:
		// The runtime makes a Thread's two handles empty, and fills them in afterwards.
		attribution = table.FromRuntime
	case e.Kind <= clr.WeakLong:
		if recent := m.recentOn(e.TID); recent.allocated != nil && strings.HasPrefix(recent.allocated.name, "System.WeakReference") {
			attribution, recent.allocated = table.FromRuntime, nil
		}
	}
	return p.counter(s, resource.GCHandle.Name, kind, attribution, targetType)
}

func (c *Correlator) destroyGCHandle(p *process, e *clr.DestroyHandle) {
	m := p.managed
	h := m.gcHandles[e.ID]
	if h == nil {
		// The event does not say what kind the handle was.
		h = c.newHandle(p.counter(nil, resource.GCHandle.Name, "unknown", table.FromBefore, ""), uint64(e.ID), 0)
	}
	delete(m.gcHandles, e.ID)
	cause := byCode
	if e.TID == m.finalizer.tid && h.opened.tid != e.TID {
		cause = byFinalizer
	}
	var s table.StackID
	if c.keeps(h, cause) {
		s = c.stack(p, &e.Header).ID()
	}
	c.close(p, h, cause, actOf(&e.Header, p), s)
}
