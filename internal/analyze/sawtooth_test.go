package analyze_test

import (
	"testing"
	"time"

	"leaktrace/internal/analyze"
	"leaktrace/internal/resource"
	"leaktrace/internal/table"
	"leaktrace/internal/testkit/heaptest"
)

// sawtooth opens a handle a round for 200 rounds, and closes none.
// After a round in collections, the finalizer closes those that are no longer held.
func sawtooth(collections map[int32]int32, held func(opened int32) bool) *managedApp {
	a := newManagedApp()
	site := a.site("App.Poller", "Poll")
	var waiting []*table.Unclosed
	for a.round = range 200 {
		g := a.opened(resource.Handle.Name, "Event", site)
		counts, survivor := a.rows[len(a.rows)-1].(*table.StackCount), &table.Unclosed{At: a.now(), Group: g}
		if held(a.round) {
			a.rows = append(a.rows, survivor)
		} else {
			waiting = append(waiting, survivor)
		}
		if generation, runs := collections[a.round]; runs {
			a.rows = append(a.rows, &table.GC{At: a.now(), Owner: heaptest.Owner, Number: a.round, Generation: generation})
			counts.ClosedFinalizer, waiting = int64(len(waiting)), nil
			a.open[g] -= counts.ClosedFinalizer
			counts.Floor, counts.Open = a.open[g], a.open[g]
		}
	}
	for _, survivor := range waiting {
		a.rows = append(a.rows, survivor)
	}
	return a
}

func TestWhatWaitsForACollectionIsNotALeak(t *testing.T) {
	none, half := func(int32) bool { return false }, func(round int32) bool { return round%2 == 0 }
	for name, c := range map[string]struct {
		collections map[int32]int32
		held        func(int32) bool
		want        string
	}{
		"no collection":              {nil, none, "unclear 200"},
		"one, at the very start":     {map[int32]int32{3: 0}, none, "unclear 196"},
		"a long last tooth":          {map[int32]int32{19: 0, 39: 2}, none, "undisposed 160"},
		"half wait for a full one":   {map[int32]int32{49: 0, 99: 1, 149: 0, 189: 0}, half, "undisposed 105"},
		"half outlive a full one":    {map[int32]int32{49: 0, 99: 1, 149: 2, 189: 0}, half, "leak 105"},
		"all outlive the young ones": {map[int32]int32{49: 0, 99: 1, 149: 0}, func(int32) bool { return true }, "leak 200"},
	} {
		t.Run(name, func(t *testing.T) {
			sawtooth(c.collections, c.held).expect(t, analyze.Options{}, c.want+" handle  @App.Poller.Poll")
		})
	}
}

// A watcher's finalizer only wakes the thread that closes its handle, which may happen well before the pass ends.
func TestHandlesThatAFinalizerHasAnotherThreadClose(t *testing.T) {
	const watcher = "System.IO.FileSystemWatcher"
	for name, c := range map[string]struct {
		// Each is in rounds, after the collection or the open.
		passTakes, disposedAfter int32
		want                     []string
	}{
		"a quick pass":                    {want: []string{"undisposed 10 handle  @App.Jobs.Watch"}},
		"a pass that outlasts the closes": {passTakes: 2, want: []string{"undisposed 10 handle  @App.Jobs.Watch"}},
		"another site's were finalized":   {passTakes: 2, disposedAfter: 1},
	} {
		t.Run(name, func(t *testing.T) {
			a := newManagedApp()
			site := a.calledFrom(a.site(watcher, "StartRaisingEvents"), a.site("App.Jobs", "Watch"))
			var g table.Group
			for a.round = range 130 {
				g = a.opened(resource.Handle.Name, "Inotify", site)
				counts := a.rows[len(a.rows)-1].(*table.StackCount)
				if c.disposedAfter > 0 {
					counts.ClosedCode = max(0, a.open[g]-int64(c.disposedAfter))
				}
				if a.round%40 == 39 {
					counts.ClosedCode = a.open[g]
					ended := table.At{Nanos: a.now().Nanos + int64(c.passTakes)*int64(50*time.Millisecond)}
					a.rows = append(a.rows, &table.GC{At: a.now(), Owner: heaptest.Owner, Number: a.round, Generation: 2},
						&table.Finalization{At: ended, Owner: heaptest.Owner, Type: watcher, GC: a.round, Count: 40})
				}
				a.open[g] -= counts.ClosedCode
				counts.Floor, counts.Open = min(counts.Floor, a.open[g]), a.open[g]
			}
			for range a.open[g] {
				a.rows = append(a.rows, &table.Unclosed{At: a.now(), Group: g})
			}
			a.expect(t, analyze.Options{}, c.want...)
		})
	}
}

func TestTwoAllocationSummariesInQuickSuccessionAreNoLull(t *testing.T) {
	a := newManagedApp()
	site, other := a.site("App.Job", "Start"), a.site("App.Log", "Write")
	for a.round = range 300 {
		a.rows = append(a.rows, &table.Unclosed{At: a.now(), Group: a.opened(resource.Thread.Name, "Thread", site)})
		if a.round%5 == 0 {
			file := table.Group{Owner: heaptest.Owner, Resource: resource.Handle.Name, Type: "File", Stack: other, Attribution: table.FromEvent}
			a.rows = append(a.rows, &table.StackCount{At: a.now(), Group: file, Interval: a.round, Opened: 1, ClosedCode: 1, Peak: 1})
			a.rows = append(a.rows, &table.Allocation{At: a.now(), Owner: heaptest.Owner, Type: "System.Byte[]", Stack: site, Count: 1, Bytes: 8 << 10})
		}
		if a.round == 280 {
			a.rows = append(a.rows, &table.Allocation{At: table.At{Nanos: a.now().Nanos + 1}, Owner: heaptest.Owner, Type: "System.Byte[]", Stack: site, Count: 1, Bytes: 240 << 10})
		}
	}
	a.expect(t, analyze.Options{}, "leak 300 thread  @App.Job.Start")
}
