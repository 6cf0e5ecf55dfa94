package live

import (
	"sync"

	"leaktrace/event"
	"leaktrace/internal/source/windows/decode"
	"leaktrace/internal/source/windows/wire"
)

// Family follows who started whom. Windows keeps only a parent's id, which says nothing once that has exited.
type Family struct {
	mu sync.Mutex
	// lives holds each id's latest process. Records arrive in no order.
	lives map[uint32]*life
}

type life struct {
	parent     uint32
	name       string
	start, end wire.Ticks
	// ancestor is set once a descent is known, since the ids between may be used again.
	ancestor uint32
}

// Observe takes note of a process's start or end.
func (f *Family) Observe(r *wire.Record) {
	if r.Provider != wire.Process || r.ID != wire.OpStart && r.ID != wire.OpEnd {
		return
	}
	p, whole := decode.ProcessOf(r)
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.lives == nil {
		f.lives = map[uint32]*life{}
	}
	l := f.lives[uint32(p.ID)]
	if l == nil {
		l = new(life)
		f.lives[uint32(p.ID)] = l
	}
	switch {
	case !whole:
	case r.ID == wire.OpEnd:
		l.end = max(l.end, r.Ticks)
	case r.Ticks > l.start:
		l.parent, l.name, l.start, l.ancestor = uint32(p.Parent), p.Name, r.Ticks, 0
		if parent := f.lives[l.parent]; parent != nil && parent.start < l.start {
			l.ancestor = parent.ancestor
		}
	}
}

// Descends is true if a process was started by another, or by a descendant of that.
func (f *Family) Descends(pid, ancestor uint32) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.descends(f.lives[pid], ancestor)
}

func (f *Family) descends(l *life, ancestor uint32) bool {
	if l == nil || l.start == 0 {
		return false
	}
	// A parent younger than its child is a stranger that has reused the id.
	parent := f.lives[l.parent]
	if l.ancestor != ancestor && (l.parent == ancestor || parent != nil && parent.start < l.start && f.descends(parent, ancestor)) {
		l.ancestor = ancestor
	}
	return l.ancestor == ancestor
}

// Running names the descendants that have not ended.
func (f *Family) Running(ancestor uint32) map[event.PID]string {
	f.mu.Lock()
	defer f.mu.Unlock()
	names := map[event.PID]string{}
	for pid, l := range f.lives {
		if f.descends(l, ancestor) && l.end < l.start {
			names[event.PID(pid)] = l.name
		}
	}
	return names
}
