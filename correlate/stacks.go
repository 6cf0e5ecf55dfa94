package correlate

import (
	"slices"
	"strings"
	"unsafe"

	"github.com/zeebo/xxh3"

	"leaktrace/event"
	"leaktrace/internal/table"
)

// rememberedUnloads bounds a process's list of unloaded code. A stack unused for longer gets a new id.
const rememberedUnloads = 4096

// stack is one distinct stack of one process, under the code that was loaded at the time.
type stack struct {
	// fingerprint stands for the frames. At 128 bits a collision is out of the question.
	fingerprint xxh3.Uint128
	id          table.StackID
	// unloads is how many of the process's unloads the stack is known to have survived.
	unloads int
	// Nearly every stack does one thing, so the last of each saves a map lookup.
	counter    *counter
	allocation *allocationSite
}

// ID is 0 for an event without a stack.
func (s *stack) ID() table.StackID {
	if s == nil {
		return 0
	}
	return s.id
}

type codeRange struct{ start, end event.Address }

// stackTable is open-addressed, so that a lookup costs one cache miss. With a map of whole stacks it was most of an import.
type stackTable struct {
	slots    []stack
	used     int
	unloaded []codeRange
	unloads  int
}

// slot returns the stack with a fingerprint, or the empty slot for it.
func (t *stackTable) slot(fingerprint xxh3.Uint128) *stack {
	mask := uint64(len(t.slots) - 1)
	for i := fingerprint.Lo; ; i++ {
		if s := &t.slots[i&mask]; s.id == 0 || s.fingerprint == fingerprint {
			return s
		}
	}
}

func (t *stackTable) grow() {
	old := t.slots
	t.slots = make([]stack, max(16, 2*len(old)))
	for _, s := range old {
		if s.id != 0 {
			*t.slot(s.fingerprint) = s
		}
	}
}

// stack interns an event's stack as one of p's. The result is valid until the next call.
func (c *Correlator) stack(p *process, h *event.Header) *stack {
	if len(h.Stack) == 0 || c.isTracer(event.PID(p.PID)) {
		return nil
	}
	t := &p.stacks
	if 3*t.used >= 2*len(t.slots) {
		t.grow()
	}
	fingerprint := xxh3.Hash128(unsafe.Slice((*byte)(unsafe.Pointer(&h.Stack[0])), len(h.Stack)*8))
	if h.StackBorrowed {
		fingerprint.Lo++
	}
	s := t.slot(fingerprint)
	if s.id == 0 {
		t.used++
	} else if s.unloads == t.unloads || t.survived(s, h.Stack) {
		return s
	}
	c.ids.stack++
	*s = stack{fingerprint: fingerprint, id: c.ids.stack, unloads: t.unloads}
	addresses := make([]int64, len(h.Stack))
	for i, a := range h.Stack {
		addresses[i] = int64(a)
	}
	c.emit(&table.RawStack{At: at(h.Time), Owner: p.Owner, Stack: s.id, Addresses: addresses, Borrowed: h.StackBorrowed})
	return s
}

// survived reports whether the frames still mean the code that they meant when s was last used.
func (t *stackTable) survived(s *stack, frames []event.Address) bool {
	missed := t.unloads - s.unloads
	if missed > len(t.unloaded) {
		return false
	}
	for _, r := range t.unloaded[len(t.unloaded)-missed:] {
		if slices.ContainsFunc(frames, func(a event.Address) bool { return a > r.start && a <= r.end }) {
			return false
		}
	}
	s.unloads = t.unloads
	return true
}

func (t *stackTable) unload(start event.Address, size uint64) {
	if len(t.unloaded) == rememberedUnloads {
		t.unloaded = t.unloaded[1:]
	}
	t.unloaded = append(t.unloaded, codeRange{start, start + event.Address(size)})
	t.unloads++
}

// module stores the images of every process, since any of them may put a handle into a target.
func (c *Correlator) module(e *event.Module) {
	if c.isTracer(e.Owner) {
		return
	}
	p := c.process(e.Owner)
	if p.target {
		p.noteSystemCode(e)
	}
	if e.Phase == event.End {
		p.stacks.unload(e.Base, e.Size)
	} else if name := baseName(e.Path); p.garbled && strings.HasSuffix(strings.ToLower(name), ".exe") {
		// The kernel names a process in an 8-bit code page, but its image in UTF-16.
		p.garbled, p.name, p.target = false, name, p.target || c.options.Scope.matchesName(name, "")
		c.emit(&table.Process{At: at(e.Time), Owner: p.Owner, Op: table.OpSeen, Name: name, Target: p.target})
	}
	c.emit(&table.Module{
		At: at(e.Time), Owner: p.Owner, Op: opOf(e.Phase), Name: baseName(e.Path), Path: e.Path,
		Base: int64(e.Base), Size: int64(e.Size), TimeStamp: int64(e.TimeStamp),
		PDBPath: e.PDBPath, PDBGUID: e.PDBGUID, PDBAge: int32(e.PDBAge), BuildID: e.BuildID, Version: e.Version,
	})
}

// baseName takes a path of any OS.
func baseName(path string) string { return path[strings.LastIndexAny(path, `/\`)+1:] }
