package explain_test

import (
	"math"
	"testing"

	"leaktrace/internal/analyze/explain"
	"leaktrace/internal/resource"
	"leaktrace/internal/table"
)

// tiered returns one path to a site, before and after the JIT inlines the caller in the middle.
func (a *managedApp) tiered() (before, after table.StackID) {
	site, middle, outer := a.site("App.Tiles", "Open"), a.site("App.Tiles", "Get"), a.site("App.Program", "Main")
	return a.calledFrom(site, middle, outer), a.calledFrom(site, outer)
}

func (a *managedApp) keep(stack table.StackID) {
	a.rows = append(a.rows, &table.Unclosed{At: a.now(), Group: a.opened(resource.Handle.Name, "File", stack)})
}

// Without its steep beginning, the rest of a cache's curve would pass for a leak.
func TestACallerThatIsInlinedDoesNotSplitACache(t *testing.T) {
	a := newManagedApp()
	before, after := a.tiered()
	served, held := a.site("App.Server", "Serve"), 0
	a.rounds(160, func() {
		for range 10 {
			a.open[a.opened(resource.Handle.Name, "Key", served)]--
			counts := a.rows[len(a.rows)-1].(*table.StackCount)
			counts.ClosedCode, counts.Open = 1, 0
		}
		for ; float64(held) < 300*math.Pow(float64(a.round+1)/160, 0.6); held++ {
			a.keep(map[bool]table.StackID{true: before, false: after}[a.round < 10])
		}
	})
	a.expect(t, explain.Options{}, "unclear 300 handle  @App.Tiles.Open")
}
