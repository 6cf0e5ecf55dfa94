//go:build linux

package linux

import (
	"cmp"
	"maps"
	"slices"

	"leaktrace/event"
	"leaktrace/internal/source"
	"leaktrace/internal/source/linux/perf"
	"leaktrace/internal/source/linux/unwind"
)

// system is what a tracker asks of the running machine.
type system interface {
	// identify returns a process's name and command line, and whether it is to be recorded.
	identify(pid uint32, comm string) (name, commandLine string, wanted bool)
	// link returns what /proc shows for a descriptor now.
	link(pid uint32, number int32) string
	// image returns the file behind a mapping, or nil.
	image(p *process, m *mapping) *unwind.Image
	// lostTrack reports a process that escaped, and could not be examined afterwards.
	lostTrack(pid uint32, cause error)
}

// tracker turns perf records, in time order, into events. It keeps each process's tables as the kernel does.
type tracker struct {
	system
	machine *machine
	formats map[uint16]format
	calls   map[int32]*call
	emit    func(event.Event)
	// origin is the start of the recording by the records' clock, and now the time of the latest record.
	origin, now int64
	lastLoss    int64
	processes   map[uint32]*process
	// escapees holds the processes that the kernel has stopped tracing, until they are followed again.
	escapees []*process
	// unnamed holds the descriptors opened since names were last read.
	unnamed       []*descriptor
	frames, chain []event.Address
}

type format struct {
	entry bool
	text  int
}

type process struct {
	pid         uint32
	parent      *process
	name        string
	commandLine string
	status      int32
	threads     map[uint32]*thread
	descriptors map[int32]*descriptor
	code
	listing
	threadStacks
	// held keeps a new child's events back until it is known whether it is wanted. An unwanted one is muted.
	held           []event.Event
	holding, muted bool
	// replaced is true if its last record was an exec.
	replaced bool
	// owedLists counts the lists that it takes to find what the process opened while it had escaped.
	owedLists int
}

type thread struct {
	name string
	// entered is the last call that the thread began, with what its entry showed.
	entered   *call
	arguments [4]uint64
	path      string
	// start is the thread or process that it is starting, and startedBy is how it was started itself.
	start, startedBy start
	// dead is true once it is gone without having ended itself, as when its process exits.
	dead bool
}

func newTracker(s system, m *machine, formats map[uint16]format, origin int64, emit func(event.Event)) *tracker {
	t := &tracker{system: s, machine: m, formats: formats, calls: map[int32]*call{}, emit: emit, origin: origin, now: origin, processes: map[uint32]*process{}}
	for i := range calls {
		t.calls[m.number(&calls[i])] = &calls[i]
	}
	return t
}

func (t *tracker) header(p *process, tid uint32) event.Header {
	return event.Header{Time: event.Time(t.now - t.origin), PID: event.PID(p.pid), TID: event.TID(tid)}
}

func (t *tracker) send(p *process, e event.Event) {
	switch {
	case p.muted:
	case p.holding:
		p.held = append(p.held, e)
	default:
		t.emit(e)
	}
}

func (t *tracker) release(p *process) {
	held := p.held
	p.holding, p.held = false, nil
	for _, e := range held {
		t.send(p, e)
	}
}

func (t *tracker) processEvent(p *process, phase event.Phase) *event.Process {
	e := &event.Process{Header: t.header(p, 0), Phase: phase, ID: event.PID(p.pid), Name: p.name, CommandLine: p.commandLine, ExitStatus: p.status}
	if p.parent != nil {
		e.Parent = event.PID(p.parent.pid)
	}
	return e
}

func (t *tracker) add(pid uint32) *process {
	if old := t.processes[pid]; old != nil {
		t.end(old)
	}
	p := &process{pid: pid, threads: map[uint32]*thread{}, descriptors: map[int32]*descriptor{}}
	t.processes[pid] = p
	return p
}

// adopt takes on a process that is already running.
func (t *tracker) adopt(pid uint32, comm string) *process {
	p, wanted := t.add(pid), false
	p.name, p.commandLine, wanted = t.identify(pid, comm)
	p.muted = !wanted
	t.send(p, t.processEvent(p, event.Seen))
	return p
}

func (p *process) thread(tid uint32) *thread {
	if p.threads[tid] == nil {
		p.threads[tid] = new(thread)
	}
	return p.threads[tid]
}

func (t *tracker) consume(r *perf.Record) {
	t.now = max(t.now, r.Time)
	p := t.processes[r.PID]
	switch {
	case r.Kind == perf.Lost:
		t.lose(r.Lost)
		return
	case r.Kind == perf.Fork:
		t.fork(r)
		return
	case p == nil && r.Kind == perf.Exit:
		return
	case p == nil:
		p = t.adopt(r.PID, r.Name)
	}
	justReplaced := p.replaced
	p.replaced = r.Kind == perf.Comm && r.Exec
	if justReplaced && r.Kind == perf.Exit {
		t.escape(p)
		return
	}
	switch r.Kind {
	case perf.Sample:
		t.sample(p, r)
	case perf.Mmap:
		t.mapCode(p, mapping{start: r.Start, end: r.Start + r.Length, offset: r.Offset, file: file{r.Device, r.Inode, r.Generation}, path: r.Name, at: r.Time})
	case perf.Exit:
		t.threadGone(p, r.TID)
	case perf.Comm:
		if r.Exec {
			t.exec(p, r.Name)
		} else {
			t.nameThread(p, r.TID, r.Name)
		}
	}
}

func (t *tracker) nameThread(p *process, tid uint32, name string) {
	p.thread(tid).name = name
	t.send(p, &event.Thread{Header: t.header(p, tid), Phase: event.Seen, Owner: event.PID(p.pid), ID: event.TID(tid), Name: name})
}

func (t *tracker) lose(records uint64) {
	t.lastLoss = t.now
	t.emit(&event.Loss{Header: event.Header{Time: event.Time(t.now - t.origin)}, Cause: event.Dropped, Events: int64(records)})
}

// fork takes a new thread or process. A thread that started during an attach may be followed twice, and then reports it twice.
func (t *tracker) fork(r *perf.Record) {
	parent, known := t.processes[r.Parent], t.processes[r.PID]
	if parent == nil || known != nil && known.threads[r.TID] != nil && !known.threads[r.TID].dead {
		return
	}
	creator, p := t.header(parent, r.ParentTID), parent
	var how start
	if by := parent.thread(r.ParentTID); by.entered != nil && by.entered.effect == starts {
		how, by.entered = by.start, nil
	}
	creator.Stack = how.stack
	if how.stackTop != 0 {
		t.useStack(parent, r.ParentTID, how.stackTop)
	}
	if r.PID != r.Parent {
		p = t.add(r.PID)
		p.parent, p.name, p.commandLine, p.holding = parent, parent.name, parent.commandLine, true
		p.mappings, p.listed = parent.copyMappings(), parent.listed
		t.send(p, t.processEvent(p, event.Start))
		if parent.muted {
			creator = t.header(p, 0)
		}
		t.inherit(p, parent, creator)
	}
	p.threads[r.TID] = &thread{startedBy: how}
	t.send(p, &event.Thread{Header: creator, Phase: event.Start, Owner: event.PID(p.pid), ID: event.TID(r.TID)})
}

// become gives a process another program. If that one is not wanted, the process ends here for the trace.
func (t *tracker) become(p *process, name, commandLine string, wanted bool) {
	if !wanted && !p.holding {
		descriptors := maps.Clone(p.descriptors)
		t.depart(p)
		p.descriptors = descriptors
	}
	p.name, p.commandLine, p.muted = name, commandLine, !wanted
	t.release(p)
	t.send(p, t.processEvent(p, event.Seen))
}

func (t *tracker) exec(p *process, comm string) {
	name, commandLine, wanted := t.identify(p.pid, comm)
	t.become(p, name, commandLine, wanted)
	for _, d := range p.inOrder() {
		if d.closeOnExec {
			t.close(p, p.pid, d, source.ClosedByExec)
		}
	}
	// The thread that called exec takes over the process's id, and the others are gone.
	delete(p.threads, p.pid)
	t.endThreads(p)
	p.thread(p.pid)
	t.unmap(p, p.pid, 0, ^uint64(0))
	t.mapCode(p, mapping{end: ^uint64(0)})
	p.mappings = nil
}

func (t *tracker) endThread(p *process, tid uint32) {
	delete(p.threads, tid)
	t.send(p, &event.Thread{Header: t.header(p, tid), Phase: event.End, Owner: event.PID(p.pid), ID: event.TID(tid)})
}

func (t *tracker) endThreads(p *process) {
	for _, tid := range slices.Sorted(maps.Keys(p.threads)) {
		t.endThread(p, tid)
	}
}

// threadGone ends a thread that asked to. One that was killed ends with its process, which closes nothing.
func (t *tracker) threadGone(p *process, tid uint32) {
	gone := p.threads[tid]
	if gone == nil {
		return
	}
	if gone.dead = true; gone.entered != nil && gone.entered.effect == endsThread {
		t.endThread(p, tid)
	}
	for _, other := range p.threads {
		if !other.dead {
			return
		}
	}
	t.end(p)
}

func (t *tracker) end(p *process) {
	t.giveUp(p, errEndedFirst)
	t.release(p)
	t.depart(p)
	delete(t.processes, p.pid)
	p.code, p.listing, p.threadStacks = code{}, listing{}, threadStacks{}
}

// depart tells the trace that a process has ended.
func (t *tracker) depart(p *process) {
	t.send(p, t.processEvent(p, event.End))
	t.endThreads(p)
	for _, d := range p.inOrder() {
		t.close(p, 0, d, source.ClosedByExit)
	}
}

func (p *process) inOrder() []*descriptor {
	return slices.SortedFunc(maps.Values(p.descriptors), func(a, b *descriptor) int { return cmp.Compare(a.number, b.number) })
}
