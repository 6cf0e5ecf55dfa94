package site

import (
	"cmp"
	"math"
	"slices"

	"leaktrace/internal/analyze/judge"
	"leaktrace/internal/analyze/load"
	"leaktrace/internal/resource"
	"leaktrace/internal/symbolize/stacks"
	"leaktrace/internal/table"
)

// Process is a process with its groups placed.
type Process struct {
	*load.Process
	Groups []*Group
	// OwnSites names the program's frame in each allocation stack, or holds "" if it has none.
	OwnSites map[table.StackID]string
	stacks   *stacks.Set
	// work holds each interval's activity, by the program and by anyone, and last what followed the final interval.
	work [ByNoise][]float64
	// quiet is the part of the work that is known only by what it allocated.
	quiet [ByNoise][]float64
	// drained counts, by type and interval, the closes at stacks that have stopped opening.
	drained map[[2]string][]int64
	// older counts, by type, the survivors that are older than the trace.
	older map[[2]string]int64
	// spans is reused from one history to the next.
	spans []judge.Span
}

// Cluster is some groups of one site that are judged together.
type Cluster struct {
	Groups []*Group
	// Blame is the depth of the caller that sets it apart from the site's other callers, or 0.
	Blame int
	// Rest marks what is left of a site once the callers that misbehave are split off.
	Rest bool
	// Mixed marks a sum over many sites.
	Mixed bool
	judge.Ruling
	Opened, Outstanding, Finalized, Confirmed, Disproved int64
	// First and Last are when the oldest and the newest survivor were opened.
	First, Last int64
	// AfterCut counts the survivors opened once part of a truncated file had run out. Their closes may be in that part.
	AfterCut int64
	judged   bool
}

// Place finds the sites of a process's groups.
func Place(loaded *load.Process, set *stacks.Set) *Process {
	p := &Process{Process: loaded, stacks: set, OwnSites: map[table.StackID]string{}}
	completed := completeCutStacks(loaded, set)
	for _, g := range loaded.Groups {
		p.Groups = append(p.Groups, p.place(g, cmp.Or(completed[g], set.Stack(g.Stack))))
	}
	p.restoreSkipped()
	restoreInlined(p.Groups)
	restoreTailCalls(p.Groups)
	restoreLines(p.Groups)
	p.creditOwners(set)
	p.measureWork(set)
	p.measureDrain()
	p.countOlder()
	return p
}

// Clusters judges every site, split by its callers where they behave differently.
func (p *Process) Clusters() (clusters []*Cluster) {
	type key struct {
		resource, label, site string
		author                Author
		attribution           string
		pool, runtimeOwned    bool
	}
	placed := slices.DeleteFunc(slices.Clone(p.Groups), func(g *Group) bool { return g.Author == ByNoise || g.Opened == 0 })
	for _, site := range partition(placed, func(g *Group) key {
		pool := g.Resource == resource.Thread.Name && p.PoolStacks[g.Stack]
		return key{g.Resource, g.Label, g.SiteName(), g.Author, g.Attribution, pool, g.RuntimeOwned}
	}) {
		numberLines(site.Groups)
		for _, c := range p.divide(site, 0) {
			clusters = append(clusters, p.splitByLine(c)...)
		}
	}
	for _, c := range clusters {
		if c.Verdict().NeedsAttention() && c.isFirstUse() {
			c.Reason = judge.Once
		}
		// One is enough to keep a port bound, or a peer waiting.
		if g := c.Groups[0]; g.Attribution == table.LeftInChild && g.Label == "Socket" && c.Outstanding > 0 {
			c.Reason = judge.MaybeMeant
		}
	}
	return clusters
}

// partition keeps the order of first appearance.
func partition[K comparable](groups []*Group, keyOf func(*Group) K) (clusters []*Cluster) {
	byKey := map[K]*Cluster{}
	for _, g := range groups {
		key := keyOf(g)
		if byKey[key] == nil {
			byKey[key] = new(Cluster)
			clusters = append(clusters, byKey[key])
		}
		byKey[key].Groups = append(byKey[key].Groups, g)
	}
	return clusters
}

// Judge sums a cluster's groups and rules on them, once.
func (p *Process) Judge(c *Cluster) *Cluster {
	if c.judged {
		return c
	}
	c.judged, c.First = true, math.MaxInt64
	var peaks int32
	for _, g := range c.Groups {
		c.Opened, c.Outstanding, c.Finalized = c.Opened+g.Opened, c.Outstanding+g.Outstanding, c.Finalized+g.Finalized
		c.Confirmed, c.Disproved = c.Confirmed+g.Confirmed, c.Disproved+g.Disproved
		for _, born := range g.Born {
			if p.Window.Holds(born) {
				c.First, c.Last = min(c.First, born), max(c.Last, born)
				if born > p.CutAt {
					c.AfterCut++
				}
			}
		}
		if len(g.Steps) > 0 {
			peaks += slices.MaxFunc(g.Steps, func(a, b load.Step) int { return int(a.Peak - b.Peak) }).Peak
		}
	}
	c.AfterCut = min(c.AfterCut, c.Outstanding-c.Confirmed)
	// Most sites never hold more than a few, and a wide trace has 100,000 of them.
	if c.Outstanding+c.Finalized+c.Disproved > 0 || peaks >= judge.Few {
		c.Ruling = p.rule(c)
	}
	return c
}

// least is the size of a finding in a cluster.
func (c *Cluster) least() float64 {
	g := c.Groups[0]
	// Without stacks, the runtime's own GC handles and SafeHandles have been told apart by other means.
	sifted := g.Calls == nil && (g.Resource == resource.GCHandle.Name || g.Objects)
	sifted = sifted || g.Attribution == table.FromListing
	if c.Mixed || g.Author != ByProgram && !sifted {
		return judge.Many
	}
	return judge.Some
}

// Survivors makes a group, placed like another, of nothing but the survivors that were opened at some times.
func (p *Process) Survivors(like *Group, born []int64) *Group {
	g := *like
	g.Group = &load.Group{Group: like.Group.Group}
	var changes []load.Change
	for _, nanos := range born {
		if g.Survive(nanos, p.Window) {
			changes = append(changes, load.Change{Nanos: nanos, By: 1})
		}
	}
	g.Steps = p.StepsOf(changes)
	return &g
}
