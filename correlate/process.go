package correlate

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"leaktrace/correlate/internal/objects"
	"leaktrace/event"
	"leaktrace/internal/table"
)

const (
	systemPID event.PID = 4
	// sweepTime is how long after its end a process may still be closing its handles.
	sweepTime = event.Time(30 * time.Second)
)

// process is one instance of a pid. Its handle table outlasts its life at both
// ends: inherited handles come before its start, and the exit sweep after its end.
type process struct {
	table.Owner
	target bool
	// name is set where its image has had to put right a garbled one.
	name    string
	garbled bool
	// unborn is true while only inherited handles are known of it.
	unborn         bool
	ended          bool
	end            event.Time
	swept, retired bool
	execs          execs
	// listed is the last rundown that held any of its handles.
	listed int32

	handles      handleTable
	descriptors  map[int32]*handle
	threadStacks map[event.Address]*handle
	// left holds the objects that it has closed, and that its children still hold.
	left       []*sharedObject
	threads    map[event.TID]*thread
	stacks     stackTable
	systemCode []objects.Range
	ledger     ledger
	others     typeCounts
	deferred   []deferredClose
	// observed holds the kinds of resource of which an event has come.
	observed map[string]evidence
	// managed is nil until the process sends an event of the .NET runtime.
	managed *managed
}

// deferredClose is a close that belongs to the process's exit if that follows before the deadline.
type deferredClose struct {
	deadline event.Time
	settle   func(byExit bool)
}

// process returns the instance that now has a pid. A stream may mention one without ever introducing it.
func (c *Correlator) process(pid event.PID) *process {
	if p := c.processes[pid]; p != nil {
		return p
	}
	return c.newProcess(pid)
}

func (c *Correlator) newProcess(pid event.PID) *process {
	scope := &c.options.Scope
	old := c.processes[pid]
	if old != nil {
		c.retire(old)
	}
	c.ids.process++
	p := &process{
		Owner:   table.Owner{Process: c.ids.process, PID: int32(pid)},
		target:  !c.isTracer(pid) && (scope.everything() || scope.PID != 0 && scope.PID == pid && (old == nil || !old.ended)),
		threads: map[event.TID]*thread{}, observed: map[string]evidence{},
	}
	p.ledger.began, p.ledger.since = c.now, c.now
	c.processes[pid] = p
	return p
}

func (c *Correlator) isTracer(pid event.PID) bool { return pid != 0 && pid == c.options.Scope.Tracer }

// adopts reports whether the children of a process are targets.
func (c *Correlator) adopts(parent event.PID) bool {
	root := c.options.Scope.ChildrenOf
	p := c.processes[parent]
	return root != 0 && (parent == root || p != nil && p.target)
}

func (c *Correlator) processEvent(e *event.Process) {
	for len(c.exited) > 0 && c.now-c.exited[0].end > c.lingering() {
		c.retire(c.exited[0])
	}
	p := c.processes[e.ID]
	reused := p != nil && (e.Phase == event.Start && !p.unborn || e.Phase == event.Seen && p.ended && !e.Defunct)
	if p == nil || reused {
		p = c.newProcess(e.ID)
	}
	// A code page puts a question mark for a letter that it lacks.
	p.unborn, p.garbled = false, p.name == "" && strings.ContainsAny(e.Name, "?\uFFFD")
	if !c.isTracer(e.ID) && (c.options.Scope.matchesName(e.Name, e.CommandLine) || e.Phase == event.Start && (c.adopts(e.Parent) || c.adopts(e.PID))) {
		p.target = true
	}
	if e.Object != 0 {
		c.processObjects[e.Object] = p.Process
	}
	row := table.Process{
		At: at(e.Time), Owner: p.Owner, Op: opOf(e.Phase), ParentPID: int32(e.Parent),
		Name: cmp.Or(p.name, e.Name), CommandLine: e.CommandLine, ExitStatus: e.ExitStatus, Target: p.target,
	}
	if e.Phase == event.End || e.Defunct {
		if p.ended {
			return
		}
		row.Op = table.OpEnd
		c.settleDeferred(p)
		p.settleAll(true)
		p.ended, p.end = true, e.Time
		c.exited = append(c.exited, p)
	}
	c.emit(&row)
}

// lingering is how long the events of a process can follow its end. Only ETW has a sweep.
func (c *Correlator) lingering() event.Time {
	if c.overETW() {
		return sweepTime
	}
	return event.Time(2 * time.Second)
}

// settleDeferred settles the closes that the process has outlived.
func (c *Correlator) settleDeferred(p *process) {
	for len(p.deferred) > 0 && p.deferred[0].deadline < c.now {
		first := p.deferred[0]
		p.deferred = p.deferred[1:]
		first.settle(false)
	}
}

func (p *process) settleAll(byExit bool) {
	all := p.deferred
	p.deferred = nil
	for _, each := range all {
		each.settle(byExit)
	}
}

// retire emits the last rows of a process and forgets it.
func (c *Correlator) retire(p *process) {
	c.countNewborn(nil)
	p.settleAll(false)
	c.disprove(p)
	if p.managed != nil {
		c.closeDump(p)
	}
	c.remainder(p, c.emit)
	c.gui.dropAll(p)
	p.retired = true
	for tid := range p.threads {
		if c.threadOwners[tid] == p {
			delete(c.threadOwners, tid)
		}
	}
	c.exited = slices.DeleteFunc(c.exited, func(other *process) bool { return other == p })
	delete(c.processes, event.PID(p.PID))
}

// remainder passes on the rows for what is in progress in p, without changing it.
func (c *Correlator) remainder(p *process, add func(Row)) {
	c.countRows(p, add)
	if p.target && p.PID != 0 {
		c.capabilityRows(p, add)
	}
	p.others.rows(p.Owner, add)
	for _, h := range inOpenOrder(p.handles.all, p.handles.count) {
		c.outstandingRows(h, c.rundown.confirms(h, c.now), add)
	}
	for _, h := range inOpenOrder(maps.Values(p.descriptors), len(p.descriptors)) {
		c.outstandingRows(h, !h.closeMayBeLost, add)
	}
	for _, h := range inOpenOrder(maps.Values(p.threadStacks), len(p.threadStacks)) {
		c.outstandingRows(h, !c.lossy || c.lastLoss < h.opened.time, add)
	}
	c.guiRemainder(p, add)
	p.leftRows(add)
	for _, tid := range slices.Sorted(maps.Keys(p.threads)) {
		if t := p.threads[tid]; t.counter != nil {
			add(t.unclosedRow(t.listed))
		}
	}
	if p.managed != nil {
		c.managedRemainder(p, add)
	}
}

func (c *Correlator) processesInOrder() []*process {
	return slices.SortedFunc(maps.Values(c.processes), func(a, b *process) int { return cmp.Compare(a.Process, b.Process) })
}
