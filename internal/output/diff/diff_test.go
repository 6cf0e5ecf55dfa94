package diff

import (
	"strings"
	"testing"

	"leaktrace/internal/finding"
)

// via is a path through the functions of "site<caller<...".
func via(functions string, opened, outstanding int64) finding.Path {
	path := finding.Path{Opened: opened, Outstanding: outstanding}
	for function := range strings.SplitSeq(functions, "<") {
		path.Frames = append(path.Frames, finding.Frame{Module: "app.exe", Function: function, Own: true})
	}
	return path
}

func site(id string, verdict finding.Verdict, paths ...finding.Path) finding.Finding {
	f := finding.Finding{ID: id, Verdict: verdict, Type: "Event", Process: "app.exe", Paths: paths, Stack: paths[0].Frames}
	f.Site = f.Stack[0].String()
	for _, path := range paths {
		f.Opened += path.Opened
		f.Outstanding += path.Outstanding
	}
	return f
}

func inProcess(pid int32, f finding.Finding) finding.Finding {
	f.PID = pid
	return f
}

func report(findings ...finding.Finding) *finding.Report {
	return &finding.Report{Trace: finding.Trace{Judgeable: true, Complete: true, DurationNanos: 60e9}, Findings: findings}
}

func with(r *finding.Report, edit func(*finding.Trace)) *finding.Report {
	edit(&r.Trace)
	return r
}

func nothing(finding.Finding) bool { return false }

func TestWhatBecomesOfAFinding(t *testing.T) {
	leak := site("a", finding.Leak, via("open<bad", 900, 45))
	good := site("a", finding.Balanced, via("open<bad", 900, 1))
	twoCallers := site("a", finding.Leak, via("open<bad", 80, 80), via("open<worse", 20, 20))
	as := func(verdict finding.Verdict) *finding.Report {
		return report(site("a", verdict, via("open<bad", 900, 45)))
	}
	for name, c := range map[string]struct {
		before, after *finding.Report
		status        Status
		reason        string
	}{
		"ran again and closes":         {report(leak), report(good), Fixed, "left 1 of 900 behind, where the old code would have left about 45"},
		"the fix joined two ids":       {report(leak), report(site("b", finding.Balanced, via("open<fine", 50, 0), via("open<bad", 200, 0))), Fixed, "left 0 of 200"},
		"never ran":                    {report(leak), report(), Unverified, "nothing from this site"},
		"only a good caller ran":       {report(leak), report(site("a", finding.Balanced, via("open<fine", 900, 0))), Unverified, "not through the callers"},
		"one of two callers ran":       {report(twoCallers), report(good), Unverified, "only 80%"},
		"ran too little":               {report(leak), report(site("a", finding.Balanced, via("open<bad", 60, 0))), Unverified, "opened only 60"},
		"too few to be a leak yet":     {report(leak), report(site("a", finding.Balanced, via("open<bad", 120, 6))), Unverified, "still left 6 of 120"},
		"lost events":                  {report(leak), with(report(good), func(t *finding.Trace) { t.LostEvents = 1200 }), Unverified, "lost 1,200"},
		"cut short":                    {report(leak), with(report(good), func(t *finding.Trace) { t.Complete = false }), Unverified, "incomplete"},
		"no handle events":             {report(leak), with(report(), func(t *finding.Trace) { t.Judgeable = false }), Unverified, "lacks the events"},
		"now unclear":                  {report(leak), as(finding.Unclear), Unverified, "cannot judge"},
		"now a plateau":                {report(leak), as(finding.Plateau), Unverified, "ran only once"},
		"one stays open for good":      {report(leak), report(site("a", finding.Plateau, via("open<bad", 900, 1))), Fixed, "left 1 of 900"},
		"was only unclear":             {as(finding.Unclear), report(good), Unverified, "no fix to prove"},
		"still leaks":                  {report(leak), report(leak), Unchanged, "same verdict"},
		"still leaks in one of two":    {report(leak), report(inProcess(1, good), inProcess(2, leak)), Unchanged, "same verdict"},
		"still leaks under new id":     {report(twoCallers), report(site("b", finding.Leak, via("open<worse", 20, 20)), site("c", finding.Balanced, via("open<bad", 80, 0))), Unchanged, "same verdict"},
		"now finalized":                {report(leak), as(finding.Undisposed), Unchanged, "finalizer"},
		"appeared":                     {report(), report(leak), New, "does not have"},
		"was balanced":                 {report(good), report(leak), New, "from balanced to leak"},
		"leaks ten times as often":     {report(site("a", finding.Leak, via("open", 400, 20))), report(site("a", finding.Leak, via("open", 400, 200))), Worse, "200 of 400 behind, where the old code would have left about 20"},
		"ran ten times as long":        {report(leak), with(report(site("a", finding.Leak, via("open<bad", 9000, 450))), func(t *finding.Trace) { t.DurationNanos *= 10 }), Unchanged, "same verdict"},
		"ran ten times as fast":        {report(leak), with(report(leak), func(t *finding.Trace) { t.DurationNanos /= 10 }), Unchanged, "same verdict"},
		"is called ten times as often": {report(leak), report(site("a", finding.Leak, via("open<bad", 9000, 450))), Worse, "450 behind in 60 s. Before, it left 45"},
		"differs by chance":            {report(site("a", finding.Leak, via("open", 400, 20))), report(site("a", finding.Leak, via("open", 400, 30))), Unchanged, "same verdict"},
		"got worse":                    {as(finding.Undisposed), report(leak), New, "from undisposed to leak"},
	} {
		result := Compare(c.before, c.after, nothing)
		if got := result.Changes; len(got) != 1 || got[0].Status != c.status || !strings.Contains(got[0].Reason, c.reason) {
			t.Errorf("%s: got %+v, want %s: %s", name, got, c.status, c.reason)
		}
		if got := result.Regressions(); (len(got) == 1) != (c.status == New || c.status == Worse) {
			t.Errorf("%s: new findings %v", name, got)
		}
	}
}

func TestAFixOfTheSameBuildSaysSo(t *testing.T) {
	built := func(build string, f finding.Finding) *finding.Report {
		return with(report(f), func(t *finding.Trace) { t.Builds = map[string]string{"app.exe": "1", "lib.dll": build} })
	}
	leak, good := site("a", finding.Leak, via("open", 100, 50)), site("a", finding.Balanced, via("open", 100, 0))
	for build, want := range map[string]int{"1": 1, "2": 0} {
		if got := Compare(built("1", leak), built(build, good), nothing).Changes[0]; got.Status != Fixed || len(got.Caveats) != want {
			t.Errorf("build %s: got %+v", build, got)
		}
	}
}

func TestALeakThatLostItsStackIsNotFixed(t *testing.T) {
	stackless := finding.Finding{ID: "b", Verdict: finding.Leak, Type: "Event", Opened: 50, Outstanding: 50}
	before, after := report(site("a", finding.Leak, via("open", 100, 50))), report(stackless, site("a", finding.Balanced, via("open", 50, 0)))
	if got := Compare(before, after, nothing).Changes; len(got) != 2 || got[0].Status != New || got[1].Status != Unverified {
		t.Errorf("got %+v", got)
	}
}

func TestAHiddenLeakIsNotFixed(t *testing.T) {
	leak := site("a", finding.Leak, via("open", 50, 50))
	after := report(inProcess(2, leak), inProcess(3, site("a", finding.Balanced, via("open", 50, 0))))
	result := Compare(report(leak), after, func(f finding.Finding) bool { return f.PID == 2 })
	if len(result.Changes) != 0 || result.Suppressed != 1 {
		t.Errorf("got %+v", result)
	}
}

func TestText(t *testing.T) {
	bare := func(id string, offset uint64) finding.Finding {
		return site(id, finding.Leak, finding.Path{Frames: []finding.Frame{{Module: "app.exe", Offset: offset, Own: true}}, Opened: 9, Outstanding: 9})
	}
	hostile := site("c", finding.Leak, via("\x1b[2Jopen<main", 1000, 600))
	hostile.Caller = "main"
	var text strings.Builder
	result := Compare(report(bare("a", 0x10), hostile), report(bare("b", 0x20), inProcess(1, hostile), inProcess(2, hostile)), nothing)
	if err := result.WriteText(&text); err != nil {
		t.Fatal(err)
	}
	for want, count := range map[string]int{
		"1 new, 1 unchanged, 1 unverified, 0 fixed\n":                        1,
		"NEW         Event at app.exe+0x20  [b]":                             1,
		`UNCHANGED   Event at app.exe!\x1b[2Jopen, called by main`:           1,
		"after   leak: 1,200 of 2,000 outstanding, in app.exe (2 processes)": 1,
		"changes with each build":                                            2,
		"\x1b":                                                               0,
	} {
		if strings.Count(text.String(), want) != count {
			t.Errorf("want %q %d times in:\n%s", want, count, text.String())
		}
	}
}
