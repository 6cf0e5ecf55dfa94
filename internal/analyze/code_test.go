package analyze_test

import (
	"strings"
	"testing"
	"time"

	"leaktrace/internal/analyze"
	"leaktrace/internal/analyze/judge"
	"leaktrace/internal/finding"
	"leaktrace/internal/resource"
	"leaktrace/internal/table"
	"leaktrace/internal/testkit/heaptest"
)

// A server loads its own certificate once, and the framework leaves those of its clients to the finalizer.
func TestALineIsBlamedFromItsCodeOnlyIfItRanAgainAndAgain(t *testing.T) {
	for hot, want := range map[bool]string{true: "app.dll!App.Gate.Check", false: ""} {
		a := newManagedApp()
		a.calls("App.Gate.Check", "System.Security.Cryptography.X509Certificates.X509Certificate2..ctor(System.Byte[])").Hot = hot
		a.rows = append(a.rows, &table.Finalization{At: a.now(), Owner: heaptest.Owner, Type: "Microsoft.Win32.SafeHandles.SafeX509Handle", Count: 200})
		f := a.diagnose(t, analyze.Options{}).Findings[0]
		if listed := strings.Contains(strings.Join(f.Caveats, " "), "A candidate: app.dll!App.Gate.Check"); f.Site != want || listed == hot {
			t.Errorf("hot %v: %+v", hot, f)
		}
	}
}

func TestSeveralLinesThatFitAreListedAndNoneLeads(t *testing.T) {
	a := newManagedApp()
	event, subscribe := a.Event("App.ChangedHandler")
	a.Static("Shared", a.New("App.Publisher", 24, event))
	for _, method := range []string{"App.Page.Open", "App.Page.Restore"} {
		a.calls(method, "App.Publisher.add_Changed(App.Publisher, App.ChangedHandler=>App.Page)")
	}
	a.calls("App.Menu.Open", "App.Publisher.add_Changed(App.Publisher, App.ChangedHandler=>App.Menu)")
	a.rounds(60, func() { subscribe(a.New("App.Page", 100)) })
	f := a.expect(t, analyze.Options{}, "leak 60 object event @ 6000 B of Page").Findings[0]
	if got := strings.Join(f.Caveats, " "); got != "A candidate: app.dll!App.Page.Open. A candidate: app.dll!App.Page.Restore." {
		t.Error(got)
	}
}

func TestNativeMemoryIsWhatTheManagedHeapDoesNotExplain(t *testing.T) {
	const step = 1 << 20
	for name, c := range map[string]struct {
		private, heap func(round int64) int64
		listed        bool
	}{
		"steady growth":      {func(n int64) int64 { return n * step }, func(int64) int64 { return 0 }, true},
		"a managed heap":     {func(n int64) int64 { return n * step }, func(n int64) int64 { return n * step }, false},
		"a start-up":         {func(n int64) int64 { return min(n, 20) * 4 * step }, func(int64) int64 { return 0 }, false},
		"the JIT's slow use": {func(n int64) int64 { return n * step / 8 }, func(int64) int64 { return 0 }, false},
	} {
		a := newManagedApp()
		for a.round = range 100 {
			n := int64(a.round)
			a.rows = append(a.rows,
				&table.GC{At: a.now(), Owner: heaptest.Owner, Number: a.round, HeapBytes: step + c.heap(n)},
				&table.HandleCount{At: a.now(), Owner: heaptest.Owner, Handles: 30, PrivateBytes: 40*step + c.private(n)})
		}
		listed := false
		for _, f := range a.diagnose(t, analyze.Options{}).Findings {
			listed = listed || f.Resource == resource.Memory.Name && f.Verdict == finding.Unclear
		}
		if listed != c.listed {
			t.Errorf("%s: listed is %v", name, listed)
		}
	}
}

// Two sites arm as many timers. Those of the second are never disposed, and now and then one of them gets a thread.
func TestTimersThatWaitForAStarvedPoolHaveNotStopped(t *testing.T) {
	a := newManagedApp()
	innocent, leaking := a.site("App.Receiver", "Start"), a.site("App.Analyzer", "Start")
	for a.round = range 100 {
		a.arm(innocent, 100)
		a.arm(leaking, 100)
		if timer := a.rows[len(a.rows)-1].(*table.Timer); a.round < 30 && a.round%3 == 0 {
			timer.Firings, timer.FirstFired, timer.LastFired, timer.LateNanos = 1, int64(4*time.Second), int64(4*time.Second), int64(2*time.Second)
		}
	}
	found := a.diagnose(t, analyze.Options{}).Findings
	if len(found) != 2 || found[0].Site != "App.Analyzer.Start" || found[0].Reason != judge.TimerStateUnknown || found[0].Outstanding != 100 {
		t.Errorf("%+v", found)
	}
}
