package analyze_test

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"leaktrace/internal/analyze"
	"leaktrace/internal/finding"
	"leaktrace/internal/table"
	"leaktrace/internal/testkit/etlscript"
)

// repeat does something n times, a second apart.
func (a app) repeat(n int, do func(i int)) {
	for i := range n {
		a.Sleep(time.Second)
		do(i)
	}
}

func TestOneGreatSpellOfActivityHidesNoLeak(t *testing.T) {
	check(t, []scenario{
		{name: "a heavy start-up", want: "leak Event 20/20 0x10", script: func(a app) {
			a.work(2000)
			a.repeat(20, func(int) { a.work(2); a.open("Event", 0x10) })
		}},
		{name: "a heavy start-up at the same site", want: "leak Event 20/2040 0x10", script: func(a app) {
			for range 2000 {
				a.use("Event", 0x10)
			}
			a.repeat(20, func(int) { a.use("Event", 0x10); a.open("Event", 0x10) })
		}},
		{name: "a burst near the end", want: "leak Event 40/40 0x10", script: func(a app) {
			a.repeat(40, func(i int) {
				if a.open("Event", 0x10); i == 36 {
					a.work(2000)
				}
			})
		}},
		{name: "a leak, then a rush of work on the way out", want: "leak Event 20/20 0x10", script: func(a app) {
			a.repeat(20, func(int) { a.open("Event", 0x10) })
			a.work(500)
		}},
		{name: "a pool at the end of start-up, then nothing", want: "unclear Event 20/20 0x10", script: func(a app) {
			a.work(2000)
			a.openMany(20, "Event", 0x10)
			a.Sleep(time.Minute)
		}},
	})
}

func TestGrowthWithAnotherCause(t *testing.T) {
	fullCache := func(a app, size int) (replace func()) {
		var cache []*etlscript.Handle
		for range size {
			cache = append(cache, a.Holds("File"))
		}
		return func() {
			a.Main.Close(cache[0])
			cache = append(cache[1:], a.open("File", 0x10))
		}
	}
	check(t, []scenario{
		{name: "a pool first used late", want: "unclear Event 64/64 0x10", because: "one stretch", script: func(a app) {
			a.work(750)
			a.openMany(64, "Event", 0x10)
			a.work(250)
		}},
		{name: "a cache that was full before the trace", want: "unclear File 200/200 0x10", because: "only replace", script: func(a app) {
			replace := fullCache(a, 500)
			a.repeat(200, func(int) { replace() })
		}},
		{name: "a leak beside such a cache", want: "leak File 400/400 0x20; unclear File 200/200 0x10", script: func(a app) {
			replace := fullCache(a, 500)
			a.repeat(200, func(int) { replace(); a.openMany(2, "File", 0x20) })
		}},
		{name: "workers that replace older ones", want: "unclear Thread 40/40 0x10", because: "only replace", script: func(a app) {
			var older []*etlscript.Thread
			a.Lose(func() {
				for range 40 {
					older = append(older, a.Main.StartThread(nil))
				}
			})
			a.repeat(40, func(i int) { older[i].Exit(); a.Main.StartThread(a.Stack(0x10)) })
		}},
		{name: "a pool that fills slowly, at a site with one long use", want: "unclear File 40/441 0x10", script: func(a app) {
			long := a.open("File", 0x10)
			a.repeat(100, func(i int) {
				a.closeAll(a.openMany(4, "File", 0x10))
				if i < 40 {
					a.open("File", 0x10)
				} else if i == 40 {
					a.Main.Close(long)
				}
			})
		}},
		{name: "lost closes on top of a pool", options: etlscript.Options{NoEndRundown: true},
			want: "unclear Type3 540/540 0x10", because: "lost events", script: func(a app) {
				a.openMany(500, "File", 0x10)
				var used []*etlscript.Handle
				a.repeat(40, func(int) { a.work(50); used = append(used, a.open("File", 0x10)) })
				a.Lose(func() { a.closeAll(used) })
			}},
	})
}

// server opens one handle a round for 3,000 rounds. Each lives for a random number of rounds, but one in leakEvery for good.
func server(seed uint64, meanLife float64, leakEvery int) func(app) {
	return func(a app) {
		random := rand.New(rand.NewPCG(seed, 2))
		due := map[int][]*etlscript.Handle{}
		a.repeat(3000, func(round int) {
			a.closeAll(due[round])
			if h := a.open("File", 0x10); leakEvery == 0 || round%leakEvery != 0 {
				end := round + 1 + int(random.ExpFloat64()*meanLife)
				due[end] = append(due[end], h)
			}
		})
	}
}

func TestSessionsThatComeAndGo(t *testing.T) {
	for name, c := range map[string]struct {
		meanLife  float64
		leakEvery int
		want      []finding.Verdict
		evidence  string
	}{
		"short ones":                        {50, 0, []finding.Verdict{finding.Plateau}, "stopped growing"},
		"fewer leaked than are in flight":   {50, 100, []finding.Verdict{finding.Leak}, "have far outlived"},
		"ones that take long to level off":  {600, 0, []finding.Verdict{finding.Plateau, finding.Unclear}, ""},
		"ones that live as long as the run": {3000, 0, []finding.Verdict{finding.Unclear}, ""},
	} {
		for seed := range uint64(8) {
			f := diagnoseFile(t, scripted(t, etlscript.Options{}, server(seed, c.meanLife, c.leakEvery)), true, analyze.Options{}).Findings[0]
			if !slices.Contains(c.want, f.Verdict) || !strings.Contains(f.Evidence, c.evidence) {
				t.Errorf("%s, seed %d: %s, %s", name, seed, f.Verdict, f.Evidence)
			}
		}
	}
}

// A timer that stopped in the last second is not yet known to have, which must not pass for a rise.
func TestTimersThatComeAndGo(t *testing.T) {
	for leakEvery, want := range map[int32][]string{0: nil, 8: {"leak 57 timer  @App.Session.Open"}} {
		a := newManagedApp()
		site := a.site("App.Session", "Open")
		a.rounds(179, func() {
			a.keepFiring(site)
			timer := a.rows[len(a.rows)-1].(*table.Timer)
			if timer.LastFired = min(timer.Nanos+int64(time.Second), 9e9); leakEvery > 0 && a.round%leakEvery == 0 {
				timer.LastFired = 9e9
			}
		})
		a.expect(t, analyze.Options{}, want...)
	}
}

// The last few are armed under a new stack, as after the JIT has recompiled the site, and have not yet fired twice.
func TestNewestTimersFollowARecompiledSite(t *testing.T) {
	a := newManagedApp()
	site, recompiled := a.site("App.Session", "Open"), a.site("App.Session", "Open")
	a.rounds(40, func() {
		if a.round < 36 {
			a.keepFiring(site)
			return
		}
		a.keepFiring(recompiled)
		a.rows[len(a.rows)-1].(*table.Timer).Firings = 1
	})
	a.expect(t, analyze.Options{}, "leak 40 timer  @App.Session.Open")
}

func TestAPlateauThatFollowsARisingLoadIsNotSaidToHaveStopped(t *testing.T) {
	risingLoad := func(a app) {
		const life = 20
		due := map[int][]*etlscript.Handle{}
		a.repeat(600, func(round int) {
			a.closeAll(due[round])
			for range 1 + round/100 {
				due[round+life] = append(due[round+life], a.open("File", 0x10))
			}
		})
	}
	f := diagnoseFile(t, scripted(t, etlscript.Options{}, risingLoad), true, analyze.Options{}).Findings[0]
	if f.Verdict != finding.Plateau || strings.Contains(f.Evidence, "stopped") || !strings.Contains(f.Evidence, "the count still rose by") {
		t.Errorf("%s, %s", f.Verdict, f.Evidence)
	}
}
