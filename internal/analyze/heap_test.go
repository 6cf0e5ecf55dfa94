package analyze_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"leaktrace/internal/analyze"
	"leaktrace/internal/finding"
	"leaktrace/internal/resource"
	"leaktrace/internal/table"
	"leaktrace/internal/testkit/heaptest"
	"leaktrace/trace"
)

// managedApp adds GC handle, timer and stack rows to a scripted heap. It works in rounds of 50 ms, 20 to a snapshot.
type managedApp struct {
	*heaptest.Program
	rows   []trace.Row
	code   []*table.Call
	round  int32
	open   map[table.Group]int64
	nextID int64
}

func newManagedApp() *managedApp {
	return &managedApp{Program: heaptest.New(), open: map[table.Group]int64{}}
}

func (a *managedApp) now() table.At {
	return table.At{Nanos: int64(a.round)*int64(50*time.Millisecond) + 1}
}

func (a *managedApp) rounds(n int, work func()) {
	for range n {
		work()
		if a.round++; a.round%20 == 0 {
			a.Snapshot()
		}
	}
}

// site returns a stack of one frame.
func (a *managedApp) site(typeName, method string) table.StackID {
	a.nextID++
	start, owner := 0x1000*a.nextID, heaptest.Owner
	a.rows = append(a.rows,
		&table.Method{Owner: owner, Op: table.OpStart, MethodID: a.nextID, Start: start, Size: 0x100, TypeName: typeName, Name: method},
		&table.RawStack{At: a.now(), Owner: owner, Stack: table.StackID(a.nextID), Addresses: []int64{start + 8}})
	return table.StackID(a.nextID)
}

// calls stores a call of the program's, as if its assembly had been read.
func (a *managedApp) calls(method, callee string) *table.Call {
	const assembly = 7
	a.nextID++
	call := &table.Call{Owner: heaptest.Owner, ManagedID: assembly, Token: int32(a.nextID), Method: method, Callee: callee, Compiled: true}
	a.rows = append(a.rows, &table.Module{Owner: heaptest.Owner, Op: table.OpSeen, Name: "app.dll", Path: "/app/app.dll", ManagedID: assembly})
	a.code = append(a.code, call)
	return call
}

// calledFrom joins site's stacks, innermost first.
func (a *managedApp) calledFrom(frames ...table.StackID) table.StackID {
	a.nextID++
	var addresses []int64
	for _, frame := range frames {
		addresses = append(addresses, 0x1000*int64(frame)+8)
	}
	a.rows = append(a.rows, &table.RawStack{At: a.now(), Owner: heaptest.Owner, Stack: table.StackID(a.nextID), Addresses: addresses})
	return table.StackID(a.nextID)
}

func (a *managedApp) opened(kind, typ string, stack table.StackID) table.Group {
	g := table.Group{Owner: heaptest.Owner, Resource: kind, Type: typ, Stack: stack, Attribution: table.FromEvent}
	a.nextID++
	a.open[g]++
	a.rows = append(a.rows, &table.StackCount{At: a.now(), Group: g, Interval: a.round, Opened: 1, Floor: a.open[g] - 1, Peak: a.open[g], Open: a.open[g]})
	return g
}

func (a *managedApp) leakHandle(target *heaptest.Object) {
	g := a.opened(resource.GCHandle.Name, "strong", 0)
	a.rows = append(a.rows, &table.Unclosed{At: a.now(), Group: g, HandleID: table.HandleID(a.nextID)})
	a.Handle(table.RootStrong, table.HandleID(a.nextID), target)
}

func (a *managedApp) keepFiring(stack table.StackID) {
	a.opened(resource.Timer.Name, "Timer", stack)
	a.rows = append(a.rows, &table.Timer{
		At: a.now(), Owner: heaptest.Owner, TimerID: a.nextID, Stack: stack, PeriodMillis: 10, Firings: 100, FirstFired: a.now().Nanos, LastFired: 4e9,
	})
}

func (a *managedApp) diagnose(t *testing.T, options analyze.Options) *finding.Report {
	t.Helper()
	r := a.Store(t, a.rows...)
	must(t, trace.Replace(r, slices.Values(a.code)))
	result, err := analyze.Run(t.Context(), r, options)
	if err != nil {
		t.Fatal(err)
	}
	return result.Report
}

func (a *managedApp) expect(t *testing.T, options analyze.Options, want ...string) *finding.Report {
	t.Helper()
	report := a.diagnose(t, options)
	var got []string
	ids := map[string]bool{}
	for _, f := range report.Findings {
		if !f.Verdict.NeedsAttention() {
			continue
		}
		text := fmt.Sprintf("%s %d %s %s%s @%s", f.Verdict, f.Outstanding, f.Resource, f.Shape, f.TargetType, f.Site)
		if f.RetainedBytes != nil {
			text += fmt.Sprintf(" %d B of %s", *f.RetainedBytes, f.RootPath[len(f.RootPath)-1])
		}
		got, ids[f.ID] = append(got, text), true
	}
	slices.Sort(got)
	if diff := cmp.Diff(want, got); diff != "" || len(ids) != len(got) {
		t.Errorf("%d ids; %s", len(ids), diff)
	}
	return report
}

func TestGCHandlesWithoutASiteAreToldApartByTarget(t *testing.T) {
	a := newManagedApp()
	for n := range 5 {
		a.leakHandle(a.New(fmt.Sprint("System.Internal", n), 24))
	}
	// Only all the sockets together keep the pool alive.
	pool := a.New("App.Pool", 1000)
	a.rounds(60, func() {
		a.leakHandle(a.New("App.Download", 24, a.New("System.Byte[]", 976)))
		if a.round%2 == 0 {
			a.leakHandle(a.New("App.Socket", 100, pool))
		}
	})
	a.expect(t, analyze.Options{}, "leak 30 gchandle App.Socket @ 4000 B of Socket", "leak 60 gchandle App.Download @ 60000 B of Download")
}

func TestGCHandlesMadeAfterTheSnapshotCountButRetainNothing(t *testing.T) {
	a := newManagedApp()
	a.rounds(35, func() { a.leakHandle(a.New("App.Download", 100)) })
	report := a.expect(t, analyze.Options{}, "leak 35 gchandle App.Download @ 2000 B of Download")
	if caveats := strings.Join(report.Findings[0].Caveats, " "); !strings.Contains(caveats, "leave out the 15 made after") {
		t.Error(caveats)
	}
}

func TestTimersAreMatchedWithTheHeapAndNotRepeated(t *testing.T) {
	a := newManagedApp()
	arm := a.TimerQueue()
	recorded, own, helper, lease := a.site("App.Scheduler", "Add"), a.site("App.Poller", "Start"), a.site("App.Clock", "Every"), a.site("App.Store", "Rent")
	a.rounds(60, func() {
		a.keepFiring(recorded)
		arm(a.New("App.Job", 40)).Stack = recorded
		a.keepFiring(own)
		arm(a.New("App.Poller", 140))
		a.keepFiring(helper)
		arm(a.New("<>c__DisplayClass0_0", 20, a.New("App.Chart", 20)))
		neverFires := a.New("App.Lease", 24)
		neverFires.Stack, arm(neverFires).Stack = lease, lease
	})
	a.expect(t, analyze.Options{},
		"leak 60 object timer @App.Store.Rent 1440 B of Lease",
		"leak 60 timer App.Chart @App.Clock.Every 12000 B of Chart",
		"leak 60 timer App.Job @App.Scheduler.Add 12000 B of Job",
		"leak 60 timer App.Poller @App.Poller.Start 18000 B of Poller")
}

func TestSiteThatOnlyMadeTheObjectsSaysSo(t *testing.T) {
	for want, growthLogged := range map[string]bool{"App.Cache.Add": true, "App.Entry.Create": false} {
		a := newManagedApp()
		list, items := a.List("App.Entry")
		a.Static("kept", list)
		maker := a.site("App.Entry", "Create")
		if growthLogged {
			items.Stack = a.site("App.Cache", "Add")
		}
		a.rounds(60, func() {
			entry := a.New("App.Entry", 100)
			entry.Stack = maker
			items.Add(entry)
		})
		report := a.expect(t, analyze.Options{}, "leak 60 object collection @"+want+" 6000 B of Entry")
		if caveats := strings.Join(report.Findings[0].Caveats, " "); strings.Contains(caveats, "The one that keeps them is not known") == growthLogged {
			t.Errorf("at %s, the caveats are %q", want, caveats)
		}
	}
}

func subscribers(rounds int, until int32) *managedApp {
	a := newManagedApp()
	event, subscribe := a.Event("App.ChangedHandler")
	a.Static("Shared", a.New("App.Publisher", 24, event))
	often, seldom := a.site("App.Site", "Serve"), a.site("App.Site", "Warm")
	a.rounds(rounds, func() {
		page := a.New("App.Page", 100)
		if page.Stack = often; a.round < 5 {
			page.Stack = seldom
		}
		if a.round < until {
			subscribe(page)
		}
	})
	return a
}

func TestAnObjectFindingNamesItsShapeSiteAndFix(t *testing.T) {
	f := subscribers(60, 60).expect(t, analyze.Options{}, "leak 60 object event @App.Site.Serve 6000 B of Page").Findings[0]
	if f.Evidence != "20 → 40 → 60 over snapshots 1 to 3, each subscribed to an event of Publisher (ChangedHandler)" || !strings.Contains(f.Advice, "-=") {
		t.Errorf("%+v", f)
	}
}

func TestAWindowChoosesTheSnapshots(t *testing.T) {
	subscribers(120, 60).expect(t, analyze.Options{}, "unclear 60 object event @App.Site.Serve 6000 B of Page")
	subscribers(120, 60).expect(t, analyze.Options{To: "3.5s"}, "leak 40 object event @App.Site.Serve 4000 B of Page")
}

func TestAnIncompleteSnapshotIsNotedAndNotUsed(t *testing.T) {
	a := newManagedApp()
	a.rounds(19, func() { a.leakHandle(a.New("App.Download", 100)) })
	a.Snapshot().Complete = false
	report := a.expect(t, analyze.Options{}, "leak 19 gchandle  @")
	if notes := strings.Join(report.Notes, " "); !strings.Contains(notes, "leaves out 1 heap snapshot of app (pid 100), because parts were lost") {
		t.Error(notes)
	}
}

func TestRisingDescriptorsJoinTheObjectsThatHoldThem(t *testing.T) {
	for inside, want := range map[string][]string{
		"Microsoft.Win32.SafeHandles.SafeFileHandle": {"leak 60 object event @ 7200 B of Log"},
		"App.Line": {"leak 60 object event @ 7200 B of Log", "unclear 59 handle  @"},
	} {
		a := newManagedApp()
		event, subscribe := a.Event("App.ChangedHandler")
		a.Static("Shared", a.New("App.Publisher", 24, event))
		a.rounds(60, func() {
			subscribe(a.New("App.Log", 100, a.New(inside, 20)))
			a.rows = append(a.rows, &table.HandleCount{At: a.now(), Owner: heaptest.Owner, Handles: int64(a.round)})
		})
		if last := a.expect(t, analyze.Options{}, want...).Findings[len(want)-1]; strings.Contains(last.Advice, "--snapshot-every") {
			t.Errorf("with %s inside, the advice is for snapshots that were taken: %s", inside, last.Advice)
		}
	}
}

func TestSnapshotsThatLostPiecesRuleNothingOut(t *testing.T) {
	for _, c := range []struct {
		complete []bool
		advice   string
	}{
		{[]bool{true, true}, "native code"},
		{[]bool{false, true}, "--snapshot-every"},
		{[]bool{true, true, false}, "native code"},
	} {
		a := newManagedApp()
		a.Static("Shared", a.New("App.Publisher", 24))
		for a.round = range 60 {
			a.rows = append(a.rows, &table.HandleCount{At: a.now(), Owner: heaptest.Owner, Handles: int64(a.round)})
		}
		for _, complete := range c.complete {
			a.Snapshot().Complete = complete
		}
		if f := a.expect(t, analyze.Options{}, "unclear 59 handle  @").Findings[0]; !strings.Contains(f.Advice, c.advice) {
			t.Errorf("with snapshots %v: %s", c.complete, f.Advice)
		}
	}
}

// After an attach the objects have no allocation stacks, so only their number ties them to the handles.
func TestKeptStreamsAndTheirHandlesAreOneFindingLongAfterTheLastSnapshot(t *testing.T) {
	const handle = "Microsoft.Win32.SafeHandles.SafeFileHandle"
	a := newManagedApp()
	site := a.site("App.Spool", "StreamFor")
	list, kept := a.List(handle)
	a.Static("Streams", list)
	for a.round = range 115 {
		a.keep(site)
		if kept.Add(a.New(handle, 64)); a.round%20 == 19 && a.round < 80 {
			a.Snapshot()
		}
	}
	a.rows = append(a.rows, &table.Process{At: a.now(), Owner: heaptest.Owner, Op: table.OpEnd}, &table.GC{At: a.now(), Owner: heaptest.Owner, Generation: 2})
	a.expect(t, analyze.Options{}, "leak 115 handle  @App.Spool.StreamFor 5120 B of SafeFileHandle")
}

func TestWhatWasKeptInEverySnapshotLeaksThoughFinalizedAtTheEnd(t *testing.T) {
	const handle = "Microsoft.Win32.SafeHandles.SafeFileHandle"
	a := newManagedApp()
	site := a.site("App.Spool", "StreamFor")
	list, kept := a.List(handle)
	a.Static("Streams", list)
	var g table.Group
	a.rounds(80, func() {
		wrapper := a.New(handle, 64)
		g, wrapper.Stack = a.opened(resource.Handle.Name, "File", site), site
		kept.Add(wrapper)
	})
	a.rows = append(a.rows, &table.StackCount{At: a.now(), Group: g, Interval: a.round, ClosedFinalizer: 80, Peak: 80, LongestMillis: 4000})
	if f := a.expect(t, analyze.Options{}, "leak 80 handle  @App.Spool.StreamFor 5120 B of SafeFileHandle").Findings[0]; f.Finalized != 0 {
		t.Errorf("%d are counted a second time as finalized", f.Finalized)
	}
}

func TestASnapshotDuringShutdownErasesNoLeak(t *testing.T) {
	a := newManagedApp()
	items := a.list("sessions", "App.Session")
	for _, n := range []int{341, 349, 440, 465, 1} {
		for len(items.Refs) < n {
			items.Add(a.New("App.Session", 24))
		}
		items.Refs = items.Refs[:n]
		a.Snapshot()
	}
	a.rows = append(a.rows, &table.Process{At: a.Now(), Owner: heaptest.Owner, Op: table.OpEnd})
	if found := a.diagnose(t, analyze.Options{}).Findings; len(found) == 0 || !found[0].Verdict.NeedsAttention() || found[0].Outstanding != 465 {
		t.Errorf("%+v", found)
	}
}
