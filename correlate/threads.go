package correlate

import (
	"cmp"
	"time"

	"leaktrace/event"
	"leaktrace/internal/resource"
	"leaktrace/internal/source"
	"leaktrace/internal/source/dotnet/clr"
	"leaktrace/internal/table"
)

// threadExitTime is how long before a process's end its exit kills the threads.
const threadExitTime = event.Time(500 * time.Millisecond)

type thread struct {
	id   event.TID
	name string
	// counter is nil if the start was not seen, or the process is not a target.
	counter *counter
	started act
	// listed is true once a rundown has shown that the thread still runs.
	listed bool
}

func (t *thread) unclosedRow(confirmed bool) *table.Unclosed {
	return &table.Unclosed{At: at(t.started.time), Group: t.counter.Group, Handle: int64(t.id), TID: int64(t.started.tid), Name: t.name, Confirmed: confirmed}
}

func (c *Correlator) kernelThread(e *event.Thread) {
	p := c.process(e.Owner)
	row := table.Thread{At: at(e.Time), Owner: p.Owner, Op: opOf(e.Phase), TID: int64(e.ID), StartAddress: int64(e.StartAddress), Name: e.Name}
	switch e.Phase {
	case event.Start:
		creator := c.actor(&e.Header)
		var s *stack
		if p.target {
			s = c.stack(creator, &e.Header)
		}
		row.CreatorPID, row.CreatorTID, row.Stack = creator.PID, int64(e.TID), s.ID()
		c.startThread(p, e.ID, s, actOf(&e.Header, creator))
	case event.End:
		c.endThread(p, e.ID)
	case event.Seen:
		if p.threads[e.ID] == nil {
			p.threads[e.ID] = &thread{id: e.ID}
		}
		p.threads[e.ID].listed = true
		p.threads[e.ID].name = cmp.Or(e.Name, p.threads[e.ID].name)
	}
	// Every CPU's idle thread has id 0, which is also what a record without a thread says.
	if e.Phase == event.End {
		delete(c.threadOwners, e.ID)
	} else if e.ID != 0 {
		c.threadOwners[e.ID] = p
	}
	if p.target {
		c.emit(&row)
	}
}

func (c *Correlator) startThread(p *process, id event.TID, s *stack, by act) {
	// A process that starts a thread is not on its way out.
	p.settleAll(false)
	if old := p.threads[id]; old != nil && old.counter != nil {
		c.countClose(p, old.counter, byLost, 0)
	}
	t := &thread{id: id, started: by}
	if p.target {
		attribution := table.FromEvent
		if by.pid != p.PID && len(p.threads) == 0 {
			attribution = table.FromParent
		}
		t.counter = p.counter(s, resource.Thread.Name, "Thread", attribution, "")
		c.countOpen(p, t.counter)
	}
	p.threads[id] = t
}

// endThread waits before it counts the end: a process's exit ends its threads first, leaked ones too.
func (c *Correlator) endThread(p *process, id event.TID) {
	if m := p.managed; m != nil && m.finalizer.tid == id {
		m.finalizer.tid = 0
	}
	t := p.threads[id]
	delete(p.threads, id)
	if t == nil || t.counter == nil {
		return
	}
	life := c.now - t.started.time
	settle := func(exited bool) {
		if !exited {
			c.countClose(p, t.counter, byCode, life)
			return
		}
		c.countClose(p, t.counter, byExit, life)
		c.emit(t.unclosedRow(true))
	}
	// Only ETW reports the threads that an exit kills before the exit itself.
	if !c.overETW() || p.ended {
		settle(p.ended)
		return
	}
	c.settleDeferred(p)
	p.deferred = append(p.deferred, deferredClose{c.now + threadExitTime, settle})
}

// threadStack counts the stack of an ended thread for as long as nobody joins that thread.
func (c *Correlator) threadStack(e *source.ThreadStack) {
	p := c.process(e.PID)
	if h := p.threadStacks[e.Address]; h != nil {
		delete(p.threadStacks, e.Address)
		c.close(p, h, byCode, actOf(&e.Header, p), 0)
	}
	if e.Released {
		return
	}
	if p.threadStacks == nil {
		p.threadStacks = map[event.Address]*handle{}
	}
	h := c.newHandle(p.counter(c.stack(p, &e.Header), resource.ThreadStack.Name, "ThreadStack", table.FromEvent, ""), uint64(e.Address), 0)
	p.threadStacks[e.Address] = h
	c.open(p, h, table.OpCreate, actOf(&e.Header, p))
}

// managedThreads follows threads through the runtime's events, for streams without the kernel's.
type managedThreads struct {
	// starting holds the threads that have been asked to start, by the runtime's id.
	starting map[uint64]startingThread
	byID     map[uint64]event.TID
	// byHandle maps the strong GC handle that keeps a Thread alive. Its clearing is the only sign of the thread's end.
	byHandle map[event.Address]event.TID
}

type startingThread struct {
	by     act
	stack  table.StackID
	strong event.Address
}

func (c *Correlator) runtimeThread(p *process, e *clr.Thread) {
	m := p.managed
	row := table.Thread{At: at(e.Time), Owner: p.Owner, Op: table.OpSeen, TID: int64(e.OSThread), Role: roleOf(e)}
	switch e.Stage {
	case clr.ThreadCreating:
		if !c.options.Kernel {
			m.threads.starting[e.ID] = startingThread{actOf(&e.Header, p), c.stack(p, &e.Header).ID(), m.recentOn(e.TID).strongHandle}
		}
		return
	case clr.ThreadCreated, clr.ThreadSeen:
		// Current .NET flags the pool's own gate thread too. Its workers announce themselves.
		if e.Pool && e.Stage == clr.ThreadCreated && !c.options.Kernel {
			row.Role = ""
		}
		if e.Finalizer {
			m.finalizer.tid = e.OSThread
		}
		if start, ok := m.threads.starting[e.ID]; ok && e.Stage == clr.ThreadCreated {
			delete(m.threads.starting, e.ID)
			m.threads.byID[e.ID], m.threads.byHandle[start.strong] = e.OSThread, e.OSThread
			c.startThread(p, e.OSThread, &stack{id: start.stack}, start.by)
			row.Op, row.CreatorPID, row.CreatorTID, row.Stack = table.OpStart, p.PID, int64(start.by.tid), start.stack
		}
	case clr.WorkerStart:
		p.observe(resource.Thread.Name, false, false)
		row.TID, row.Role = int64(e.TID), table.RolePool
	case clr.WorkerStop:
		c.endManagedThread(p, e.TID)
		return
	case clr.ThreadTerminated:
		c.endManagedThread(p, m.threads.byID[e.ID])
		delete(m.threads.byID, e.ID)
		return
	}
	c.emit(&row)
}

func (c *Correlator) endManagedThread(p *process, id event.TID) {
	delete(p.managed.recent, id)
	if !c.options.Kernel && p.threads[id] != nil {
		c.endThread(p, id)
		c.emit(&table.Thread{At: at(c.now), Owner: p.Owner, Op: table.OpEnd, TID: int64(id)})
	}
}

func roleOf(e *clr.Thread) string {
	switch {
	case e.Pool:
		return table.RolePool
	case e.Finalizer:
		return table.RoleFinalizer
	case e.GC:
		return table.RoleGC
	}
	return ""
}
