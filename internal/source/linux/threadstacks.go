//go:build linux

package linux

import (
	"slices"

	"leaktrace/event"
	"leaktrace/internal/source"
	"leaktrace/internal/source/linux/perf"
)

// start is what the entry to a clone or a fork shows.
type start struct {
	stack []event.Address
	// pidfdAt is where the kernel is to store a descriptor for the child, or 0.
	pidfdAt uint64
	// stackTop is the end of a new POSIX thread's stack, or 0.
	stackTop uint64
}

func (t *tracker) startOf(p *process, r *perf.Record, c *call, a [4]uint64) start {
	const clonePidfd, posixThread = 0x1000, 0x10000 | 0x200000 // CLONE_THREAD and CLONE_CHILD_CLEARTID
	var flags, stackTop, pidfdAt uint64
	switch c.name {
	case "clone":
		flags, stackTop, pidfdAt = a[0], a[1], a[2]
	case "clone3":
		field := func(offset uint64) uint64 {
			value, _ := t.copyOf(r).Word(a[0] + offset)
			return value
		}
		flags, stackTop, pidfdAt = field(0), field(40)+field(48), field(8)
	}
	s := start{stack: t.stackOf(p, r)}
	if flags&clonePidfd != 0 {
		s.pidfdAt = pidfdAt
	}
	if flags&posixThread == posixThread {
		s.stackTop = stackTop
	}
	return s
}

// threadStacks follows the stacks of a process's ended threads. No system call shows a join. But once a thread is
// joined or detached, the C library unmaps its stack, or keeps it for the next thread. So a stack that
// is still mapped, and that the next thread does not get, belongs to a thread that nobody has joined.
type threadStacks struct {
	// ended holds those since whose end no thread has had a new stack.
	ended []start
	// unjoined holds the tops of those that have been passed over, in order.
	unjoined []uint64
}

// useStack takes the stack of a new thread.
func (t *tracker) useStack(p *process, tid uint32, top uint64) {
	known := len(p.ended) + len(p.unjoined)
	if t.unmap(p, tid, top-1, top); len(p.ended)+len(p.unjoined) < known {
		return
	}
	for _, s := range p.ended {
		if i, found := slices.BinarySearch(p.unjoined, s.stackTop); !found {
			p.unjoined = slices.Insert(p.unjoined, i, s.stackTop)
			e := &source.ThreadStack{Header: t.header(p, tid), Address: event.Address(s.stackTop)}
			e.Stack = s.stack
			t.send(p, e)
		}
	}
	p.ended = nil
}

// unmap releases the stacks that end within a range. musl's detached threads unmap their own.
func (t *tracker) unmap(p *process, tid uint32, from, to uint64) {
	within := func(s start) bool { return s.stackTop > from && s.stackTop <= to }
	if own := p.threads[tid]; own != nil && within(own.startedBy) {
		own.startedBy = start{}
	}
	p.ended = slices.DeleteFunc(p.ended, within)
	first, _ := slices.BinarySearch(p.unjoined, from+1)
	end := first
	for ; end < len(p.unjoined) && p.unjoined[end] <= to; end++ {
		t.send(p, &source.ThreadStack{Header: t.header(p, tid), Address: event.Address(p.unjoined[end]), Released: true})
	}
	p.unjoined = slices.Delete(p.unjoined, first, end)
}
