package describe

import (
	"fmt"

	"leaktrace/internal/analyze/judge"
)

// plateaus words each of these rules twice: for a curve that is level at the end, and for one that still climbs.
// The judge measures growth against the process's work, so a plateau can climb when it is drawn against time.
var plateaus = map[judge.Rule]struct{ level, climbing string }{
	judge.OneStretch: {"they came at start-up or in one stretch, and the count stopped growing", "they came only in a burst or two, or ever more rarely"},
	judge.Turnover:   {"new ones replace the old, and the count stopped growing", "new ones replace the old, so it may only follow the load"},
	judge.FilledUp:   {"the count stopped growing while the same work went on", "the same work then went on without adding any"},
}

// because continues a finding's figures with the reason for its verdict, where they do not speak for themselves.
func (w *writer) because() string {
	plateau, bounded := plateaus[w.decision.Reason()]
	if !bounded {
		return reasons[w.decision.Reason()].because
	}
	if rise := w.lateRise(); rise > 0 {
		return fmt.Sprintf("; the count still rose by %s in the last third of the time, but %s", count(rise), plateau.climbing)
	}
	return ", but " + plateau.level
}

// lateRise is how far the count ends above the highest that it was in the first two thirds of the time. A rise too slight to see is 0.
func (w *writer) lateRise() int64 {
	const slightShare = 20
	from, to := w.p.Began(), w.p.WatchedUntil()
	if window := w.p.Window; window != nil {
		from, to = max(from, window.From), min(to, window.To)
	}
	var before, last int64
	for _, span := range w.curve() {
		last = span.Open
		if span.End <= to-(to-from)/3 {
			before = max(before, span.Peak)
		}
	}
	if (last-before)*slightShare < last {
		return 0
	}
	return last - before
}
