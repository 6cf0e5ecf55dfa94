package corpus

import (
	"cmp"
	"math"
	"slices"

	"leaktrace/event"
)

// SiteType is the type of the handles that a case's site opens. Its other work opens those of another.
const SiteType = "Event"

const (
	imageBase                = 0x400000
	siteAddress, workAddress = imageBase + 0x10, imageBase + 0x20
	unrelatedAddress         = imageBase + 0x30
	mainThread               = 1
	mostLostInAGap           = 20
)

// script gathers the events of one process.
type script struct {
	*Case
	pid    event.PID
	events []event.Event
	// open holds the handles that are never closed.
	open    []event.Handle
	handles int
}

func (s *script) header(t float64, stack ...event.Address) event.Header {
	return event.Header{Time: event.Time((t + s.Lead) * float64(s.Duration)), PID: s.pid, TID: mainThread, Stack: stack}
}

// handle adds a handle's open and close, as far as they fall between two times.
func (s *script) handle(l life, typeName string, at event.Address, from, to float64) *event.Handle {
	if l.closed < from || l.opened >= to {
		return nil
	}
	s.handles++
	opened := event.Handle{Header: s.header(l.opened, at), Phase: event.Start, Owner: s.pid, Value: uint32(4 * s.handles), Object: event.Address(s.handles), Type: typeName}
	if l.opened >= from {
		s.events = append(s.events, &opened)
	}
	closed := opened
	closed.Header, closed.Phase = s.header(min(to, l.closed)), event.End
	if l.closed < to {
		s.events = append(s.events, &closed)
	} else {
		s.open = append(s.open, closed)
	}
	return &closed
}

// work adds the part of a process's work that shows in its handles.
func (s *script) work(from float64) {
	visible := s.scale(0.1, 1)
	for _, t := range s.requests {
		if s.chance(visible) {
			s.handle(life{t, t + 1e-7}, "Key", workAddress, from, 1)
		}
	}
}

func (s *script) sort() {
	slices.SortStableFunc(s.events, func(a, b event.Event) int { return cmp.Compare(a.Head().Time, b.Head().Time) })
}

// lose puts about three gaps into a lossy case.
func (s *script) lose() {
	s.sort()
	var kept []event.Event
	for i := 0; i < len(s.events); i++ {
		if !s.Lossy || !s.chance(3/float64(len(s.events))) {
			kept = append(kept, s.events[i])
			continue
		}
		lost := 1 + s.random.IntN(mostLostInAGap)
		kept = append(kept, &event.Loss{Header: event.Header{Time: s.events[i].Head().Time}, Cause: event.Dropped, Events: int64(lost)})
		i += lost - 1
	}
	s.events = kept
}

func (s *script) send(sink event.Sink) {
	listed := s.listed || s.chance(0.5)
	for _, l := range s.unrelated {
		s.handle(l, "Section", unrelatedAddress, math.Inf(-1), math.Inf(1))
	}
	s.sort()
	sink(&event.Process{Phase: event.Seen, ID: s.pid, Name: "app.exe"})
	sink(&event.Module{Phase: event.Seen, Owner: s.pid, Base: imageBase, Size: 0x1000, Path: `C:\app\app.exe`})
	for _, e := range s.events {
		sink(e)
	}
	// Half the recordings end with the system's list of open handles.
	if listed {
		for _, h := range s.open {
			h.Header, h.Phase = s.header(1+s.Trail), event.Seen
			sink(&h)
		}
		sink(&event.HandlesListed{Header: s.header(1 + s.Trail)})
	}
	sink(&event.Process{Header: s.header(1 + s.Trail), Phase: event.Seen, ID: s.pid, Name: "app.exe"})
}

// PlayHandles sends a case as the events of one process, as a kernel would report them.
func (c *Case) PlayHandles(pid event.PID, sink event.Sink) { c.playFrom(0, pid, sink) }

// PlayAttach is PlayHandles for a recording that joins in the first third of the run, and ends with a list of open handles.
func (c *Case) PlayAttach(pid event.PID, sink event.Sink) {
	c.listed = true
	c.playFrom(c.workDone(c.between(0.05, 0.3)), pid, sink)
}

func (c *Case) playFrom(from float64, pid event.PID, sink event.Sink) {
	s := script{Case: c, pid: pid}
	for _, l := range c.lives {
		if l.opened < 1 {
			s.handle(l, SiteType, siteAddress, from, 1+c.Trail)
		}
	}
	for _, l := range c.neighbours {
		s.handle(l, SiteType, workAddress, from, 1)
	}
	s.work(from)
	s.lose()
	s.send(sink)
}
