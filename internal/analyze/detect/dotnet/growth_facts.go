package dotnet

import (
	"regexp"
	"slices"
	"strings"

	"leaktrace/internal/analyze/detect"
	"leaktrace/internal/analyze/heap"
	"leaktrace/internal/analyze/judge"
	"leaktrace/internal/table"
)

const (
	// minForFramework is the least growth of a framework's type, since those come and go in larger numbers.
	minForFramework = 32
	// leastChainBytes is what a chain of nothing but the framework's links must hold. It keeps spare ones, and one for each pending wait.
	leastChainBytes = 32 << 10
	// widespread is how many unrelated piles make growth the rule, so that it singles nothing out.
	widespread = 8
	// enoughSnapshots is how many it takes to tell growth inside the framework from the warming of its own caches.
	enoughSnapshots = 4
)

// runtimeState matches what grows because of tracing, reflection, pooling or the number of threads.
var runtimeState = regexp.MustCompile(`^System\.(Diagnostics\.Tracing\.|Reflection\.|RuntimeType|Buffers\.|Threading\.Thread$)`)

// path is what lies on the way to a node.
type path struct{ anyOwn, onlyContainers, runtimeState bool }

func (c *comparison) pathTo(subject heap.Node) path {
	p := path{onlyContainers: true}
	for _, id := range c.Ancestors(subject) {
		t := c.TypeOf(id)
		holds := t.Delegate || t.Collection || t.Array || t.Timer || t.Name == heap.TimerQueueType
		// A method that happens to be waiting says nothing of whose the objects beneath it are.
		p.anyOwn = p.anyOwn || t.Own && (t.StateMachine == "" || id == subject)
		p.runtimeState = p.runtimeState || runtimeState.MatchString(t.Name)
		p.onlyContainers = p.onlyContainers && (holds || t.Own || c.Internal(id) || id == subject)
	}
	return p
}

// evidenceOf adds what a pile's place in the heap says of its growth.
func (c *comparison) evidenceOf(p pile) judge.Evidence {
	e, rise, way := p.evidence, p.counts.Rise(), c.pathTo(p.id)
	if c.RootOf(p.id).Kind == table.RootFinalizer {
		// The dead of one collection are gone by the next, unless the finalizer is stuck.
		return e.With(judge.Collected, !c.Tracked() || p.counts.Last().Opened == p.counts.Last().Open)
	}
	e = e.With(judge.Subscriptions, p.isSubscriptions() && e.Has(judge.Untracked))

	rises := p.counts.Rises()
	e = e.Doubt(judge.OneInterval, len(rises) < 2)
	e = e.Doubt(judge.StartUp, rises.Last().End < c.startUpEnds)

	top := c.Latest(p.top)
	inEachStack := c.RootOf(p.id).Kind == table.RootStack && top.Rooted >= judge.MinForSnapshots && judge.MinForSite*top.Rooted > top.Count
	e = e.With(judge.PerThread, inEachStack)
	e = e.With(judge.SeparateStatics, c.RootOf(p.id).Kind == table.RootStatic && 2*top.Rooted > top.Count)

	// A start makes a few of many things, a step at a time.
	fromNothing := p.counts[0].Open == 0 && p.shape != detect.Event
	e = e.With(judge.FewObjects, rise < judge.MinForSite && (fromNothing || e.Has(judge.Late)))
	e = e.With(judge.FrameworkWarmUp, e.Has(judge.Late) && !way.onlyContainers)

	brief := !way.anyOwn && !way.onlyContainers && len(p.counts) < enoughSnapshots
	fixed := c.fillsFixedArray(p.top)
	e = e.Doubt(judge.Brief, brief).Doubt(judge.FixedArray, fixed)
	if c.TypeOf(p.id).Own || p.shape == detect.Timer && rise >= judge.MinForSite {
		return e
	}
	ended := e.Has(judge.OneStretch, judge.Turnover, judge.Late, judge.Stopped)
	e = e.With(judge.RuntimeState, way.runtimeState)
	e = e.With(judge.FewObjects, rise < minForFramework)
	e = e.With(judge.PerThread, !way.anyOwn && c.followsThreads(p))
	e = e.With(judge.FrameworkWarmUp, !way.anyOwn && (fixed || ended))
	return e.With(judge.FrameworkWarmUp, brief && (!e.Has(judge.Steady) || rise < judge.MinForMixed))
}

func (p pile) isSubscriptions() bool { return p.shape == detect.Event || p.shape == detect.Timer }

// followsThreads is true of what System.Threading keeps for each thread.
func (c *comparison) followsThreads(p pile) bool {
	threading := slices.ContainsFunc(p.members, func(g *growing) bool { return strings.HasPrefix(c.TypeOf(g.id).Name, "System.Threading.") })
	// The runtime may name a nested type without its namespace.
	if t := c.TypeOf(p.id); !threading && (!t.Helper || t.Array) {
		return false
	}
	for id := range c.Len() {
		if c.Latest(id).Count > 0 && c.TypeOf(id).Name == "System.Threading.Thread" {
			return p.counts.Rise() <= c.TypeGrowth(id)+judge.MinForSnapshots
		}
	}
	return false
}

// fillsFixedArray is true of objects that pile up in a bare array whose size never changed, and which so bounds them.
func (c *comparison) fillsFixedArray(top heap.Node) bool {
	array := c.Parent(top)
	if c.IsRoot(array) || !c.TypeOf(array).Array || c.Internal(array) {
		return false
	}
	return c.Latest(array).Count == 1 && c.At(0, array).Bytes == c.Latest(array).Bytes
}
