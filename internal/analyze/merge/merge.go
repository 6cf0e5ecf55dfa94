// Package merge makes one cause of the candidates that belong together. It changes none of them, and drops none.
package merge

import (
	"cmp"
	"slices"
	"strings"

	"leaktrace/internal/analyze/detect"
	"leaktrace/internal/analyze/frames"
	"leaktrace/internal/analyze/heap"
	"leaktrace/internal/analyze/judge"
	"leaktrace/internal/analyze/series"
	"leaktrace/internal/finding"
	"leaktrace/internal/resource"
	"leaktrace/internal/table"
)

// Cause is a candidate, and the others that it accounts for.
type Cause struct {
	detect.Candidate
	// Repeats are the same things seen in another way, such as the objects that own some handles.
	Repeats []*Cause
	// Parts are other things that the same line or call leaks.
	Parts []*Cause
	// Consequences follow from it, as a thread's handles do. Their evidence has no say.
	Consequences []*Cause

	merged bool
}

// Grounds is all the evidence that bears on the cause, its own first.
func (c *Cause) Grounds() []judge.Evidence {
	grounds := slices.Clip(c.Evidence)
	for _, other := range c.Repeats {
		for _, e := range other.Evidence {
			grounds = append(grounds, e.Doubt(judge.EventsDisagree, other.Growth != nil && !c.eventsFallShort(other.Growth)))
		}
	}
	for _, other := range c.Parts {
		grounds = append(grounds, other.Grounds()...)
	}
	return grounds
}

// eventsFallShort is true where the heap knows more than a site's events, whose history is otherwise the finer.
func (c *Cause) eventsFallShort(g *detect.Growth) bool {
	from, to := g.Counts[0].End, g.Counts.Last().End
	switch {
	case c.Cluster.Verdict() == judge.Undisposed:
		// A program that kept them all while it worked may let go of their holder on its way out.
		return !slices.ContainsFunc(c.Cluster.Groups, func(g *frames.Group) bool {
			return slices.ContainsFunc(g.Passes, func(pass series.Change) bool { return pass.Nanos < to })
		})
	case c.Kind == resource.Timer:
		seen := c.Cluster.OpenedBetween(from, to)
		return c.Cluster.Reason() == judge.LongLifetimes || seen < g.Counts.Rise() && !detect.Similar(seen, g.Counts.Rise())
	}
	return c.Main.Objects || c.Cluster.Reason() == judge.NotYetCollected || c.Kind == resource.GCHandle && c.Main.Calls == nil
}

// Decision is the judge's, on all the grounds.
func (c *Cause) Decision() judge.Decision { return judge.Decide(c.Grounds()...) }

func (c *Cause) isListedSite(kind *resource.Kind) bool {
	return c.Kind == kind && c.Cluster != nil && c.Decision().Listed()
}

// Heap is what a snapshot shows of the cause, or else of what repeats it.
func (c *Cause) Heap() detect.Held {
	held := c.Held
	for _, other := range c.Repeats {
		if held.Bytes == nil && other.Growth != nil && (held.RootPath == nil || other.Held.Bytes != nil) {
			held.Bytes, held.RootPath = other.Held.Bytes, other.Held.RootPath
		}
	}
	for _, other := range c.Parts {
		held.Bytes = cmp.Or(held.Bytes, other.Heap().Bytes)
	}
	return held
}

// LargerFirst orders causes of one verdict. A kibibyte of retained memory weighs as much as one handle.
// Timers of which some are known to last weigh twice as much as those of which nothing is known.
func LargerFirst(a, b *Cause) int {
	return cmp.Or(cmp.Compare(b.weight(), a.weight()), cmp.Compare(b.Opened, a.Opened))
}

func (c *Cause) weight() int64 {
	if bytes := c.Heap().Bytes; bytes != nil {
		return c.Outstanding + c.Finalized + *bytes>>10
	}
	if c.Lasting > 0 {
		return 2 * c.Outstanding
	}
	return c.Outstanding + c.Finalized
}

func worseFirst(a, b *Cause) int {
	return cmp.Or(b.Decision().Verdict().Severity()-a.Decision().Verdict().Severity(), LargerFirst(a, b))
}

type merger struct {
	*detect.Process
	all []*Cause
}

// Merge joins one process's candidates, by the surest signs first.
func Merge(p *detect.Process, candidates []detect.Candidate) []*Cause {
	m := merger{Process: p}
	for _, c := range candidates {
		m.all = append(m.all, &Cause{Candidate: c})
	}
	m.joinRepeats()
	m.joinThreads()
	m.joinByCall()
	m.joinOwners()
	m.joinByLine()
	m.joinFellows()
	m.joinBuffers()
	m.joinFinalizerQueue()
	return m.where(func(*Cause) bool { return true })
}

// where lists the causes that still stand alone.
func (m merger) where(wanted func(*Cause) bool) []*Cause {
	return detect.Filter(m.all, func(c *Cause) bool { return !c.merged && wanted(c) })
}

func join(list *[]*Cause, others ...*Cause) {
	for _, other := range others {
		other.merged = true
	}
	*list = append(*list, others...)
}

// joinRepeats goes by the cluster that a detector has named, by the ids of GC handles, and by a SafeHandle's site.
func (m merger) joinRepeats() {
	for _, c := range m.where(func(c *Cause) bool { return c.Candidate.Repeats != nil || c.Growth != nil || c.IsWrappers() }) {
		wholes := m.where(func(site *Cause) bool {
			return site.Cluster != nil && (site.Cluster == c.Candidate.Repeats || sharesHandles(c, site) || isInside(site, c))
		})
		if wholes != nil {
			join(&wholes[0].Repeats, c)
		}
	}
}

func sharesHandles(objects, site *Cause) bool {
	if objects.Growth == nil || site.Held.Handles == nil {
		return false
	}
	ids := slices.Sorted(slices.Values(site.Held.Handles))
	shared := int64(len(detect.Filter(objects.Held.Handles, func(id table.HandleID) bool {
		_, found := slices.BinarySearch(ids, id)
		return found
	})))
	return shared >= judge.MinForSite || 2*shared >= objects.Growth.Counts.Rise()
}

// isInside is true of the descriptors in SafeHandles of the program's own making.
func isInside(site, wrappers *Cause) bool {
	if !wrappers.IsWrappers() || site.IsWrappers() || !site.isListedSite(wrappers.Kind) || !wrappers.Decision().Listed() {
		return false
	}
	return site.Site.Site() != "" && site.Site.Site() == wrappers.Site.Site() && detect.Similar(site.Finalized, wrappers.Finalized)
}

// joinOwners gives growing objects to the site whose things they own or serve: by the line that made both, or failing that by their number.
func (m merger) joinOwners() {
	for _, objects := range m.where(func(c *Cause) bool { return c.Growth != nil && c.Decision().Listed() }) {
		g := objects.Growth
		sites := m.where(func(site *Cause) bool {
			matters := site.Cluster != nil && (site.Decision().Listed() || site.IsWrappers() && g.Wrappers > 0)
			return matters && slices.ContainsFunc(objects.Site.Related, site.Blames)
		})
		if sites == nil && g.Wrappers > 0 {
			sites = m.where(func(site *Cause) bool { return owns(g, site) })
			if named := detect.Filter(sites, func(site *Cause) bool { return site.Owner == heap.ShortName(g.Type) }); named != nil {
				sites = named
			}
			if len(sites) > 1 {
				continue
			}
		}
		switch {
		case sites == nil:
		case objects.Site.Retains && objects.Site.Group != nil && (objects.Bug.Owner != nil || g.Shape == detect.Async):
			// A call of the program's keeps the owners in the framework, or waiting, so closing what they own would not end the leak.
			join(&objects.Consequences, sites...)
		default:
			join(&slices.MinFunc(sites, worseFirst).Repeats, objects)
		}
	}
}

func owns(g *detect.Growth, site *Cause) bool {
	if site.isListedSite(resource.Timer) {
		return site.Heap().Bytes != nil && slices.ContainsFunc(g.Parts, func(p finding.Part) bool { return strings.HasSuffix(p.Type, ".TimerHolder") })
	}
	gained := g.Wrappers * g.Counts.Rise() / g.Counts.Last().Open
	return site.isListedSite(resource.Handle) && site.Main.Managed && detect.Similar(site.Cluster.OpenedBetween(g.Counts[0].End, g.Counts.Last().End), gained)
}

// joinByCall serves a call that opens handles of several types, as CreateProcess does.
func (m merger) joinByCall() {
	type call struct {
		verdict judge.Verdict
		address int64
		caller  string
	}
	sites := m.where(func(c *Cause) bool { return c.isListedSite(resource.Handle) && c.Main.Origin == frames.Program })
	for _, same := range detect.Partition(sites, func(c *Cause) call { return call{c.Decision().Verdict(), c.Main.Address, callerOf(c)} }) {
		whole := slices.MinFunc(same, worseFirst)
		slices.SortStableFunc(same, worseFirst)
		join(&whole.Parts, detect.Filter(same, func(c *Cause) bool { return c.Type != whole.Type && detect.Similar(c.Opened, whole.Opened) })...)
	}
}

func callerOf(c *Cause) string {
	if caller := c.Caller(); caller != nil {
		return caller.String()
	}
	return ""
}

// joinByLine makes one cause of all that one line of a .NET program leaks, such as a watcher's descriptor, its thread and its buffer.
func (m merger) joinByLine() {
	causes := m.where(func(c *Cause) bool {
		return m.Managed && c.Site.Line().Number > 0 && c.Stall == nil && c.Decision().Listed()
	})
	slices.SortStableFunc(causes, func(a, b *Cause) int { return cmp.Or(a.Kind.Depth-b.Kind.Depth, ownFirst(a, b), worseFirst(a, b)) })
	type key struct {
		frames.Line
		caller string
	}
	byLine := map[key]*Cause{}
	for _, c := range causes {
		whole := byLine[key{c.Site.Line(), callerOf(c)}]
		// One resource may be told apart by its callers where another is not.
		if forAll := byLine[key{Line: c.Site.Line()}]; whole == nil && forAll != nil && forAll.Kind != c.Kind {
			whole = forAll
		}
		if whole != nil {
			join(&whole.Parts, c)
			continue
		}
		byLine[key{c.Site.Line(), callerOf(c)}] = c
		byLine[key{c.Main.Line(), callerOf(c)}] = c
	}
}

// joinFinalizerQueue gives a stalled finalizer the handles that wait for it.
func (m merger) joinFinalizerQueue() {
	for _, stall := range m.where(func(c *Cause) bool { return c.Stall != nil }) {
		join(&stall.Consequences, m.where(func(c *Cause) bool {
			fits := stall.Stall.Queued == nil || 2*stall.HandlesInObjects(m.End) >= c.Outstanding
			return c.Kind.Finalizable && c.isListedSite(c.Kind) && c.Main.Managed && c.Heap().RootPath == nil && fits
		})...)
	}
}
