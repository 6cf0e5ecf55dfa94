package correlate

import (
	"time"

	"leaktrace/event"
	"leaktrace/internal/resource"
	"leaktrace/internal/table"
)

const (
	// kernelBit puts a handle in the System process's table, whatever process the event names.
	kernelBit = 1 << 31
	// tagBits are the caller's to use, and show up in closes.
	tagBits = 3
	// graceAfterExit is how long after its end a process may still open handles.
	graceAfterExit = event.Time(time.Second)
	// shutdownFinalizerTime is how long before its exit .NET Framework finalizes every live object.
	shutdownFinalizerTime = event.Time(2 * time.Second)
)

func (c *Correlator) kernelHandle(e *event.Handle) {
	ownerPID, value := e.Owner, e.Value&^(kernelBit|tagBits)
	if e.Value&kernelBit != 0 {
		ownerPID = systemPID
	}
	if c.isTracer(ownerPID) || !c.options.Scope.matchesType(e.Type) {
		return
	}
	switch e.Phase {
	case event.Start:
		c.openKernelHandle(e, ownerPID, value)
	case event.End:
		c.closeKernelHandle(e, c.process(ownerPID), value)
	case event.Seen:
		c.listKernelHandle(e, c.process(ownerPID), value)
	}
}

// actor returns the process whose code caused an event. The header names the process
// that the thread is attached to, which is another one during a cross-process operation.
func (c *Correlator) actor(h *event.Header) *process {
	if p := c.threadOwners[h.TID]; p != nil {
		return p
	}
	return c.process(h.PID)
}

func (c *Correlator) openKernelHandle(e *event.Handle, ownerPID event.PID, value uint32) {
	owner, op := c.receiver(e, ownerPID)
	actor := c.actor(&e.Header)
	if len(owner.deferred) > 0 {
		c.settleDeferred(owner)
	}
	if old := owner.handles.get(value); old != nil {
		c.dropKernelHandle(owner, old)
	}
	// What a target puts into another process is followed there, since that process is then the victim.
	if !owner.target && (!actor.target || op == table.OpCreate || ownerPID == systemPID) {
		c.countType(owner, e)
		return
	}
	attribution := table.FromEvent
	if op == table.OpInherit {
		attribution = table.FromParent
	}
	k := owner.counter(c.stack(actor, &e.Header), resource.Handle.Name, e.Type, attribution, "")
	h := c.newHandle(k, uint64(value), e.Object)
	owner.handles.add(value, h)
	if op == table.OpInherit {
		linkInherited(c.process(e.Source), owner, h)
	}
	c.open(owner, h, op, actOf(&e.Header, actor))
}

// receiver finds the process that gets a new handle, and how it gets it.
func (c *Correlator) receiver(e *event.Handle, pid event.PID) (*process, string) {
	p := c.processes[pid]
	foreign := e.Duplicate && pid != systemPID && pid != e.PID
	// Inheritance copies each handle to the same value, before the child's start is logged.
	if foreign && e.SourceValue&^tagBits == e.Value&^tagBits && (p == nil || p.ended || p.unborn) {
		if p == nil || p.ended {
			p = c.newProcess(pid)
			p.unborn, p.target = true, p.target || c.adopts(e.PID)
		}
		return p, table.OpInherit
	}
	// A process that has gone takes no new handles, so this is its pid's next user, whose start was lost.
	if p == nil || p.ended && (foreign || c.now-p.end > graceAfterExit) {
		p = c.newProcess(pid)
	}
	if e.Duplicate {
		return p, table.OpDuplicate
	}
	return p, table.OpCreate
}

func (c *Correlator) closeKernelHandle(e *event.Handle, owner *process, value uint32) {
	h := c.held(owner, value, e.Object)
	switch {
	case h != nil:
		owner.handles.remove(value)
	case owner.target:
		h = c.olderHandle(e, owner, value)
	default:
		c.countType(owner, e)
		return
	}
	actor := c.actor(&e.Header)
	cause := owner.causeOfClose(actor, e.TID)
	owner.swept = owner.swept || cause == byExit
	if len(e.Name) > 0 {
		h.name = c.names.text(e.Name)
		c.names.closed(h.object, e.Time, h.name)
	}
	var s table.StackID
	if cause != byExit && c.keeps(h, cause) {
		s = c.stack(actor, &e.Header).ID()
	}
	by := actOf(&e.Header, actor)
	if cause == byFinalizer {
		if h.opened.tid == e.TID {
			cause = byCode // a finalizer closing what it opened itself
		} else if owner.managed.finalizer.withoutGC {
			c.closeAtShutdown(owner, h, by, s)
			return
		}
	}
	c.close(owner, h, cause, by, s)
}

// closeAtShutdown holds back a close by a finalizer that no collection set off. If the
// exit follows, the object was alive to the end: a leak, rather than a missing Dispose.
func (c *Correlator) closeAtShutdown(owner *process, h *handle, by act, s table.StackID) {
	owner.deferred = append(owner.deferred, deferredClose{c.now + shutdownFinalizerTime, func(exited bool) {
		if exited {
			c.close(owner, h, byExit, by, s)
		} else {
			c.close(owner, h, byFinalizer, by, s)
		}
	}})
}

func (p *process) causeOfClose(actor *process, tid event.TID) closer {
	switch {
	case p.ended:
		return byExit
	case actor != p && event.PID(p.PID) != systemPID:
		return byOtherProcess
	case p.managed != nil && p.managed.finalizer.tid == tid && tid != 0:
		return byFinalizer
	}
	return byCode
}

// held returns the open handle with a value. If that refers to another object, its close was lost.
func (c *Correlator) held(owner *process, value uint32, object event.Address) *handle {
	h := owner.handles.get(value)
	if h != nil && h.object != object {
		c.dropKernelHandle(owner, h)
		return nil
	}
	return h
}

func (c *Correlator) dropKernelHandle(owner *process, h *handle) {
	owner.handles.remove(uint32(h.value))
	c.closeLost(owner, h)
}

func (c *Correlator) olderHandle(e *event.Handle, owner *process, value uint32) *handle {
	return c.newHandle(owner.counter(nil, resource.Handle.Name, e.Type, table.FromBefore, ""), uint64(value), e.Object)
}
