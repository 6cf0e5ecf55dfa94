package correlate

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"leaktrace/event"
	"leaktrace/internal/table"
)

// An interval ends after a share of the process's activity so far, or of its age. So a 50 ms
// repro is resolved as finely as a week, and the number of intervals grows only slowly.
const (
	activityShare   = 16
	minimumActivity = 4
	ageShare        = 48
	manyCounters    = 64
	shortestPeriod  = event.Time(100 * time.Millisecond)
	longestPeriod   = event.Time(time.Hour)
)

func periodAt(age event.Time) event.Time {
	return min(max(age/ageShare, shortestPeriod), longestPeriod)
}

// closer is the cause of a close.
type closer uint8

const (
	byCode closer = iota
	byFinalizer
	byOtherProcess
	byExit
	byLost
)

var closerNames = [...]string{table.ByCode, table.ByFinalizer, table.ByOtherProcess, table.ByExit, table.ByLost}

// counter tallies one group over the current interval.
type counter struct {
	opened            int64
	closed            [len(closerNames)]int64
	open, floor, peak int64
	longest           event.Time
	touched           bool
	number            int32
	table.Group
}

// touched is a counter with something to report. Sorting by a copy of its stack avoids a cache miss per comparison.
type touched struct {
	stack table.StackID
	*counter
}

// ledger holds the counters of one process.
type ledger struct {
	counters map[table.Group]*counter
	touched  []touched
	interval int32
	// activity counts the opens and closes of this interval, and past those of all before it.
	activity, past     int64
	began, since, last event.Time
}

// counter finds the counter for a group of p's, under a stack that may be nil or another process's.
func (p *process) counter(s *stack, resource, typeName, attribution, targetType string) *counter {
	if s != nil {
		if k := s.counter; k != nil && k.Process == p.Process && k.Type == typeName &&
			k.Attribution == attribution && k.Resource == resource && k.TargetType == targetType {
			return k
		}
	}
	group := table.Group{Owner: p.Owner, Resource: resource, Type: typeName, Stack: s.ID(), Attribution: attribution, TargetType: targetType}
	k := p.ledger.counters[group]
	if k == nil {
		if p.ledger.counters == nil {
			p.ledger.counters = map[table.Group]*counter{}
		}
		k = &counter{Group: group, number: int32(len(p.ledger.counters))}
		p.ledger.counters[group] = k
		p.observe(resource, attribution == table.FromEvent, s != nil)
	}
	if s != nil {
		s.counter = k
	}
	return k
}

func (c *Correlator) countOpen(p *process, k *counter) {
	c.countUse(p, k)
	k.open++
	k.peak = max(k.peak, k.open)
}

// countUse counts an open whose close cannot be seen.
func (c *Correlator) countUse(p *process, k *counter) {
	c.act(p)
	p.ledger.touch(k, c.now)
	k.opened++
}

func (c *Correlator) countClose(p *process, k *counter, cause closer, life event.Time) {
	if cause != byExit && cause != byLost {
		c.act(p)
		if k.Attribution != table.FromBefore {
			k.longest = max(k.longest, life)
		}
	}
	p.ledger.touch(k, c.now)
	k.closed[cause]++
	// The program never closed what its exit closes, and an older handle was never counted as open.
	if cause != byExit && k.Attribution != table.FromBefore {
		k.open--
		k.floor = min(k.floor, k.open)
	}
}

func (c *Correlator) act(p *process) {
	l := &p.ledger
	// Ending by the clock only draws a finer curve, which is not worth a row for each of many stacks.
	period := periodAt(c.now - l.began)
	if len(l.touched) > manyCounters {
		period *= 8
	}
	if l.activity >= max(minimumActivity, l.past/activityShare) || c.now-l.since >= period {
		c.endInterval(p)
	}
	l.activity++
}

func (l *ledger) touch(k *counter, now event.Time) {
	l.last = now
	if !k.touched {
		k.touched, k.floor, k.peak = true, k.open, k.open
		l.touched = append(l.touched, touched{k.Stack, k})
	}
}

func (c *Correlator) endInterval(p *process) {
	l := &p.ledger
	l.since = c.now
	if len(l.touched) == 0 {
		return
	}
	c.countRows(p, c.emit)
	for _, k := range l.touched {
		k.touched, k.opened, k.closed, k.longest = false, 0, [len(closerNames)]int64{}, 0
	}
	l.touched, l.past, l.activity = l.touched[:0], l.past+l.activity, 0
	l.interval++
}

func (c *Correlator) countRows(p *process, add func(Row)) {
	l := &p.ledger
	// In stack order the rows compress several times better.
	slices.SortFunc(l.touched, func(a, b touched) int {
		if a.stack != b.stack {
			return cmp.Compare(a.stack, b.stack)
		}
		return cmp.Compare(a.number, b.number)
	})
	for _, k := range l.touched {
		c.countRow = table.StackCount{
			At: at(l.last), Group: k.Group, Interval: l.interval, Opened: k.opened,
			ClosedCode: k.closed[byCode], ClosedFinalizer: k.closed[byFinalizer], ClosedOther: k.closed[byOtherProcess],
			ClosedExit: k.closed[byExit], ClosedLost: k.closed[byLost], Floor: k.floor, Peak: k.peak, Open: k.open,
			LongestMillis: (time.Duration(k.longest) + time.Millisecond - 1).Milliseconds(),
		}
		add(&c.countRow)
	}
}

// typeCounts is all that is kept of the handles of a process that is not a target.
type typeCounts struct {
	byType map[string]*table.TypeCount
	since  event.Time
}

func (c *Correlator) countType(p *process, e *event.Handle) {
	if p.ended || e.Phase == event.Seen {
		return
	}
	t := &p.others
	if c.now-t.since >= max(event.Time(10*time.Second), 4*periodAt(c.now)) {
		t.rows(p.Owner, c.emit)
		clear(t.byType)
		t.since = c.now
	}
	row := t.byType[e.Type]
	if row == nil {
		if t.byType == nil {
			t.byType = map[string]*table.TypeCount{}
		}
		row = &table.TypeCount{Type: e.Type}
		t.byType[e.Type] = row
	}
	row.At = at(e.Time)
	if e.Phase == event.Start {
		row.Opened++
	} else {
		row.Closed++
	}
}

func (t *typeCounts) rows(owner table.Owner, add func(Row)) {
	for _, name := range slices.Sorted(maps.Keys(t.byType)) {
		t.byType[name].Owner = owner
		add(t.byType[name])
	}
}
