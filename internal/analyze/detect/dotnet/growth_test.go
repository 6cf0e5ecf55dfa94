package dotnet_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"leaktrace/internal/analyze"
	"leaktrace/internal/table"
	"leaktrace/internal/testkit/heaptest"
	"leaktrace/trace"
)

// growths words the objects that a report shows without --all.
func growths(t *testing.T, p *heaptest.Program, more ...trace.Row) (found []string) {
	t.Helper()
	result, err := analyze.Run(t.Context(), p.Store(t, more...), analyze.Options{})
	if err != nil {
		t.Fatal(err)
	}
	for _, f := range result.Report.Findings {
		if f.RootPath == nil || f.Reason.Dismisses() || f.Shape == "finalizer" {
			continue
		}
		var counts []int64
		for _, s := range f.Curve {
			counts = append(counts, s.Open)
		}
		found = append(found, fmt.Sprintf("%s %s %v: %s", f.Verdict, f.Shape, counts, strings.Join(f.RootPath, " > ")))
	}
	slices.Sort(found)
	return found
}

// A script sets a program up and returns one unit of its work, which runs 50 times before each of three snapshots.
type script func(p *heaptest.Program) (work func())

func staticList(p *heaptest.Program, name, item string) *heaptest.Object {
	list, items := p.List(item)
	p.Static(name, list)
	return items
}

const askBox = "AsyncStateMachineBox`1[System.Int32,App.Client+<Ask>d__3]"

func TestEachCauseIsFoundOnceAtTheTopOfWhatGrows(t *testing.T) {
	for name, c := range map[string]struct {
		script
		want []string
	}{
		"two types subscribe to one event": {func(p *heaptest.Program) func() {
			event, subscribe := p.Event("System.EventHandler")
			p.Static("Shared", p.New("App.Publisher", 24, event))
			return func() {
				subscribe(p.New("App.Page", 24, p.New("System.Byte[]", 2000), p.New("App.Label", 24)))
				subscribe(p.New("<>c__DisplayClass1_0", 24, p.New("App.Menu", 24)))
			}
		}, []string{
			"leak event [50 100 150]: static Shared > Publisher > EventHandler > Page",
			"leak event [50 100 150]: static Shared > Publisher > EventHandler > <>c__DisplayClass1_0 > Menu",
		}},
		"one object subscribes again and again": {func(p *heaptest.Program) func() {
			event, subscribe := p.Event("System.EventHandler")
			p.Static("Changed", event)
			view := p.New("App.View", 24)
			return func() { subscribe(view) }
		}, []string{"leak event [51 101 151]: static Changed > EventHandler"}},
		"a dictionary's keys go with its values": {func(p *heaptest.Program) func() {
			entries := p.New("Entry[System.String,App.Session][]", 64)
			p.Static("sessions", p.New("System.Collections.Generic.Dictionary`2[System.String,App.Session]", 80, entries))
			return func() { entries.Add(p.New("System.String", 96), p.New("App.Session", 24)) }
		}, []string{"leak collection [50 100 150]: static sessions > Dictionary<string, Session> > Session"}},
		"two lists of the framework's types": {func(p *heaptest.Program) func() {
			names, lines := staticList(p, "names", "System.String"), staticList(p, "lines", "System.String")
			return func() { names.Add(p.New("System.String", 32)); lines.Add(p.New("System.String", 32)) }
		}, []string{
			"leak collection [50 100 150]: static lines > List<string> > string",
			"leak collection [50 100 150]: static names > List<string> > string",
		}},
		"wrappers that are replaced around objects that stay": {func(p *heaptest.Program) func() {
			event, subscribe := p.Event("System.Action")
			p.Static("Click", event)
			return func() {
				subscribe(p.New("App.Dialog", 24))
				event.Refs[0].Refs[len(event.Refs[0].Refs)/3].Renew()
			}
		}, []string{"leak event [50 100 150]: static Click > Action > Dialog"}},
		"a linked list on a local variable": {func(p *heaptest.Program) func() {
			tail := p.New("App.Link", 24)
			p.Root(table.RootStack, tail)
			return func() { tail = tail.Add(p.New("App.Link", 24)).Refs[0] }
		}, []string{"leak chain [51 101 151]: local variable > Link"}},
		"a list in each of a few sessions": {func(p *heaptest.Program) func() {
			sessions := staticList(p, "sessions", "App.Session")
			var logs []*heaptest.Object
			return func() {
				if len(logs) < 60 {
					list, items := p.List("App.Line")
					sessions.Add(p.New("App.Session", 24, list))
					logs = append(logs, items)
				}
				logs[0].Add(p.New("App.Line", 24))
			}
		}, []string{
			"plateau collection [50 60 60]: static sessions > List<Session> > Session",
			"leak collection [50 100 150]: static sessions > List<Session> > Session > List<Line> > Line",
		}},
		"timers that never fire": {func(p *heaptest.Program) func() {
			arm := p.TimerQueue()
			return func() { arm(p.New("App.Lease", 24)) }
		}, []string{"leak timer [50 100 150]: static Instances > TimerQueue[] > TimerQueue > TimerQueueTimer > TimerCallback > Lease"}},
		"a GC handle each": {func(p *heaptest.Program) func() {
			return func() { p.Handle(table.RootStrong, 0, p.New("App.Download", 24)) }
		}, []string{"leak gchandle [50 100 150]: strong GC handle > Download"}},
		"the values of a conditional weak table go with their keys": {func(p *heaptest.Program) func() {
			keys := staticList(p, "keys", "App.Key")
			return func() { p.Dependent(keys.Add(p.New("App.Key", 24)).Refs[len(keys.Refs)-1], p.New("App.Extra", 900)) }
		}, []string{"leak collection [50 100 150]: static keys > List<Key> > Key"}},
		"a list of numbers": {func(p *heaptest.Program) func() {
			numbers := staticList(p, "samples", "System.Int64")
			numbers.Size = 0
			return func() { numbers.Size += 20_000 }
		}, []string{"unclear buffer []: static samples > List<long> > long[]"}},
		"what tracing, threads and finalizers leave is no leak": {func(p *heaptest.Program) func() {
			list, sources := p.List("System.String")
			p.Static("Log", p.New("System.Diagnostics.Tracing.EventSource", 24, list))
			return func() {
				sources.Add(p.New("System.String", 32))
				p.Handle(table.RootStrong, 0, p.New("System.Threading.Thread", 72, p.New("System.String", 32)))
				p.Root(table.RootStack, p.New("App.Worker", 24))
				p.Root(table.RootFinalizer, p.New("App.Report", 24))
				p.Handle(table.RootWeak, 0, p.New("App.Ghost", 24))
			}
		}, nil},
		"lambdas that each have a static field are no leak": {func(p *heaptest.Program) func() {
			return func() { p.Static("<>9__0_0", p.New("System.Threading.ContextCallback", 64)) }
		}, nil},
		"two types register on one token, whose first link a bystander holds": {func(p *heaptest.Program) func() {
			registrations := p.New("Registrations", 64)
			register := func(target *heaptest.Object) *heaptest.Object {
				link := p.New("CallbackNode", 80, registrations, p.New("System.Action", 64, target))
				for _, head := range registrations.Refs {
					head.Add(link)
					link.Add(head)
				}
				registrations.Refs = []*heaptest.Object{link}
				return link
			}
			p.Static("Clock", p.New("App.Clock", 24, register(p.New("System.Object", 24))))
			p.Root(table.RootStack, p.New("App.Worker", 24, p.New("System.Threading.CancellationTokenSource", 48, registrations)))
			return func() {
				register(p.New("App.Upload", 24))
				register(p.New("App.Download", 24))
			}
		}, []string{
			"leak chain [50 100 150]: local variable > Worker > CancellationTokenSource > Registrations > CallbackNode > Action > Upload",
			"leak chain [50 100 150]: local variable > Worker > CancellationTokenSource > Registrations > CallbackNode > Action > Download",
		}},
		"async methods that wait for one task": {func(p *heaptest.Program) func() {
			waiters, items := p.List("System.Object")
			p.Static("Reply", p.New("System.Threading.Tasks.Task", 64, waiters))
			return func() { items.Add(p.New(askBox, 96, p.New("App.Request", 24))) }
		}, []string{"leak async [50 100 150]: static Reply > Task > List<object> > async Client.Ask"}},
		"the tasks of async methods, kept in a list": {func(p *heaptest.Program) func() {
			tasks := staticList(p, "started", "System.Threading.Tasks.Task")
			return func() { tasks.Add(p.New(askBox, 96)) }
		}, []string{"leak collection [50 100 150]: static started > List<Task> > async Client.Ask"}},
		"one call fills two of the framework's tables": {func(p *heaptest.Program) func() {
			all, byName := staticList(p, "s_all", "System.Diagnostics.Switch"), staticList(p, "s_byName", "System.Diagnostics.Entry")
			return func() {
				made := p.New("System.Diagnostics.Switch", 200)
				all.Add(made)
				byName.Add(p.New("System.Diagnostics.Entry", 24, made))
			}
		}, []string{"leak collection [50 100 150]: static s_all > List<Switch> > Switch"}},
		"frozen objects are no leak": {func(p *heaptest.Program) func() {
			literals := staticList(p, "interned", "System.String")
			return func() {
				literals.Add(p.New("System.String", 32)).Refs[len(literals.Refs)-1].Generation = table.NoGeneration
			}
		}, nil},
	} {
		t.Run(name, func(t *testing.T) {
			p := heaptest.New()
			work := c.script(p)
			for range 3 {
				for range 50 {
					work()
				}
				p.Snapshot()
			}
			if diff := cmp.Diff(slices.Sorted(slices.Values(c.want)), growths(t, p)); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestVerdicts(t *testing.T) {
	// Before each snapshot a queue gains some objects and then loses some of its oldest.
	type interval struct {
		added, removed int
		idle, lost     bool
	}
	add := func(counts ...int) (intervals []interval) {
		for _, n := range counts {
			intervals = append(intervals, interval{added: n})
		}
		return intervals
	}
	turn := func(added, removed int) interval { return interval{added: added, removed: removed} }
	for name, c := range map[string]struct {
		intervals  []interval
		unfollowed bool
		want       string
	}{
		"two more each time":              {intervals: add(2, 2, 2), want: "leak"},
		"two snapshots":                   {intervals: add(500, 500), want: "unclear"},
		"from nothing":                    {intervals: add(0, 20, 20), want: "leak"},
		"in bursts":                       {intervals: add(20, 20, 0, 20, 0, 20, 0), want: "leak"},
		"then idle":                       {intervals: append(add(10, 10, 10), interval{idle: true}, interval{idle: true}), want: "leak"},
		"over more snapshots than loaded": {intervals: add(1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1), want: "leak"},
		"with one in flight":              {intervals: []interval{turn(100, 0), turn(100, 1), turn(100, 1)}, want: "leak"},
		"a backlog":                       {intervals: slices.Repeat([]interval{turn(30, 15)}, 8), want: "leak"},
		"a backlog, briefly":              {intervals: []interval{turn(30, 10), turn(30, 10), turn(30, 10)}, want: "unclear"},
		"in two steps of many":            {intervals: add(0, 0, 0, 0, 0, 20, 20), want: "unclear"},
		"once":                            {intervals: add(0, 50), want: "unclear"},
		"only at the end":                 {intervals: add(5, 0, 0, 50), want: "unclear"},
		"unfollowed":                      {intervals: add(0, 85, 115), unfollowed: true, want: "unclear"},
		"unfollowed, for longer":          {intervals: add(50, 50, 50, 50), unfollowed: true, want: "leak"},
		"a pool that fills":               {intervals: add(50, 50, 0), want: "plateau"},
		"ever more slowly":                {intervals: add(100, 60, 20, 6, 2, 1), want: "unclear"},
		"a cache that has just filled":    {intervals: []interval{turn(0, 0), turn(85, 0), turn(200, 85)}, want: "plateau"},
		"a cache that has begun to evict": {intervals: []interval{turn(25, 0), turn(25, 0), turn(25, 0), turn(30, 5)}, want: "unclear"},
		"a noisy count in flight":         {intervals: []interval{turn(40, 0), turn(45, 40), turn(55, 45), turn(70, 55)}, want: "plateau"},
		"a full cache":                    {intervals: []interval{turn(100, 0), turn(40, 40), turn(40, 40)}},
		"a burst":                         {intervals: []interval{turn(10, 0), turn(500, 0), turn(0, 500)}},
		"four workers starting":           {intervals: add(0, 1, 3)},
		"too few":                         {intervals: add(1, 1, 1)},
		"against an incomplete snapshot":  {intervals: []interval{{added: 10, lost: true}, turn(500, 0)}},
	} {
		t.Run(name, func(t *testing.T) {
			p := heaptest.New()
			p.Unfollowed = c.unfollowed
			queue := staticList(p, "jobs", "App.Job")
			for _, i := range c.intervals {
				for range i.added {
					queue.Add(p.New("App.Job", 24))
				}
				queue.Refs = queue.Refs[i.removed:]
				s := p.Snapshot()
				if s.Complete = !i.lost; i.idle {
					s.Allocated = 25_000
				}
			}
			found := growths(t, p)
			if got, _, _ := strings.Cut(strings.Join(found, ""), " "); got != c.want || len(found) > 1 {
				t.Errorf("got %q, want %q", found, c.want)
			}
		})
	}
}

func TestTwoMoreDialogsInEachSnapshot(t *testing.T) {
	p := heaptest.New()
	event, subscribe := p.Event("System.Action")
	p.Static("Click", event)
	for range 3 {
		subscribe(p.New("App.Dialog", 24))
		subscribe(p.New("App.Dialog", 24))
		p.Snapshot().Allocated = 20_000
	}
	if diff := cmp.Diff([]string{"leak event [2 4 6]: static Click > Action > Dialog"}, growths(t, p)); diff != "" {
		t.Error(diff)
	}
}

// An async method's locals hang from a timer while it waits, and from a stack while it runs.
func TestGrowthIsFollowedAsItsPathChanges(t *testing.T) {
	p := heaptest.New()
	timer, stack := p.TimerQueue()(p.New("App.Clock", 24)), p.New("App.Frame", 24)
	p.Root(table.RootStack, stack)
	leaking, leaked := p.List("App.Order")
	steady, cached := p.List("App.Quote")
	method := p.New("AsyncStateMachineBox`1[System.Int32,App.Program+<Main>d__0]", 80, leaking, steady)
	for range 100 {
		cached.Add(p.New("App.Quote", 24))
	}
	for _, holder := range []*heaptest.Object{timer, timer, stack} {
		for range 20 {
			leaked.Add(p.New("App.Order", 24))
		}
		holder.Add(method)
		p.Snapshot()
		holder.Refs = holder.Refs[:len(holder.Refs)-1]
	}
	want := []string{"leak collection [20 40 60]: local variable > Frame > async Program.Main > List<Order> > Order"}
	if diff := cmp.Diff(want, growths(t, p)); diff != "" {
		t.Error(diff)
	}
}

// A build tool gathers results in dozens of places until it exits.
func TestWhereEverythingGrowsOnlySubscriptionsAreALeak(t *testing.T) {
	for lists, want := range map[int]struct {
		verdict string
		shown   int
	}{3: {"leak collection", 3}, 12: {"unclear collection", 2}} {
		p := heaptest.New()
		event, subscribe := p.Event("System.Action")
		p.Static("Click", event)
		var all []*heaptest.Object
		for n := range lists {
			all = append(all, staticList(p, fmt.Sprint("results", n), fmt.Sprint("App.Result", n)))
		}
		for range 4 {
			for range 20 {
				subscribe(p.New("App.Dialog", 24))
				for n, items := range all {
					items.Add(p.New(fmt.Sprint("App.Result", n), 24))
				}
			}
			p.Snapshot()
		}
		if got := strings.Join(growths(t, p), "\n"); strings.Count(got, want.verdict) != want.shown || !strings.Contains(got, "leak event") {
			t.Errorf("with %d lists:\n%s", lists, got)
		}
	}
}

func TestWhatThreadingKeepsForEachThreadFollowsTheThreads(t *testing.T) {
	for perThread, want := range map[int]int{1: 0, 3: 1} {
		p := heaptest.New()
		const queue = "System.Threading.ThreadPoolWorkQueue+WorkStealingQueue"
		queues := staticList(p, "s_queues", queue)
		for range 4 {
			for range 20 {
				p.Root(table.RootStrong, p.New("System.Threading.Thread", 72))
				for range perThread {
					queues.Add(p.New(queue, 40))
				}
			}
			p.Snapshot()
		}
		if found := growths(t, p); len(found) != want {
			t.Errorf("with %d for each thread, got %q", perThread, found)
		}
	}
}

// Each new thread brings many arrays for its thread statics. They do not explain the objects that pile up beneath one of them.
func TestNewThreadsDoNotExplainWhatAThreadStaticGathers(t *testing.T) {
	p := heaptest.New()
	for range 3 {
		for range 16 {
			p.Root(table.RootStack, p.New("System.Object[]", 64))
		}
		list, items := p.List("App.Problem")
		p.Root(table.RootStack, p.New("System.Object[]", 64, list))
		for range 20 {
			items.Add(p.New("App.Problem", 24))
		}
		p.Snapshot()
	}
	if found := growths(t, p); len(found) != 1 || !strings.HasSuffix(found[0], "> Problem") {
		t.Errorf("got %q", found)
	}
}

// The runtime reports a busy type's allocations in batches, each at the time of its last.
func TestABatchOfAllocationsIsNoRushOfWork(t *testing.T) {
	p := heaptest.New()
	items := staticList(p, "Kept", "App.Entry")
	batches := []trace.Row{
		&table.Method{Owner: heaptest.Owner, Op: table.OpStart, MethodID: 1, Start: 0x1000, Size: 0x100, TypeName: "App.Jobs", Name: "Run"},
		&table.RawStack{Owner: heaptest.Owner, Stack: 1, Addresses: []int64{0x1008}},
	}
	for _, batch := range []int64{0, 0, 0, 0, 600_000} {
		for range 60 {
			items.Add(p.New("App.Entry", 24))
		}
		s := p.Snapshot()
		s.Allocated, batches = 150_000, append(batches, &table.Allocation{At: s.At, Owner: heaptest.Owner, Stack: 1, Bytes: batch})
	}
	if found := growths(t, p, batches...); len(found) != 1 || !strings.HasPrefix(found[0], "leak") {
		t.Errorf("got %q", found)
	}
}
