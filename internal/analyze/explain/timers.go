package explain

import (
	"time"

	"leaktrace/internal/resource"
	"leaktrace/internal/table"
)

// countTimers gives each timer group the count of its timers that were firing repeatedly.
// No event marks a timer's disposal, so one has stopped when its next firing is long overdue.
func (p *process) countTimers(w *window) {
	changes := map[*group][]change{}
	waiting := map[*group][]int64{}
	for _, t := range p.timers {
		attribution := table.FromEvent
		if t.Older {
			attribution = table.FromBefore
		} else if !w.holds(t.Nanos) {
			continue
		}
		g := p.group(table.Group{Owner: p.Owner, Resource: resource.Timer.Name, Type: "Timer", Stack: t.Stack, Attribution: attribution})
		if t.Firings < 2 {
			waiting[g] = append(waiting[g], t.Nanos)
			continue
		}
		changes[g] = append(changes[g], change{t.Nanos, 1})
		period := max((t.LastFired-t.FirstFired)/(t.Firings-1), int64(t.PeriodMillis)*int64(time.Millisecond))
		// A starved pool runs callbacks late, and a paused program runs none.
		grace := 3*period + int64(time.Second)
		if t.LastFired+grace+p.pausedAfter(t.LastFired) >= p.watchedUntil() {
			g.add(t.Nanos)
			continue
		}
		changes[g] = append(changes[g], change{t.LastFired, -1})
		g.longest, g.lastClose, g.unsure = max(g.longest, t.LastFired+period-t.Nanos), max(g.lastClose, t.LastFired), max(g.unsure, grace)
		if t.Older {
			p.endOlder(kindOf(resource.Timer.Name, ""), t.LastFired, 1)
		}
	}
	for _, g := range p.groups {
		if g.Resource != resource.Timer.Name {
			continue
		}
		// The newest timers count as the older ones of their site turned out.
		if g.outstanding > 0 && g.outstanding*5 >= (g.opened-int64(len(waiting[g])))*4 {
			for _, armed := range waiting[g] {
				g.add(armed)
				changes[g] = append(changes[g], change{armed, 1})
			}
		}
		g.opened = max(g.opened, g.outstanding)
		g.closed = g.opened - g.outstanding
		g.steps = withActivity(p.stepsOf(changes[g]), g.steps)
	}
}

// withActivity merges two lists of steps: the counts of one and the opens of the other.
func withActivity(counts, activity []step) []step {
	var merged []step
	var open int32
	for len(counts)+len(activity) > 0 {
		var s step
		if len(activity) == 0 || len(counts) > 0 && counts[0].interval <= activity[0].interval {
			s, counts = counts[0], counts[1:]
			s.closed, open = 0, s.open
		} else {
			s = step{interval: activity[0].interval, floor: open, peak: open, open: open}
		}
		if len(activity) > 0 && activity[0].interval == s.interval {
			s.opened, activity = activity[0].opened, activity[1:]
		}
		merged = append(merged, s)
	}
	return merged
}

// watchedUntil leaves out the seconds that the end rundown takes, during which no firing is recorded.
func (p *process) watchedUntil() int64 {
	if last := len(p.intervals) - 1; last >= 0 && p.lastSeen >= p.intervals[last] {
		return min(p.end, p.lastSeen)
	}
	return p.end
}

func (p *process) pausedAfter(nanos int64) (paused int64) {
	for i := len(p.gcs) - 1; i >= 0 && p.gcs[i].Nanos > nanos && p.gcs[i].Nanos > p.end-int64(time.Minute); i-- {
		if !p.gcs[i].Background {
			paused += p.gcs[i].DurationNanos
		}
	}
	return paused
}
