package analyze_test

import (
	"fmt"
	"strings"
	"testing"

	"leaktrace/internal/analyze"
	"leaktrace/internal/finding"
	"leaktrace/internal/resource"
	"leaktrace/internal/table"
	"leaktrace/internal/testkit/etlscript"
	"leaktrace/internal/testkit/heaptest"
)

// sampled adds the system's count of handles.
func (a *managedApp) sampled(handles int32) {
	a.rows = append(a.rows, &table.HandleCount{At: a.now(), Owner: heaptest.Owner, Handles: int64(handles)})
}

func TestOnlyAFindingThatHoldsDescriptorsAccountsForThem(t *testing.T) {
	for kind, leaks := range map[string]func(*managedApp, table.StackID){
		"timer": (*managedApp).keepFiring,
		"thread": func(a *managedApp, site table.StackID) {
			g := a.opened(resource.Thread.Name, "Thread", site)
			a.rows = append(a.rows, &table.Unclosed{At: a.now(), Group: g})
		},
	} {
		a := newManagedApp()
		site := a.site("App.Job", "Start")
		a.rounds(60, func() { leaks(a, site); a.sampled(100 + a.round) })
		report := a.diagnose(t, analyze.Options{})
		if got := summary(report); !strings.HasPrefix(got, "leak") || !strings.HasSuffix(got, "; unclear OS 59/59") {
			t.Errorf("beside a leaking %s: %s", kind, got)
		}
	}
}

func TestASawtoothAccountsForOneToothOnly(t *testing.T) {
	for kept, want := range map[int32][]string{0: {"undisposed 0 handle  @"}, 1: {"unclear 158 handle  @", "undisposed 0 handle  @"}} {
		a := newManagedApp()
		for a.round = range 160 {
			if a.sampled(100 + a.round%20 + kept*a.round); a.round%20 == 19 {
				a.rows = append(a.rows, &table.GC{At: a.now(), Owner: heaptest.Owner},
					&table.Finalization{At: a.now(), Owner: heaptest.Owner, Type: "SafeFileHandle", Count: 20})
			}
		}
		a.expect(t, analyze.Options{}, want...)
	}
}

func TestALeakAccountsForWhatItOpenedAfterTheLastSnapshot(t *testing.T) {
	const handle = "Microsoft.Win32.SafeHandles.SafeFileHandle"
	for others, want := range map[int32]int{0: 1, 1: 2} {
		a := newManagedApp()
		list, kept := a.List(handle)
		a.Static("Streams", list)
		for a.round = range 115 {
			kept.Add(a.New(handle, 64), a.New(handle, 64))
			if a.sampled(100 + 2*(1+others)*a.round); a.round%20 == 19 && a.round < 80 {
				a.Snapshot()
			}
		}
		if got := summary(a.diagnose(t, analyze.Options{})); len(strings.Split(got, "; ")) != want || !strings.Contains(got, "SafeFileHandle") {
			t.Errorf("with %d others for each, got %q", others, got)
		}
	}
}

func TestAHeapThatGrowsWithNoSnapshotIsUnclear(t *testing.T) {
	for perCollection, want := range map[int64]string{0: "", 1 << 20: "unclear managed heap 0/0"} {
		a := newManagedApp()
		for a.round = range 12 {
			a.rows = append(a.rows, &table.GC{At: a.now(), Owner: heaptest.Owner, Generation: 2, HeapBytes: 30<<20 + perCollection*int64(a.round)})
		}
		report := a.diagnose(t, analyze.Options{})
		if got := summary(report); got != want || want != "" && !strings.Contains(report.Findings[0].Advice, "--snapshot-every") {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestOnlyAssembliesThatKeepComingAreUnclear(t *testing.T) {
	for name, c := range map[string]struct {
		path    func(round int32) string
		unloads bool
		want    string
	}{
		"generated":           {path: func(int32) string { return "Generated" }, want: "unclear Assembly 59/59"},
		"loaded again":        {path: func(int32) string { return "/app/Plugin.dll" }, want: "unclear Assembly 59/59"},
		"loaded and unloaded": {path: func(int32) string { return "/app/Plugin.dll" }, unloads: true},
		"each a new file":     {path: func(round int32) string { return fmt.Sprintf("/app/%d.dll", round) }},
	} {
		a := newManagedApp()
		a.rounds(60, func() {
			m := table.Module{At: a.now(), Owner: heaptest.Owner, Op: table.OpStart, Name: c.path(a.round), Path: c.path(a.round), ManagedID: int64(1 + a.round)}
			if a.round > 0 || name != "generated" {
				a.rows = append(a.rows, new(m))
			}
			if m.Op = table.OpEnd; c.unloads {
				a.rows = append(a.rows, &m)
			}
		})
		if got := summary(a.diagnose(t, analyze.Options{})); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestALeakSpreadOverManySites(t *testing.T) {
	for rounds, want := range map[int]string{300: "unclear assorted 300/300", 30: ""} {
		report := diagnoseFile(t, scripted(t, etlscript.Options{}, func(a app) {
			a.repeat(300, func(i int) {
				if a.work(2); i < rounds {
					a.open("Event", 0x100+uint64(i))
				}
			})
		}), false, analyze.Options{})
		if got := summary(report); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestWhatTheFinalizerClosedIsNeverBalanced(t *testing.T) {
	for finalized, want := range map[int64]finding.Verdict{0: finding.Balanced, 2: finding.Plateau, 8: finding.Undisposed} {
		a := newManagedApp()
		site := a.site("App.Probe", "Open")
		a.rows = append(a.rows, &table.Allocation{Owner: heaptest.Owner, Type: "SafeSocketHandle", Stack: site, Count: 76},
			&table.GC{At: table.At{Nanos: 5}, Owner: heaptest.Owner},
			&table.Finalization{At: table.At{Nanos: 6}, Owner: heaptest.Owner, Type: "SafeSocketHandle", Stack: site, Count: finalized})
		if f := a.diagnose(t, analyze.Options{}).Findings[0]; f.Verdict != want {
			t.Errorf("with %d finalized: %s, %s", finalized, f.Verdict, f.Evidence)
		}
	}
}

func TestAKindWithNoDescriptionIsStillJudged(t *testing.T) {
	a := newManagedApp()
	site := a.site("App.Canvas", "Paint")
	a.rounds(30, func() {
		g := a.opened("shader", "Pixel", site)
		a.rows = append(a.rows, &table.Unclosed{At: a.now(), Group: g})
	})
	if f := a.expect(t, analyze.Options{}, "leak 30 shader  @App.Canvas.Paint").Findings[0]; !strings.Contains(f.Evidence, "never released") {
		t.Error(f.Evidence)
	}
}

// The JIT turns the program's last frames into a tail call, and the stack then holds only their callers.
func TestAStackThatLostItsOwnFramesKeepsItsSite(t *testing.T) {
	a := newManagedApp()
	own, caller := a.site("App.Exporter", "Start"), a.site("System.Threading.Tasks.Task", "Execute")
	a.rows[1].(*table.RawStack).Addresses = append(a.rows[1].(*table.RawStack).Addresses, a.rows[3].(*table.RawStack).Addresses...)
	a.rounds(100, func() {
		g := a.opened(resource.Thread.Name, "Thread", map[bool]table.StackID{true: own, false: caller}[a.round < 60])
		a.rows = append(a.rows, &table.Unclosed{At: a.now(), Group: g})
	})
	a.expect(t, analyze.Options{}, "leak 100 thread  @App.Exporter.Start")
}

func TestAStackThatFitsTwoLinesBlamesNeither(t *testing.T) {
	a := newManagedApp()
	cutShort := a.site("System.IO.FileStream", ".ctor")
	careless, careful := a.calledFrom(cutShort, a.site("App.Poller", "Poll")), a.calledFrom(cutShort, a.site("App.Settings", "Reload"))
	a.nextID++
	later := table.StackID(a.nextID)
	a.rows = append(a.rows, &table.RawStack{Owner: heaptest.Owner, Stack: later, Addresses: a.rows[1].(*table.RawStack).Addresses})
	a.rounds(80, func() {
		if a.round >= 60 {
			careless, careful = later, later
		}
		a.rows = append(a.rows, &table.Unclosed{At: a.now(), Group: a.opened(resource.Handle.Name, "File", careless)})
		a.open[a.opened(resource.Handle.Name, "File", careful)]--
		counts := a.rows[len(a.rows)-1].(*table.StackCount)
		counts.ClosedCode, counts.Open = 1, counts.Open-1
	})
	for _, f := range a.diagnose(t, analyze.Options{}).Findings {
		if strings.Contains(f.Site, "Reload") && f.Outstanding > 0 {
			t.Errorf("%s %s: %s", f.Verdict, f.Site, f.Evidence)
		}
	}
}
