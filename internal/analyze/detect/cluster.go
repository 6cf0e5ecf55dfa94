package detect

import (
	"math"
	"slices"

	"leaktrace/internal/analyze/frames"
	"leaktrace/internal/analyze/judge"
	"leaktrace/internal/analyze/series"
	"leaktrace/internal/resource"
	"leaktrace/internal/table"
)

// Cluster is some groups of one site that are assessed together.
type Cluster struct {
	Groups []*frames.Group
	// Blame is the depth of the caller that sets it apart from the site's other callers, or 0.
	Blame int
	// Rest marks what is left of a site once the callers that misbehave are split off.
	Rest bool

	Opened, Outstanding, Finalized, Confirmed, ClosesLost int64
	// OpenTimes holds when each outstanding one in the window was opened, and First and Last are the extremes.
	OpenTimes   []int64
	First, Last int64
	// AfterCut counts those opened once part of a truncated file had run out. Their closes may be in that part.
	AfterCut int64

	Trend, Finalizer judge.Evidence
	// Decision is what the judge makes of these two alone.
	judge.Decision
}

// clusters lists every site, split by its callers and lines where they behave differently.
func (p *Process) clusters() (clusters []*Cluster) {
	type key struct {
		resource, label, site string
		origin                frames.Origin
		attribution           string
		pool, runtimeOwned    bool
	}
	placed := Filter(p.Groups, func(g *frames.Group) bool { return g.Origin != frames.Bookkeeping && g.Opened > 0 })
	for _, site := range Partition(placed, func(g *frames.Group) key {
		pool := g.Resource == resource.Thread.Name && p.PoolStacks[g.Stack]
		return key{g.Resource, g.Label, g.SiteName(), g.Origin, g.Attribution, pool, g.RuntimeOwned}
	}) {
		numberLines(site)
		for _, c := range p.divide(p.NewCluster(site), 0) {
			clusters = append(clusters, p.splitByLine(c)...)
		}
	}
	return clusters
}

// Partition keeps the order of first appearance.
func Partition[T any, K comparable](all []T, keyOf func(T) K) (parts [][]T) {
	position := map[K]int{}
	for _, each := range all {
		key := keyOf(each)
		i, known := position[key]
		if !known {
			i = len(parts)
			position[key], parts = i, append(parts, nil)
		}
		parts[i] = append(parts[i], each)
	}
	return parts
}

// NewCluster sums some groups of one site, and assesses them.
func (p *Process) NewCluster(groups []*frames.Group) *Cluster {
	g := groups[0]
	// Without stacks, the runtime's own GC handles and SafeHandles have been told apart by other means.
	sifted := g.Calls == nil && (g.Resource == resource.GCHandle.Name || g.Objects)
	if g.Origin == frames.Program || sifted || g.Attribution == table.FromListing {
		return p.assess(groups, judge.MinForSite)
	}
	return p.assess(groups, judge.MinForMixed)
}

func (p *Process) assess(groups []*frames.Group, minCount float64) *Cluster {
	c := &Cluster{Groups: groups, Trend: judge.Evidence{Source: judge.Events, MinCount: minCount}}
	var peaks int32
	for _, g := range groups {
		c.Opened += g.Opened
		c.Outstanding += g.Outstanding
		c.Finalized += g.Finalized
		c.Confirmed += g.Confirmed
		c.ClosesLost += g.ClosesLost
		c.OpenTimes = append(c.OpenTimes, Filter(g.OpenTimes, p.Window.Holds)...)
		if len(g.Steps) > 0 {
			peaks += slices.MaxFunc(g.Steps, func(a, b series.Step) int { return int(a.Peak - b.Peak) }).Peak
		}
	}
	if len(c.OpenTimes) > 0 {
		c.First, c.Last = slices.Min(c.OpenTimes), slices.Max(c.OpenTimes)
	}
	c.AfterCut = min(c.OpenedBetween(p.CutAt, math.MaxInt64), c.Outstanding-c.Confirmed)
	// Most sites never hold more than a few, and a wide trace has 100,000 of them.
	if c.Outstanding+c.Finalized+c.ClosesLost > 0 || float64(peaks) >= minCount {
		c.Trend = judge.Assess(judge.Events, p.history(c)).Doubt(judge.HandleCache, groups[0].Attribution == table.FromCache)
		c.Trend = c.Trend.Doubt(judge.Inherited, groups[0].Attribution == table.LeftInChild)
		c.Trend = c.Trend.With(judge.FilledUp, c.Trend.Has(judge.Recurring) && c.Outstanding > 0 && p.sameWorkWentOn(c))
	}
	c.Finalizer = judge.AssessFinalized(c.Finalized, minCount)
	c.Decision = judge.Decide(c.Trend, c.Finalizer)
	return c
}

// OpenedBetween counts the outstanding ones that were opened between two times.
func (c *Cluster) OpenedBetween(from, to int64) (n int64) {
	for _, opened := range c.OpenTimes {
		if opened > from && opened < to {
			n++
		}
	}
	return n
}

// Covers is true of a stack of one of the cluster's groups.
func (c *Cluster) Covers(stack table.StackID) bool {
	return slices.ContainsFunc(c.Groups, func(g *frames.Group) bool { return g.Stack == stack })
}

func (p *Process) union(members []*Cluster) *Cluster {
	var groups []*frames.Group
	for _, m := range members {
		groups = append(groups, m.Groups...)
	}
	return p.NewCluster(groups)
}
