package etlscript

import "slices"

// Handle is an open handle.
type Handle struct {
	// Value has bit 31 set in a kernel handle.
	Value  uint32
	owner  *Process
	object *object
}

type object struct {
	address   uint64
	number    uint32
	handles   int32
	typeIndex uint16
	// process says that the object outlives its handles.
	process bool
	name    string
}

const kernelBit = 1 << 31

func (s *Script) newObject(typeName string) *object {
	number := s.objects.take()
	return &object{
		address: s.address(0xFFFF_C280_0000_0000, 0x9000_0000) + uint64(number)*0x60,
		number:  number, typeIndex: s.typeIndex(typeName), process: typeName == "Process",
	}
}

// Named names the handle's object. The kernel logs the name on a close and in the rundown.
func (h *Handle) Named(name string) *Handle {
	h.object.name = name
	return h
}

func (p *Process) add(o *object) *Handle {
	slot := p.values.take()
	// An inherited handle may have taken the slot.
	for int(slot) < len(p.handles) && p.handles[slot] != nil {
		slot = p.values.take()
	}
	return p.insert(slot, o)
}

func (p *Process) insert(slot uint32, o *object) *Handle {
	if missing := int(slot) + 1 - len(p.handles); missing > 0 {
		p.handles = slices.Grow(p.handles, missing)[:slot+1]
	}
	h := &Handle{Value: 4 * slot, owner: p, object: o}
	if p == p.script.System {
		h.Value |= kernelBit
	}
	p.handles[slot] = h
	o.handles++
	return h
}

// Holds adds a handle that is older than the trace.
func (p *Process) Holds(typeName string) *Handle { return p.add(p.script.newObject(typeName)) }

// Open creates an object and a handle to it.
func (t *Thread) Open(typeName string, stack Stack) *Handle {
	return t.logOpen(t.process.Holds(typeName), stack)
}

// OpenKernel opens a kernel handle, as a driver does on an application's thread.
func (t *Thread) OpenKernel(typeName string, stack Stack) *Handle {
	return t.logOpen(t.process.script.System.Holds(typeName), stack)
}

// OpenProcess opens a handle to a process.
func (t *Thread) OpenProcess(target *Process, stack Stack) *Handle {
	return t.logOpen(t.process.add(target.object), stack)
}

// Duplicate copies a handle into a process.
func (t *Thread) Duplicate(h *Handle, target *Process, stack Stack) *Handle {
	return t.logDuplicate(h, target.add(h.object), stack)
}

// Close closes a handle, of any process, and logs no stack.
func (t *Thread) Close(h *Handle) { t.CloseAt(h, nil) }

// CloseAt is Close with a stack.
func (t *Thread) CloseAt(h *Handle, stack Stack) {
	s, o := t.process.script, h.object
	// To close another process's handle a thread attaches to that process.
	pid := h.owner.ID
	if h.Value&kernelBit != 0 {
		pid = t.process.ID
	}
	t.logHandle(33, 2, pid, s.payload().pointer(o.address).u32(h.Value).u16(o.typeIndex).text(o.name), stack)
	slot := h.Value &^ kernelBit / 4
	h.owner.handles[slot] = nil
	h.owner.values.free(slot)
	if o.handles--; o.handles == 0 && !o.process {
		s.objects.free(o.number)
	}
}

func (t *Thread) logOpen(h *Handle, stack Stack) *Handle {
	p := t.process.script.payload().pointer(h.object.address).u32(h.Value).u16(h.object.typeIndex).text("")
	t.logHandle(32, 2, t.process.ID, p, stack)
	return h
}

func (t *Thread) logDuplicate(from, to *Handle, stack Stack) *Handle {
	s := t.process.script
	p := s.payload().pointer(to.object.address).u32(from.Value).u32(to.Value).u32(to.owner.ID).u16(to.object.typeIndex)
	if s.options.OldDuplicates {
		t.logHandle(34, 2, t.process.ID, p, stack)
	} else {
		t.logHandle(34, 3, t.process.ID, p.u32(from.owner.ID), stack)
	}
	return to
}

func (t *Thread) logHandle(opcode, version uint8, pid uint32, p payload, stack Stack) {
	t.stack(t.process.script.writeKernel(kernelRecord{compactHeader, groupObject, opcode, version, pid, t.ID}, p), stack)
}

func (h *Handle) list() {
	s, o := h.owner.script, h.object
	s.writeKernel(kernelRecord{header: perfInfoHeader, group: groupObject, opcode: 39, version: 2},
		s.payload().pointer(o.address).u32(h.owner.ID).u32(h.Value).u16(o.typeIndex).text(o.name))
}
