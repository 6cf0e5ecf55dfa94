package analyze_test

import (
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"leaktrace/internal/analyze"
	"leaktrace/internal/finding"
	"leaktrace/internal/testkit/etlscript"
)

func TestShapes(t *testing.T) {
	check(t, []scenario{
		{name: "a short repro and an idle minute", want: "leak Event 20/20 0x10", script: func(a app) {
			a.openMany(20, "Event", 0x10)
			a.Sleep(time.Minute)
		}},
		{name: "a slow leak under bursts", want: "leak File 12/12012 0x10", script: func(a app) {
			for range 12 {
				a.open("File", 0x10)
				a.closeAll(a.openMany(1000, "File", 0x10))
				a.Sleep(5 * time.Minute)
			}
		}},
		{name: "a slow leak, stopped in a burst", want: "leak File 730/15730 0x10", script: func(a app) {
			for range 30 {
				a.open("File", 0x10)
				a.closeAll(a.openMany(500, "File", 0x10))
			}
			a.openMany(700, "File", 0x10)
		}},
		{name: "bursts alone, stopped in one", script: func(a app) {
			for range 6 {
				a.closeAll(a.openMany(500, "File", 0x10))
			}
			a.openMany(400, "File", 0x10)
		}},
		{name: "a pile-up only at the end", want: "unclear File 600/1600 0x10", script: func(a app) {
			for range 1000 {
				a.use("File", 0x10)
			}
			a.openMany(600, "File", 0x10)
		}},
		{name: "a pool at start-up", want: "plateau Event 64/64 0x10", script: func(a app) {
			a.openMany(64, "Event", 0x10)
			a.work(200)
		}},
		{name: "a cache that evicts its oldest", want: "plateau File 100/2000 0x10", script: func(a app) {
			cache := a.openMany(100, "File", 0x10)
			for range 1900 {
				a.Main.Close(cache[0])
				cache = append(cache[1:], a.open("File", 0x10))
			}
		}},
		{name: "a queue that falls behind", want: "leak File 500/1000 0x10", script: func(a app) {
			var queue []*etlscript.Handle
			for range 500 {
				queue = append(queue, a.openMany(2, "File", 0x10)...)
				a.Main.Close(queue[0])
				queue = queue[1:]
			}
		}},
		{name: "a small leak on top of a large start-up", want: "leak Event 1040/1040 0x10", script: func(a app) {
			a.openMany(1000, "Event", 0x10)
			for range 40 {
				a.work(100)
				a.open("Event", 0x10)
			}
		}},
		{name: "a leak, then a long clean-up", want: "leak Event 30/30 0x10", script: func(a app) {
			var older []*etlscript.Handle
			for range 500 {
				older = append(older, a.Holds("Key"))
			}
			a.openMany(30, "Event", 0x10)
			a.closeAll(older)
		}},
		{name: "too few to be sure", want: "unclear Event 6/6 0x10", script: func(a app) {
			for range 6 {
				a.work(20)
				a.open("Event", 0x10)
			}
		}},
		{name: "the exit closes nothing", want: "leak Event 30/30 0x10", script: func(a app) {
			a.openMany(30, "Event", 0x10)
			a.Exit()
		}},
		{name: "no stacks, as WPR's light profile", want: "leak Event 200/200", script: func(a app) {
			for range 200 {
				a.Main.Open("Event", nil)
			}
		}},
		{name: "sockets", want: "leak Socket 20/20 0x10", script: func(a app) {
			for range 20 {
				a.open("File", 0x10).Named(`\Device\Afd\Endpoint`)
			}
		}},
	})
}

func TestLoss(t *testing.T) {
	losesCloses := func(a app) {
		for _, h := range a.openMany(40, "File", 0x10) {
			a.Lose(func() { a.Main.Close(h) })
		}
	}
	bigLeak := func(a app) {
		for i := range 900 {
			if a.open("Event", 0x10); i%100 == 0 {
				a.Lose(func() { a.work(1) })
			}
		}
	}
	// The types have no names either, without the end rundown.
	unlisted := etlscript.Options{NoEndRundown: true}
	check(t, []scenario{
		{name: "lost closes", options: unlisted, script: losesCloses, want: "unclear Type3 40/40 0x10"},
		{name: "lost closes that the rundown disproves", script: func(a app) { a.Holds("Key"); losesCloses(a); a.Sleep(5 * time.Second); a.work(2000) }},
		{name: "a large leak under slight loss", options: unlisted, script: bigLeak, want: "leak Type3 900/900 0x10"},
		{name: "a leak that the exit confirms under heavy loss", want: "leak Event 20/20 0x10", script: func(a app) {
			a.Lose(func() { a.work(30) })
			a.openMany(20, "Event", 0x10)
			a.Exit()
		}},
	})
}

func TestSites(t *testing.T) {
	check(t, []scenario{
		{name: "a helper with one bad caller", want: "leak Event 50/50 0x10<0x20", script: func(a app) {
			for range 50 {
				a.open("Event", 0x10, 0x20)
				a.use("Event", 0x10, 0x30)
			}
		}},
		{name: "a helper with two bad callers and a pool", want: "leak Event 200/200 0x10<0x20; leak Event 100/100 0x10<0x40; plateau Event 16/16 0x10", script: func(a app) {
			a.openMany(16, "Event", 0x10, 0x50)
			for range 100 {
				a.openMany(2, "Event", 0x10, 0x20)
				a.use("Event", 0x10, 0x30)
				a.open("Event", 0x10, 0x40)
			}
		}},
		{name: "a good caller with a stray", want: "leak Event 200/200 0x10<0x20", script: func(a app) {
			for i := range 200 {
				a.open("Event", 0x10, 0x20)
				if h := a.open("Event", 0x10, 0x30); i%90 != 89 {
					a.Main.Close(h)
				}
			}
		}},
		{name: "the bad caller is further out", want: "leak Event 50/50 0x10<0x30", script: func(a app) {
			for range 50 {
				a.open("Event", 0x10, 0x20, 0x30)
				a.use("Event", 0x10, 0x20, 0x40)
			}
		}},
		{name: "one bug by 64 paths", want: "leak Event 640/640 0x10", script: func(a app) {
			for i := range uint64(640) {
				a.open("Event", 0x10, 0x100+i%8, 0x200+i/8%8)
			}
		}},
		{name: "one bug by paths that take turns", want: "leak Event 640/640 0x10", script: func(a app) {
			for i := range uint64(640) {
				a.open("Event", 0x10, 0x100+i/10)
			}
		}},
		{name: "a rare bug by many paths", want: "leak File 45/900 0x10", script: func(a app) {
			for i := range uint64(900) {
				if h := a.open("File", 0x10, 0x100+i%301); i%20 != 0 {
					a.Main.Close(h)
				}
			}
		}},
		{name: "one call that opens two types", want: "leak Process 20/20 0x10 with 20 Thread", script: func(a app) {
			for range 20 {
				a.open("Process", 0x10)
				a.open("Thread", 0x10)
			}
		}},
		{name: "threads and their handles", want: "leak Thread 30/30 0x10 with 30 Thread", script: func(a app) {
			for range 30 {
				a.Main.StartThread(a.Stack(0x10))
				a.open("Thread", 0x10)
				a.Sleep(time.Second)
			}
		}},
		{name: "threads that end", script: func(a app) {
			for range 30 {
				a.Main.StartThread(a.Stack(0x10)).Exit()
			}
			a.Exit()
		}},
		{name: "workers started together", want: "unclear Thread 16/16 0x10", script: func(a app) {
			for range 16 {
				a.Main.StartThread(a.Stack(0x10))
			}
			a.Sleep(time.Minute)
		}},
	})
}

func TestFirstUseOfALibraryIsNotALeak(t *testing.T) {
	library := etlscript.Module{Path: `C:\Windows\System32\combase.dll`, Base: 0x7000_0000, Size: 0x1000}
	// Each call sets up the library by so many routes, and then takes one more.
	calls := func(n int, routes uint64, keeps bool) func(app) {
		return func(a app) {
			a.Load(library)
			for route := range routes {
				a.Main.Open("Key", a.StackAt(library.At(0x100+route), a.Exe.At(0x10)))
			}
			a.repeat(n, func(int) {
				if h := a.Main.Open("Key", a.StackAt(library.At(8), a.Exe.At(0x10))); !keeps {
					a.Main.Close(h)
				}
			})
		}
	}
	if got := summary(diagnoseFile(t, scripted(t, etlscript.Options{}, calls(1, 30, true)), false, analyze.Options{From: "0s"})); got != "unclear Key 31/31 0x10" {
		t.Errorf("a window lists all that was left open in it, but got %s", got)
	}
	check(t, []scenario{
		{name: "one call, then nothing", script: calls(1, 30, true), want: "plateau Key 31/31 0x10", because: "start-up"},
		{name: "calls that close theirs", script: calls(2, 30, false), want: "plateau Key 30/32 0x10"},
		{name: "calls that each leak one", script: calls(12, 30, true), want: "leak Key 42/42 0x10"},
		{name: "a system process that starts and then waits", want: "plateau Event 80/80 combase.dll+0x10", script: func(a app) {
			a.Load(library)
			for route := range uint64(80) {
				a.Main.Open("Event", a.StackAt(library.At(0x10), library.At(0x100+route)))
			}
		}},
	})
}

func TestWhatLiesInsideTheSite(t *testing.T) {
	runtime := etlscript.Module{Path: `C:\Windows\Microsoft.NET\Framework64\v4.0.30319\clr.dll`, Base: 0x7000_0000, Size: 0x1000}
	driver := etlscript.Module{Path: `\??\C:\Program Files\Scanner\scan.sys`, Base: 0xFFFF_F900_0000_0000, Size: 0x1000}
	const jitted = 0x5000_0000
	leaks := func(frames func(app) etlscript.Stack) func(app) {
		return func(a app) {
			a.Load(runtime)
			a.Load(driver)
			for range 20 {
				a.Main.Open("Event", frames(a))
			}
		}
	}
	check(t, []scenario{
		{name: "managed code, and no collection yet", want: "unclear Event 20/20 0x10",
			script: leaks(func(a app) etlscript.Stack { return a.StackAt(jitted, runtime.At(8), a.Exe.At(0x10)) })},
		{name: "native code that managed code called", want: "leak Event 20/20 0x10",
			script: leaks(func(a app) etlscript.Stack { return a.StackAt(a.Exe.At(0x10), jitted, runtime.At(8)) })},
		{name: "a driver on the way", want: "leak Event 20/20 0x10",
			script: leaks(func(a app) etlscript.Stack { return append(etlscript.Stack{driver.At(8)}, a.Stack(0x10)...) })},
	})
}

// busyProgram opens and closes at random, with pools, caches and bursts, and leaks at 0x10 once in every so many rounds.
func busyProgram(seed uint64, leakEvery int) func(app) {
	return func(a app) {
		random := rand.New(rand.NewPCG(seed, 1))
		rounds := 600 + random.IntN(1500)
		var inFlight [][]*etlscript.Handle
		var cache []*etlscript.Handle
		cacheSize, burst := 1+random.IntN(100), 1+random.IntN(200)
		a.openMany(random.IntN(60), "Event", 0x50)
		for round := range rounds {
			if random.IntN(40) == 0 {
				inFlight = append(inFlight, a.openMany(1+random.IntN(burst), "File", 0x10, 0x100+random.Uint64N(4)))
			}
			if len(inFlight) > 0 && random.IntN(10) == 0 {
				a.closeAll(inFlight[0])
				inFlight = inFlight[1:]
			}
			if cache = append(cache, a.open("Section", 0x20, 0x100+random.Uint64N(4))); len(cache) > cacheSize {
				evicted := random.IntN(len(cache))
				a.Main.Close(cache[evicted])
				cache = append(cache[:evicted], cache[evicted+1:]...)
			}
			if leakEvery > 0 && round%leakEvery == 0 {
				a.open("File", 0x10, 0x100+random.Uint64N(4))
			}
			a.Sleep(time.Duration(random.IntN(50)) * time.Millisecond)
		}
	}
}

func TestRandomProgramsLeakOnlyWhenTheyDo(t *testing.T) {
	const programs = 20
	certain := 0
	for seed := range uint64(programs) {
		healthy := diagnoseFile(t, scripted(t, etlscript.Options{}, busyProgram(seed, 0)), true, analyze.Options{})
		if healthy.Findings[0].Verdict == finding.Leak {
			t.Errorf("seed %d, healthy: %s", seed, summary(healthy))
		}
		leaking := diagnoseFile(t, scripted(t, etlscript.Options{}, busyProgram(seed, 20)), true, analyze.Options{})
		if f := leaking.Findings; f[0].Type != "File" || !f[0].Verdict.NeedsAttention() || f[1].Verdict == finding.Leak {
			t.Errorf("seed %d, leaking: %s", seed, summary(leaking))
		} else if f[0].Verdict == finding.Leak {
			certain++
		}
	}
	if certain < programs*9/10 {
		t.Errorf("only %d of %d leaks were called so", certain, programs)
	}
}

func TestWindowShowsWhatWasOpenedInIt(t *testing.T) {
	file := scripted(t, etlscript.Options{}, func(a app) {
		a.openMany(30, "Event", 0x10)
		a.Sleep(10 * time.Second)
		a.openMany(3, "Event", 0x10)
		for range 20 {
			a.open("File", 0x20)
			a.use("File", 0x20)
		}
		closedLater := a.open("Mutant", 0x30)
		a.Sleep(10 * time.Second)
		a.Main.Close(closedLater)
		a.openMany(5, "File", 0x20)
		a.work(500)
	})
	got := summary(diagnoseFile(t, file, false, analyze.Options{From: "5s", To: "15s"}))
	if want := "leak File 20/40 0x20; unclear Event 3/3 0x10"; got != want {
		t.Errorf("got %s\nwant %s", got, want)
	}
}

func TestOlderHandlesAreShownByName(t *testing.T) {
	report := diagnoseFile(t, scripted(t, etlscript.Options{}, func(a app) {
		for range 500 {
			a.Holds("Mutant").Named("lock")
		}
		a.work(5)
	}), false, analyze.Options{})
	if o := report.Older[0]; summary(report) != "" || o.Type != "Mutant" || o.Count != 500 || o.Names[0] != (finding.Name{Name: "lock", Count: 500}) {
		t.Errorf("older = %+v, findings %s", report.Older, summary(report))
	}
}

func TestHeavyLossGivesNoVerdict(t *testing.T) {
	for lost, judgeable := range map[int]bool{5: true, 500: false} {
		report := diagnoseFile(t, scripted(t, etlscript.Options{}, func(a app) {
			a.Lose(func() { a.work(lost) })
			a.work(1000)
		}), false, analyze.Options{})
		if report.Trace.Judgeable != judgeable || !strings.HasPrefix(report.Notes[0], "The recording lost ") {
			t.Errorf("%d lost: judgeable %v, notes %q", lost, report.Trace.Judgeable, report.Notes)
		}
	}
}

func TestTraceWithoutHandleEventsIsNotJudged(t *testing.T) {
	report := diagnoseFile(t, scripted(t, etlscript.Options{NoHandleTracing: true}, func(a app) { a.Main.Sample() }), false, analyze.Options{})
	if report.Trace.Judgeable || !strings.Contains(report.Notes[0], "wpr -start Handle") {
		t.Errorf("judgeable %v, notes %q", report.Trace.Judgeable, report.Notes)
	}
}
