package etlscript

import "slices"

// Stack is the user half of a stack: return addresses, innermost first. A nil Stack logs nothing.
type Stack []uint64

// Style is a way in which the kernel logs a stack.
type Style int

// The styles.
const (
	// Whole is one record.
	Whole Style = iota
	// Split is a kernel half and then a user half.
	Split
	// Delayed is a kernel half for each event and one user half, the first event's, when the thread
	// returns: at Return, Sleep or Exit, or after an event with another stack has been logged.
	Delayed
	// Cached is two keys, which are defined when they leave a small cache and are then reused.
	Cached
)

// KernelFrames returns the kernel half of every stack.
func (s *Script) KernelFrames() Stack { return s.kernel }

// stack logs the stack of the thread's event at a raw time.
func (t *Thread) stack(at int64, user Stack) {
	if user == nil {
		return
	}
	s := t.process.script
	if !slices.Equal(t.delayed, user) {
		t.Return()
	}
	switch s.Stacks {
	case Whole:
		s.writeStack(32, t.stackOf(at).frames(s.kernel).frames(user))
	case Split:
		s.writeStack(32, t.stackOf(at).frames(s.kernel))
		s.writeStack(32, t.stackOf(at).frames(user))
	case Delayed:
		s.writeStack(32, t.stackOf(at).frames(s.kernel))
		if t.delayed == nil {
			t.delayed, t.delayedFor = user, at
			s.delayed = append(s.delayed, t)
		}
	case Cached:
		key := s.cached(s.kernel)
		s.writeStack(37, t.stackOf(at).pointer(key))
		key = s.cached(user)
		s.writeStack(38, t.stackOf(at).pointer(key))
	}
}

// Return takes the thread back to user mode, which logs a delayed user half.
func (t *Thread) Return() {
	if t.delayed != nil {
		t.process.script.writeStack(32, t.stackOf(t.delayedFor).frames(t.delayed))
		t.delayed = nil
	}
}

func (s *Script) returnAll() {
	for _, t := range s.delayed {
		t.Return()
	}
	s.delayed = s.delayed[:0]
}

func (t *Thread) stackOf(at int64) payload {
	return t.process.script.payload().u64(uint64(at)).u32(t.process.ID).u32(t.ID)
}

func (s *Script) writeStack(opcode uint8, p payload) {
	s.writeKernel(kernelRecord{header: perfInfoHeader, group: groupStack, opcode: opcode, version: 2}, p)
}

// stackCache is small, so that keys are soon reused.
type stackCache struct {
	slots [8]Stack
	next  int
}

func (s *Script) cacheKey(slot int) uint64 {
	return s.address(0xFFFF_FA80_0000_0000, 0xA000_0000) + uint64(slot)*0x100
}

func (s *Script) cached(stack Stack) (key uint64) {
	c := &s.cache
	slot := slices.IndexFunc(c.slots[:], func(held Stack) bool { return slices.Equal(held, stack) })
	if slot < 0 {
		slot, c.next = c.next, (c.next+1)%len(c.slots)
		s.defineKey(35, slot)
		c.slots[slot] = stack
	}
	return s.cacheKey(slot)
}

func (s *Script) listCachedStacks() {
	for slot := range s.cache.slots {
		s.defineKey(36, slot)
	}
}

func (s *Script) defineKey(opcode uint8, slot int) {
	if stack := s.cache.slots[slot]; stack != nil {
		s.writeStack(opcode, s.payload().pointer(s.cacheKey(slot)).frames(stack))
	}
}
