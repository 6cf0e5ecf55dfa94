package etlscript

import (
	"slices"

	"github.com/google/uuid"
)

// Opcodes that processes, threads and images share.
const (
	opStart = 1 + iota
	opEnd
	opRundownStart
	opRundownEnd
)

// Module is an executable image. Its identity records are written if PDBPath is set.
type Module struct {
	Path       string
	Base, Size uint64
	TimeStamp  uint32
	PDBPath    string
	PDBGUID    uuid.UUID
	PDBAge     uint32
}

// At returns the address at an offset in the module.
func (m Module) At(offset uint64) uint64 { return m.Base + offset }

// Process is a running process.
type Process struct {
	ID   uint32
	Main *Thread
	// Exe is the program's own image.
	Exe Module

	script  *Script
	name    string
	parent  uint32
	object  *object
	modules []Module
	threads []*Thread
	values  pool
	// handles is indexed by a quarter of the value.
	handles []*Handle
}

// Thread is a running thread.
type Thread struct {
	ID      uint32
	process *Process
	// delayed is the user half that the thread owes, for the event at delayedFor.
	delayed    Stack
	delayedFor int64
}

// The system libraries of every process, in this order after its own image.
const (
	ntdll = 1 + iota
	kernelBase
	kernel32
)

func (s *Script) newProcess(name string, pid, parent uint32) *Process {
	p := &Process{ID: pid, script: s, name: name, parent: parent, object: s.newObject("Process")}
	p.Exe = Module{Path: `C:\apps\` + name, Base: s.address(0x7FF6_0000_0000, 0x40_0000), Size: 0x100_0000}
	p.modules = []Module{p.Exe}
	for i, library := range []string{"ntdll.dll", "KernelBase.dll", "kernel32.dll"} {
		base := s.address(0x7FFC_0000_0000, 0x7000_0000) + uint64(i)<<24
		p.modules = append(p.modules, Module{Path: `C:\Windows\System32\` + library, Base: base, Size: 0x20_0000})
	}
	p.Main = p.newThread()
	s.processes[pid] = p
	return p
}

func (p *Process) newThread() *Thread {
	const firstTID = 10_000
	p.script.lastTID += 4
	t := &Thread{ID: firstTID + p.script.lastTID, process: p}
	p.threads = append(p.threads, t)
	return t
}

// Running adds a process that is older than the trace, with its own image, the system's libraries and any others.
func (s *Script) Running(name string, pid uint32, modules ...Module) *Process {
	p := s.newProcess(name, pid, 0)
	p.modules = append(p.modules, modules...)
	s.listAtStart(p)
	return p
}

func (s *Script) listAtStart(p *Process) {
	if !s.options.NoStartRundown && !s.options.NoKernel {
		p.list(opRundownStart)
	}
}

// Stack returns the user half of a call into the system from offsets in the program, innermost first.
func (p *Process) Stack(offsets ...uint64) Stack {
	addresses := make([]uint64, len(offsets))
	for i, offset := range offsets {
		addresses[i] = p.Exe.At(offset)
	}
	return p.StackAt(addresses...)
}

// StackAt is like Stack, for addresses in any module or none.
func (p *Process) StackAt(addresses ...uint64) Stack {
	m := p.modules
	return slices.Concat(Stack{m[ntdll].At(0x9_D5E4), m[kernelBase].At(0x3_1A2B)}, addresses,
		Stack{m[kernel32].At(0x1_257D), m[ntdll].At(0x5_AF28)})
}

// Spawn starts a process, which first inherits the given handles.
func (t *Thread) Spawn(name string, pid uint32, stack Stack, inherit ...*Handle) *Process {
	s := t.process.script
	child := s.newProcess(name, pid, t.process.ID)
	for _, h := range inherit {
		t.logDuplicate(h, child.insert(h.Value/4, h.object), stack)
	}
	child.log(t, opStart)
	t.stack(child.Main.log(t, opStart), stack)
	for _, m := range child.modules {
		child.logModule(m, opStart)
	}
	return child
}

// StartThread starts a thread in the same process.
func (t *Thread) StartThread(stack Stack) *Thread {
	started := t.process.newThread()
	t.stack(started.log(t, opStart), stack)
	return started
}

// Exit ends the thread.
func (t *Thread) Exit() {
	t.Return()
	t.log(t, opEnd)
	t.process.threads = slices.DeleteFunc(t.process.threads, func(other *Thread) bool { return other == t })
}

// Load maps a module into the process.
func (p *Process) Load(m Module) {
	p.modules = append(p.modules, m)
	p.logModule(m, opStart)
}

// Exit ends the process. As on Windows, its handles are closed after that.
func (p *Process) Exit() {
	for len(p.threads) > 0 {
		p.threads[0].Exit()
	}
	for _, m := range p.modules {
		p.logModule(m, opEnd)
	}
	p.log(p.Main, opEnd)
	for _, h := range p.handles {
		if h != nil {
			p.Main.Close(h)
		}
	}
	delete(p.script.processes, p.ID)
}

func (p *Process) list(opcode uint8) {
	p.log(nil, opcode)
	for _, t := range p.threads {
		t.log(nil, opcode)
	}
	for _, m := range p.modules {
		p.logModule(m, opcode)
	}
}

// by returns the header of a record that t logs, or a rundown's if t is nil.
func (t *Thread) by(group, opcode, version uint8) kernelRecord {
	if t == nil {
		return kernelRecord{header: perfInfoHeader, group: group, opcode: opcode, version: version}
	}
	return kernelRecord{systemHeader, group, opcode, version, t.process.ID, t.ID}
}

func (p *Process) log(actor *Thread, opcode uint8) {
	const localSystem = "\x01\x01\x00\x00\x00\x00\x00\x05\x12\x00\x00\x00"
	status := uint32(259) // still running
	if opcode == opEnd {
		status = 0
	}
	s := p.script
	s.writeKernel(actor.by(groupProcess, opcode, 4), s.payload().
		pointer(p.object.address).u32(p.ID).u32(p.parent).u32(1).u32(status).pointer(0x1A_D000).u32(0).
		pointer(0xC000_1230).pointer(0).raw(localSystem).raw(p.name+"\x00").text(p.Exe.Path).text("").text(""))
}

func (t *Thread) log(actor *Thread, opcode uint8) (at int64) {
	s := t.process.script
	p := s.payload().u32(t.process.ID).u32(t.ID)
	for range 5 {
		p = p.pointer(0) // stack bounds and affinity
	}
	return s.writeKernel(actor.by(groupThread, opcode, 3), p.pointer(t.process.Exe.At(0x1000)).pointer(0).u32(0).u32(0))
}

func (p *Process) logModule(m Module, opcode uint8) {
	s, pid := p.script, p.ID
	if p == s.System {
		pid = 0
	}
	header := (*Thread)(nil).by(groupImage, opcode, 3)
	if opcode == opStart {
		header = p.Main.by(groupProcess, 10, 3)
	}
	// A rundown has no time stamp; merging adds it in the identity.
	stamp := m.TimeStamp
	if opcode >= opRundownStart {
		stamp = 0
	}
	s.writeKernel(header, s.payload().pointer(m.Base).pointer(m.Size).u32(pid).u32(0).u32(stamp).u32(0).
		pointer(m.Base).u32(0).u32(0).u32(0).u32(0).text(m.Path))
	if m.PDBPath != "" {
		s.Identify(pid, m)
	}
}

// Identify writes a module's identity records with the time of the latest record.
func (s *Script) Identify(pid uint32, m Module) {
	step := s.Step
	s.Step = 0
	s.write(Record{Provider: imageIdentity, Classic: true, ID: 0, Version: 2,
		Payload: s.payload().pointer(m.Base).pointer(m.Size).u32(pid).u32(m.TimeStamp).text("").bytes})
	s.write(Record{Provider: imageIdentity, Classic: true, ID: 36, Version: 2,
		Payload: s.payload().pointer(m.Base).u32(pid).guid(m.PDBGUID).u32(m.PDBAge).raw(m.PDBPath + "\x00").bytes})
	s.Step = step
}
