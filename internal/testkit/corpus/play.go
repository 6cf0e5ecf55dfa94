package corpus

import (
	"cmp"
	"slices"

	"leaktrace/event"
)

// SiteType is the type of the handles that a case's site opens. Its other work opens those of another.
const SiteType = "Event"

const (
	imageBase                = 0x400000
	siteAddress, workAddress = imageBase + 0x10, imageBase + 0x20
	mostLostInAGap           = 20
)

// Play sends a case as the events of one process, as a kernel would report them.
func (c *Case) Play(pid event.PID, sink event.Sink) {
	header := func(t float64) event.Header {
		return event.Header{Time: event.Time(t * float64(c.Duration)), PID: pid, TID: 1}
	}
	sink(&event.Process{Phase: event.Seen, ID: pid, Name: "app.exe"})
	sink(&event.Module{Phase: event.Seen, Owner: pid, Base: imageBase, Size: 0x1000, Path: `C:\app\app.exe`})
	var events, open []event.Handle
	add := func(l life, typeName string, at event.Address) {
		n := len(events) + len(open) + 1
		h := event.Handle{Header: header(l.opened), Phase: event.Start, Owner: pid, Value: uint32(4 * n), Object: event.Address(n), Type: typeName}
		if h.Stack = []event.Address{at}; l.opened >= 0 {
			events = append(events, h)
		}
		if h.Header, h.Phase = header(min(1, l.closed)), event.End; l.closed < 1 {
			events = append(events, h)
		} else {
			open = append(open, h)
		}
	}
	for _, l := range c.lives {
		if l.opened < 1 {
			add(l, SiteType, siteAddress)
		}
	}
	for _, l := range c.neighbours {
		add(l, SiteType, workAddress)
	}
	// Only part of a process's work shows in its handles.
	visible := c.scale(0.1, 1)
	for _, t := range c.requests {
		if c.chance(visible) {
			add(life{t, t + 1e-7}, "Key", workAddress)
		}
	}
	slices.SortStableFunc(events, func(a, b event.Handle) int { return cmp.Compare(a.Time, b.Time) })
	for i := 0; i < len(events); i++ {
		if c.Lossy && c.chance(3/float64(len(events))) {
			lost := 1 + c.random.IntN(mostLostInAGap)
			sink(&event.Loss{Header: event.Header{Time: events[i].Time}, Cause: event.Dropped, Events: int64(lost)})
			i += lost - 1
			continue
		}
		sink(&events[i])
	}
	// Half the recordings end with the system's list of open handles.
	if c.listed || c.chance(0.5) {
		for _, h := range open {
			h.Phase = event.Seen
			sink(&h)
		}
		sink(&event.HandlesListed{Header: header(1)})
	}
}
