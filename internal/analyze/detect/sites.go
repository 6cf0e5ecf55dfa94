package detect

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"leaktrace/internal/analyze/frames"
	"leaktrace/internal/analyze/judge"
	"leaktrace/internal/finding"
	"leaktrace/internal/resource"
	"leaktrace/internal/table"
)

// Sites returns a candidate for every cluster of opens and closes.
func Sites(p *Process) ([]Candidate, error) {
	clusters := p.clusters()
	candidates := make([]Candidate, len(clusters))
	for i, c := range clusters {
		candidates[i] = p.CandidateOf(c)
		var err error
		if candidates[i].Neighbour, err = p.neighbourOf(&candidates[i]); err != nil {
			return nil, err
		}
	}
	return candidates, nil
}

// CandidateOf gives a cluster its site, its id and the facts that its place adds.
func (p *Process) CandidateOf(cluster *Cluster) Candidate {
	main := slices.MaxFunc(cluster.Groups, func(a, b *frames.Group) int {
		return cmp.Or(cmp.Compare(a.Outstanding+a.Finalized, b.Outstanding+b.Finalized), cmp.Compare(a.Opened, b.Opened))
	})
	left := cluster.Outstanding > 0
	inheritedSocket := left && main.Attribution == table.LeftInChild && main.Label == "Socket"
	inWindow := left && p.Window != nil && main.Origin == frames.Program
	evidence := []judge.Evidence{p.trendOf(cluster, main), cluster.Finalizer}
	outliers := left && !cluster.Listed() && p.hasOutliers(cluster)
	if inheritedSocket || inWindow || outliers {
		e := judge.Evidence{Source: judge.Events}
		evidence = append(evidence, e.With(judge.InheritedSocket, inheritedSocket).With(judge.InWindow, inWindow).With(judge.Outliers, outliers))
	}
	c := Candidate{
		Kind: resource.Named(main.Resource), Type: main.Label, ID: p.idOf(cluster, main), Evidence: evidence,
		Opened: cluster.Opened, Outstanding: cluster.Outstanding, Finalized: cluster.Finalized,
		Cluster: cluster, Main: main, Site: Site{Group: main}, Held: Held{TargetType: main.TargetType},
	}
	if main.Attribution == table.FromTarget && !main.Objects && len(main.Path) > 0 {
		c.Site.Inference = FromTarget
	}
	if !p.Managed && c.Decision().Listed() {
		c.Bug = resource.NativeBug(c.Kind, main.Beneath())
	}
	if main.Ordinal > 0 && c.Decision().Listed() {
		c.ID = NewID(main.Resource, c.ID, strconv.Itoa(main.Ordinal))
	}
	return c
}

// trendOf adds what else could explain a cluster's growth.
func (p *Process) trendOf(c *Cluster, main *frames.Group) judge.Evidence {
	atStart := p.Start > 0 && c.OpenedBetween(p.Start+int64(time.Second), math.MaxInt64) < judge.MinForSite
	e := c.Trend.With(judge.FirstUse, c.Listed() && c.isFirstUse())
	e = e.Doubt(judge.FirstSecond, atStart && c.Outstanding < judge.MinForMixed && main.Outstanding < 2*judge.MinForSite)
	return e.Doubt(judge.StartedTogether, resource.Named(main.Resource).Pooled && p.startedTogether(c))
}

func (p *Process) startedTogether(c *Cluster) bool {
	const briefStart = int64(3 * time.Second)
	starting, running := c.Last-c.First, p.WatchedUntil()-c.First
	return starting < running/10 || starting < min(briefStart, running/3)
}

// hasOutliers looks at each route of the program's own apart, since a helper may open one caller's log and another's requests.
func (p *Process) hasOutliers(c *Cluster) bool {
	closed, sure := c.Opened-c.Outstanding-c.Finalized, c.Confirmed == c.Outstanding || c.AfterCut+p.Lost == 0
	if g := c.Groups[0]; closed < judge.MinForSite || !sure || g.Origin != frames.Program || g.Objects || g.Resource == resource.Timer.Name {
		return false
	}
	for _, route := range Partition(c.Groups, (*frames.Group).Lines) {
		var times []int64
		for _, g := range route {
			times = append(times, g.OpenTimes...)
		}
		if times == nil || route[0].CutShort() {
			continue
		}
		p.spans = p.sum(p.spans, route)
		if judge.HasOutliers(p.spans, times) {
			return true
		}
	}
	return false
}

func (p *Process) idOf(c *Cluster, main *frames.Group) string {
	parts := []string{main.SiteName()}
	for depth := 1; depth <= c.Blame && depth < len(main.Path); depth++ {
		parts = append(parts, frames.Identity(main.Path[depth]))
	}
	if main.Attribution == table.LeftInChild || main.Attribution == table.FromCache {
		parts = append(parts, main.Attribution)
	}
	if c.Rest {
		parts = append(parts, "other callers")
	}
	if main.SiteName() == "" || !main.Path[0].Own {
		parts = append(parts, strings.ToLower(p.Name))
	}
	return NewID(main.Resource, main.Label, parts...)
}

// isFirstUse recognises a library that sets itself up, and keeps a handle or two by each of many routes. A leak takes one route again and again.
func (c *Cluster) isFirstUse() bool {
	const again = 3
	byRoute := map[string]int64{}
	for _, g := range c.Groups {
		if g.Outstanding > 0 {
			byRoute[g.Route()] += g.Outstanding
		}
	}
	var repeated int64
	for _, n := range byRoute {
		if n >= again {
			repeated += n
		}
	}
	return c.Finalized == 0 && float64(c.Outstanding) >= c.Trend.MinCount && float64(repeated) < c.Trend.MinCount
}

// Caller is the frame to blame if the site is a helper whose other callers behave, or else nil.
func (c *Candidate) Caller() *finding.Frame {
	if c.Cluster == nil || c.Cluster.Blame == 0 || c.Site.Group != c.Main || !c.Decision().Listed() {
		return nil
	}
	// Nobody can change a framework that calls back into the program.
	if caller := c.Main.FrameAt(c.Cluster.Blame); caller != nil && (caller.Own || !c.Main.Managed) {
		return caller
	}
	return nil
}

// ReleaseUnseen is true if the trace cannot tell those that were released from those that are kept.
func (p *Process) ReleaseUnseen(c *Candidate) bool {
	switch {
	case c.Cluster == nil:
		return false
	case c.IsWrappers():
		// Kept ones show in the heap or in the system's count, and dropped ones only after a collection.
		collected := len(p.GCs) > 0 && p.GCs[len(p.GCs)-1].Nanos > c.Main.FirstMade
		rise, _ := judge.AssessTotal(p.SystemCount(resource.Handle))
		return !collected || !p.ComparedHeap() && (!p.Sampled() || rise > 0)
	}
	return !p.ComparedHeap() && slices.ContainsFunc(c.Cluster.Groups, func(g *frames.Group) bool {
		return slices.ContainsFunc(g.StateUnknown, func(t table.Timer) bool { return t.PeriodMillis > 0 })
	})
}
