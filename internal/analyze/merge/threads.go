package merge

import (
	"cmp"
	"slices"

	"leaktrace/internal/analyze/detect"
	"leaktrace/internal/analyze/frames"
	"leaktrace/internal/analyze/judge"
	"leaktrace/internal/resource"
)

// joinThreads gives a growing set of threads their handles, and gives both to the timers that keep them busy.
func (m merger) joinThreads() {
	many := m.where(func(c *Cause) bool {
		return c.Kind == resource.Thread && c.Cluster != nil && c.Outstanding >= judge.MinForSite
	})
	slices.SortStableFunc(many, worseFirst)
	for _, threads := range many {
		timers := m.where(func(c *Cause) bool {
			return threads.Main.Origin != frames.Program && c.isListedSite(resource.Timer) && m.ranOn(c, threads)
		})
		if timers != nil {
			join(&slices.MinFunc(timers, worseFirst).Consequences, threads)
		}
		if timers != nil || threads.Decision().Listed() {
			m.joinHandles(threads)
		}
	}
}

// ranOn is true if some timers' callbacks ran on most of some threads.
func (m merger) ranOn(timers, threads *Cause) bool {
	runners := map[int64]bool{}
	for _, run := range m.TimerRuns {
		if stack, started := m.ThreadStacks[run.TID]; started && timers.Cluster.Covers(run.Stack) && threads.Cluster.Covers(stack) {
			runners[run.TID] = true
		}
	}
	return int64(len(runners))*2 >= threads.Outstanding
}

// joinHandles takes the handles that come so many to a thread.
func (m merger) joinHandles(threads *Cause) {
	const mostPerThread = 16
	n := threads.Outstanding
	handles := m.where(func(c *Cause) bool {
		kept := c.Kind == resource.Handle && c.Cluster != nil && c.Outstanding*2 >= n && c.Finalized < c.Outstanding
		// Where an owner is known, the thread is a part of that.
		return kept && (c.Bug == nil || c.Main.RuntimeOwned) && goesWith(c, threads)
	})
	slices.SortStableFunc(handles, func(a, b *Cause) int { return cmp.Compare(a.Type, b.Type) })
	for _, ofType := range detect.Partition(handles, func(c *Cause) string { return c.Type }) {
		var total int64
		for _, c := range ofType {
			total += c.Outstanding
		}
		if each := (total + n/2) / n; each <= mostPerThread && detect.Similar(total, each*n) {
			join(&threads.Consequences, ofType...)
		}
	}
}

// goesWith reports whether handles could belong to some leaked threads: either the line that starts the threads
// opened them, or none of the program's lines did.
func goesWith(handles, threads *Cause) bool {
	ownThreads := threads.Main.Origin == frames.Program
	if handles.Main.Origin == frames.Program {
		return ownThreads && handles.Main.SiteName() == threads.Main.SiteName()
	}
	// The runtime's other handles are those of its start-up and its pool, unless they grow too.
	return !ownThreads || !handles.Main.RuntimeOwned || handles.Decision().Listed()
}
