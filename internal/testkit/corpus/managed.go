package corpus

import (
	"slices"
	"time"

	"leaktrace/event"
	"leaktrace/internal/source/dotnet/clr"
)

const (
	methodAddress   = 0x7000000
	finalizerThread = 2
)

func (c *Case) managedScript(pid event.PID) *script {
	s := &script{Case: c, pid: pid}
	method := &clr.Method{Header: s.header(0), Phase: event.Start, ID: 1, Start: methodAddress, Size: 0x100, TypeName: "App.Jobs", Name: "Run", Jitted: true}
	s.events = append(s.events, &clr.Runtime{Header: s.header(0), Version: "10.0.0"}, method)
	return s
}

// PlayFinalizers sends a case as a .NET program that disposes nothing. Where the case would close a handle, the program
// drops its owner, and the finalizer closes it after the next collection. An owner that has outlived two waits for a full one.
func (c *Case) PlayFinalizers(pid event.PID, sink event.Sink) {
	const fullEvery, pass = 8, 1e-6
	s := c.managedScript(pid)
	collections := make([]float64, int(c.scale(3, 60)))
	for i := range collections {
		t := c.workDone((float64(i) + c.between(0.6, 1)) / float64(len(collections)))
		collections[i] = t
		gc := event.GC{Header: s.header(t), Phase: event.Start, Number: uint32(i + 1)}
		if i%fullEvery == fullEvery-1 {
			gc.Generation = 2
		}
		ended, begun, finished := gc, clr.Finalizers{Header: s.header(t), Phase: event.Start}, clr.Finalizers{Header: s.header(t + 2*pass), Phase: event.End}
		ended.Phase, begun.TID, finished.TID = event.End, finalizerThread, finalizerThread
		s.events = append(s.events, &gc, &ended, &begun, &finished)
	}
	for _, l := range c.lives {
		first, _ := slices.BinarySearch(collections, l.opened)
		next, _ := slices.BinarySearch(collections, l.closed)
		if next-first >= 2 {
			next += fullEvery - 1 - next%fullEvery
		}
		if l.closed = never; next < len(collections) {
			l.closed = collections[next] + pass
		}
		if closed := s.handle(l, SiteType, methodAddress+8, 0, 1); closed != nil {
			closed.TID = finalizerThread
		}
	}
	for _, l := range c.neighbours {
		s.handle(l, SiteType, workAddress, 0, 1)
	}
	s.work(0)
	s.send(sink)
}

// PlayTimers sends each of a case's lives as a periodic timer, whose disposal shows only in its silence.
func (c *Case) PlayTimers(pid event.PID, sink event.Sink) {
	// A silence counts only after a second, so the tight loops are slowed down.
	c.Duration = max(c.Duration, 10*time.Second)
	s, period := c.managedScript(pid), 1/c.scale(20, 60)
	millis := int32(period * float64(c.Duration.Milliseconds()))
	for i, l := range slices.Concat(c.lives, c.neighbours) {
		at := event.Address(methodAddress + 8)
		if i >= len(c.lives) {
			at = workAddress
		}
		if l.opened >= 0 && l.opened < 1 {
			s.events = append(s.events, &clr.Timer{Header: s.header(l.opened, at), ID: uint64(i + 1), DueMillis: millis, PeriodMillis: millis})
		}
		for t := max(l.opened+period, 0); t < min(l.closed, 1); t += period {
			s.events = append(s.events, &clr.Timer{Header: s.header(t), Fired: true, ID: uint64(i + 1)})
		}
	}
	s.work(0)
	s.send(sink)
}
