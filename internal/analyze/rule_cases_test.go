package analyze_test

import (
	"fmt"
	"testing"
	"time"

	"leaktrace/internal/analyze"
	"leaktrace/internal/analyze/judge"
	"leaktrace/internal/finding"
	"leaktrace/internal/resource"
	"leaktrace/internal/table"
	"leaktrace/internal/testkit/etlscript"
	"leaktrace/internal/testkit/heaptest"
)

type ruleCase func(*testing.T) *finding.Report

func native(options analyze.Options, script func(app)) ruleCase {
	return func(t *testing.T) *finding.Report {
		return diagnoseFile(t, scripted(t, etlscript.Options{}, script), false, options)
	}
}

func managed(script func(*managedApp)) ruleCase {
	return func(t *testing.T) *finding.Report {
		a := newManagedApp()
		script(a)
		return a.diagnose(t, analyze.Options{})
	}
}

// list returns the array of a static list.
func (a *managedApp) list(name, item string) *heaptest.Object {
	list, items := a.List(item)
	a.Static(name, list)
	return items
}

// arm adds a timer that has not fired.
func (a *managedApp) arm(stack table.StackID, periodMillis int32) {
	a.opened(resource.Timer.Name, "Timer", stack)
	a.rows = append(a.rows, &table.Timer{At: a.now(), Owner: heaptest.Owner, TimerID: a.nextID, Stack: stack, PeriodMillis: periodMillis})
}

func inherits(children int, name string) ruleCase {
	return native(analyze.Options{}, func(a app) {
		a.repeat(children, func(i int) {
			h := a.open("File", 0x10).Named(name)
			a.Main.Spawn("child.exe", uint32(200+4*i), a.Stack(0x20), h)
			a.Main.Close(h)
		})
	})
}

// ruleCases has a scripted case for each rule that decides no stored recording and nothing in the corpus. Its worst finding has that reason.
var ruleCases = map[judge.Rule]ruleCase{
	judge.FirstUse: native(analyze.Options{}, func(a app) {
		library := etlscript.Module{Path: `C:\Windows\System32\combase.dll`, Base: 0x7000_0000, Size: 0x1000}
		a.Load(library)
		for route := range uint64(30) {
			a.Main.Open("Key", a.StackAt(library.At(0x100+route), a.Exe.At(0x10)))
		}
	}),
	judge.HandleCache: native(analyze.Options{}, func(a app) {
		for n := range uint64(90) {
			a.brush(createGDI, n, 0x10)
			a.park(n)
		}
	}),
	judge.Inherited:       inherits(20, `\Device\NamedPipe\out`),
	judge.InheritedSocket: inherits(1, `\Device\Afd`),
	judge.StartedTogether: native(analyze.Options{}, func(a app) {
		for range 16 {
			a.Main.StartThread(a.Stack(0x10))
		}
		a.Sleep(time.Minute)
	}),
	judge.InWindow: native(analyze.Options{From: "0s"}, func(a app) { a.open("File", 0x10) }),
	judge.ClosesMissing: managed(func(a *managedApp) {
		g := table.Group{Owner: heaptest.Owner, Resource: resource.Handle.Name, Type: "File", Stack: a.site("App.Jobs", "Run"), Attribution: table.FromEvent}
		a.rows = append(a.rows, &table.StackCount{At: a.now(), Group: g, Opened: 40, ClosedLost: 40, Peak: 1})
	}),
	judge.SomeFinalized: managed(func(a *managedApp) {
		site := a.site("App.Probe", "Open")
		a.rows = append(a.rows, &table.Finalization{At: a.now(), Owner: heaptest.Owner, Type: "SafeSocketHandle", Stack: site, Count: 5})
	}),
	judge.SlowFinalizer: managed(func(a *managedApp) {
		a.rows = append(a.rows, &table.GC{Owner: heaptest.Owner, Number: 2}, &table.FinalizerStall{Owner: heaptest.Owner, Type: "App.Link", FirstGC: 1, LastGC: 2})
	}),
	judge.OneInterval: managed(func(a *managedApp) {
		items := a.list("kept", "App.Entry")
		a.rounds(40, func() { items.Add(a.New("App.Entry", 24)) })
	}),
	judge.StartUp: managed(func(a *managedApp) {
		items := a.list("loaded", "App.Entry")
		a.rounds(80, func() { items.Add(a.New("App.Entry", 24)) })
		for range 4 {
			a.Snapshot().Allocated = 0
		}
	}),
	judge.Widespread: managed(func(a *managedApp) {
		var lists []*heaptest.Object
		for n := range 12 {
			lists = append(lists, a.list(fmt.Sprint("results", n), "App.Result"))
		}
		a.rounds(80, func() {
			for _, items := range lists {
				items.Add(a.New("App.Result", 24))
			}
		})
	}),
	judge.SeparateStatics: managed(func(a *managedApp) {
		a.rounds(80, func() { a.Static("<>9__0_0", a.New("System.Threading.ContextCallback", 64)) })
	}),
	judge.SpareLinks: managed(func(a *managedApp) {
		tail := a.New("System.Threading.Tasks.Waiter", 24)
		a.Static("s_waiters", tail)
		a.rounds(100, func() { tail = tail.Add(a.New("System.Threading.Tasks.Waiter", 24)).Refs[0] })
	}),
	judge.Brief: managed(func(a *managedApp) {
		list, items := a.List("System.Text.Template")
		a.Static("s_default", a.New("System.Text.Templates", 24, list))
		a.rounds(60, func() { items.Add(a.New("System.Text.Template", 24), a.New("System.Text.Template", 24)) })
	}),
	judge.BoundedCalls: managed(func(a *managedApp) {
		entries := a.New("Entry[System.String,CacheEntry][]", 64)
		a.Static("Cache", a.New("System.Collections.Concurrent.ConcurrentDictionary`2[System.String,CacheEntry]", 32, entries))
		a.calls("App.Sessions.Open", "Microsoft.Extensions.Caching.Memory.CacheExtensions.Set[App.Session](IMemoryCache, System.Object, App.Session, System.TimeSpan)")
		a.rounds(80, func() { entries.Add(a.New("App.Session", 24)) })
	}),
	judge.FixedArray: managed(func(a *managedApp) {
		ring := a.New("App.Entry[]", 8000)
		a.Static("recent", ring)
		a.rounds(80, func() { ring.Add(a.New("App.Entry", 24)) })
	}),
	judge.GrowingArray: managed(func(a *managedApp) {
		numbers := a.list("samples", "System.Int64")
		a.rounds(60, func() { numbers.Size += 50_000 })
	}),
	judge.Untracked: managed(func(a *managedApp) {
		a.Unfollowed = true
		items := a.list("kept", "App.Entry")
		a.rounds(60, func() { items.Add(a.New("App.Entry", 24)) })
	}),
	judge.Subscriptions: managed(func(a *managedApp) {
		a.Unfollowed = true
		event, subscribe := a.Event("App.ChangedHandler")
		a.Static("Changed", event)
		a.rounds(60, func() { subscribe(a.New("App.Page", 24)) })
	}),
	judge.TimerStateUnknown: managed(func(a *managedApp) {
		site := a.site("App.Lease", "Start")
		for a.round = range 60 {
			a.arm(site, 60_000)
		}
	}),
	judge.OneShot: managed(func(a *managedApp) {
		site, queue := a.site("App.Request", "Start"), a.TimerQueue()
		a.rounds(80, func() {
			a.arm(site, -1)
			queue(a.New("App.Request", 24))
		})
	}),
	judge.FewArmed: managed(func(a *managedApp) {
		site := a.site("App.Clock", "Start")
		a.TimerQueue()(a.New("App.Clock", 24))
		a.rounds(60, func() { a.keepFiring(site) })
	}),
}
