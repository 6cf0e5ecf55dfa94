package correlate

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"leaktrace/correlate/internal/objects"
	"leaktrace/event"
	"leaktrace/internal/resource"
	"leaktrace/internal/source/dotnet/clr"
	"leaktrace/internal/table"
)

const (
	// timerGrace is how long past its due time a silent timer is remembered. No event marks a timer's disposal.
	timerGrace = event.Time(time.Minute)
	// timerSweepSize is the least number of entries at which the silent ones are dropped.
	timerSweepSize = 4096
)

type timers struct {
	byID      map[uint64]*timer
	runs      map[timerRun]int64
	sweepSize int
	// late is the longest that a periodic timer has waited for a thread. In a starved pool that is seconds, and in no order.
	late event.Time
}

type timer struct {
	row table.Timer
	// due is when it should next fire, and expected by when it will have, unless it was disposed.
	due, expected event.Time
}

type timerRun struct {
	tid   event.TID
	stack table.StackID
}

func (c *Correlator) timer(p *process, e *clr.Timer) {
	ts := &p.managed.timers
	if len(ts.byID)+len(ts.runs) >= max(ts.sweepSize, timerSweepSize) {
		ts.sweep(p.Owner, c.now, c.emit)
	}
	t := ts.byID[e.ID]
	if t == nil {
		t = &timer{row: table.Timer{At: at(e.Time), Owner: p.Owner, TimerID: int64(e.ID), Older: e.Fired, PeriodMillis: -1}}
		ts.byID[e.ID] = t
		p.observe(resource.Timer.Name, false, false)
		// Change arms a timer again, so the blame stays with the first arming.
		if !e.Fired {
			s := c.stack(p, &e.Header)
			t.row.Stack = s.ID()
			c.countUse(p, p.counter(s, resource.Timer.Name, "Timer", table.FromEvent, ""))
		}
	}
	if !e.Fired {
		t.row.PeriodMillis, t.due = e.PeriodMillis, e.Time+millis(e.DueMillis)
		t.expected = t.due + millis(e.PeriodMillis)
		return
	}
	if t.row.Firings++; t.row.Firings == 1 {
		t.row.FirstFired = int64(e.Time)
	}
	if t.row.PeriodMillis > 0 {
		ts.late, t.row.LateNanos = max(ts.late, e.Time-t.due), max(t.row.LateNanos, int64(e.Time-t.due))
	}
	t.due = e.Time + millis(t.row.PeriodMillis)
	gap := (e.Time - event.Time(t.row.Nanos)) / event.Time(t.row.Firings)
	t.row.LastFired, t.expected = int64(e.Time), e.Time+2*max(gap, millis(t.row.PeriodMillis))
	ts.runs[timerRun{e.TID, t.row.Stack}]++
}

func millis(ms int32) event.Time { return event.Time(max(ms, 0)) * event.Time(time.Millisecond) }

func (ts *timers) sweep(owner table.Owner, now event.Time, emit func(Row)) {
	for id, t := range ts.byID {
		if now > t.expected+timerGrace {
			if t.row.Firings > 1 {
				emit(&t.row)
			}
			delete(ts.byID, id)
		}
	}
	ts.runRows(owner, emit)
	clear(ts.runs)
	ts.sweepSize = 2 * len(ts.byID)
}

// follow renames the timers of .NET Framework, whose ids are addresses.
func (ts *timers) follow(moves objects.Moves) {
	moved := map[uint64]*timer{}
	for id, t := range ts.byID {
		if to, ok := moves.Follow(event.Address(id)); ok && uint64(to) != id {
			moved[uint64(to)] = t
			delete(ts.byID, id)
		}
	}
	maps.Copy(ts.byID, moved)
}

// rows describes the timers that repeat, and those that have had no time to.
func (ts *timers) rows(owner table.Owner, now event.Time, add func(Row)) {
	var repeating []*timer
	for _, t := range ts.byID {
		queued := t.row.PeriodMillis > 0 && int64(ts.late) >= table.StarvedWait
		if t.row.Firings > 1 || now <= t.expected || queued {
			repeating = append(repeating, t)
		}
	}
	slices.SortFunc(repeating, func(a, b *timer) int { return cmp.Compare(a.row.Nanos, b.row.Nanos) })
	for _, t := range repeating {
		add(&t.row)
	}
	ts.runRows(owner, add)
}

func (ts *timers) runRows(owner table.Owner, add func(Row)) {
	runs := slices.SortedFunc(maps.Keys(ts.runs), func(a, b timerRun) int {
		return cmp.Or(cmp.Compare(a.stack, b.stack), cmp.Compare(a.tid, b.tid))
	})
	for _, run := range runs {
		add(&table.TimerRun{Owner: owner, TID: int64(run.tid), Stack: run.stack, Runs: ts.runs[run]})
	}
}
