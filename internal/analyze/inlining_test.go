package analyze_test

import (
	"math"
	"testing"

	"leaktrace/internal/analyze"
	"leaktrace/internal/resource"
	"leaktrace/internal/table"
	"leaktrace/internal/testkit/heaptest"
)

// tiered returns one path to a site, before and after the JIT inlines the caller in the middle.
func (a *managedApp) tiered() (before, after table.StackID) {
	site, middle, outer := a.site("App.Tiles", "Open"), a.site("App.Tiles", "Get"), a.site("App.Program", "Main")
	return a.calledFrom(site, middle, outer), a.calledFrom(site, outer)
}

func (a *managedApp) keep(stack table.StackID) {
	a.rows = append(a.rows, &table.Unclosed{At: a.now(), Group: a.opened(resource.Handle.Name, "File", stack)})
}

// serve is work that leaks nothing.
func (a *managedApp) serve(stack table.StackID) {
	g := table.Group{Owner: heaptest.Owner, Resource: resource.Handle.Name, Type: "Key", Stack: stack, Attribution: table.FromEvent}
	a.rows = append(a.rows, &table.StackCount{At: a.now(), Group: g, Interval: a.round, Opened: 10, ClosedCode: 10, Peak: 1})
}

// Without its steep beginning, the rest of a cache's curve would pass for a leak.
func TestACallerThatIsInlinedDoesNotSplitACache(t *testing.T) {
	a := newManagedApp()
	before, after := a.tiered()
	served, held := a.site("App.Server", "Serve"), 0
	a.rounds(160, func() {
		a.serve(served)
		for ; float64(held) < 300*math.Pow(float64(a.round+1)/160, 0.6); held++ {
			a.keep(map[bool]table.StackID{true: before, false: after}[a.round < 10])
		}
	})
	a.expect(t, analyze.Options{}, "unclear 300 handle  @App.Tiles.Open")
}

// Under the later stack nothing has been finalized yet, so by itself that looks like growth.
func TestACallerThatIsInlinedDoesNotSplitASawtooth(t *testing.T) {
	a := newManagedApp()
	before, after := a.tiered()
	served := a.site("App.Server", "Serve")
	collections := map[int32]bool{30: true, 60: true, 90: true, 120: true}
	for a.round = range 160 {
		a.serve(served)
		stack := map[bool]table.StackID{true: before, false: after}[a.round <= 120]
		if g := a.opened(resource.Handle.Name, "File", stack); a.round > 120 {
			a.rows = append(a.rows, &table.Unclosed{At: a.now(), Group: g})
		}
		if !collections[a.round] {
			continue
		}
		a.rows = append(a.rows, &table.GC{At: a.now(), Owner: heaptest.Owner, Generation: 2})
		for g, open := range a.open {
			a.rows = append(a.rows, &table.StackCount{At: a.now(), Group: g, Interval: a.round, ClosedFinalizer: open, Peak: open, LongestMillis: 50 * open})
		}
		clear(a.open)
	}
	a.expect(t, analyze.Options{}, "undisposed 39 handle  @App.Tiles.Open")
}
