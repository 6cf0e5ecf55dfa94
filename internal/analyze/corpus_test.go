package analyze_test

import (
	"slices"
	"testing"
	"time"

	"leaktrace/correlate"
	"leaktrace/event"
	"leaktrace/internal/analyze"
	"leaktrace/internal/analyze/describe"
	"leaktrace/internal/finding"
	"leaktrace/internal/monitor/trend"
	"leaktrace/internal/table"
	"leaktrace/internal/testkit/corpus"
	"leaktrace/trace"
)

const firstPID = 100

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// view is one way in which a recording can see a case. It returns the worst finding about each case's site.
type view struct {
	name string
	// each is how many cases of each shape it takes from each seed.
	each int
	find func(t *testing.T, cases []*corpus.Case) []finding.Finding
}

var views = []view{
	{"Handles", 15, played((*corpus.Case).PlayHandles, corpus.SiteType)},
	{"An attach", 4, played((*corpus.Case).PlayAttach, corpus.SiteType)},
	{"Finalizers", 4, played((*corpus.Case).PlayFinalizers, corpus.SiteType)},
	{"Timers", 2, played((*corpus.Case).PlayTimers, "Timer")},
	{"Snapshots", 1, inSnapshots},
	{"The system's total", 4, inTotals},
	{"`top` and `watch`", 4, polled},
}

func diagnoseRows(t *testing.T, write func(*trace.Writer)) []finding.Finding {
	dir, m := t.TempDir(), trace.Manifest{Complete: true, DurationNanos: int64(100 * time.Hour)}
	w, err := trace.Create(dir, m)
	must(t, err)
	write(w)
	must(t, w.Close(m))
	r, err := trace.Open(dir)
	must(t, err)
	result, err := analyze.Run(t.Context(), r, analyze.Options{Detail: describe.Brief})
	must(t, err)
	return result.Report.Findings
}

func worstOf(findings []finding.Finding, cases int, typeName string) []finding.Finding {
	worst := slices.Repeat([]finding.Finding{{Verdict: finding.Balanced}}, cases)
	for _, f := range slices.Backward(findings) {
		if f.Type == typeName {
			worst[f.PID-firstPID] = f
		}
	}
	return worst
}

// played stores the cases as one trace, each from a source of its own, and analyses that as a report would.
func played(play func(*corpus.Case, event.PID, event.Sink), typeName string) func(*testing.T, []*corpus.Case) []finding.Finding {
	return func(t *testing.T, cases []*corpus.Case) []finding.Finding {
		return worstOf(diagnoseRows(t, func(w *trace.Writer) {
			var ids correlate.IDs
			for i, c := range cases {
				correlator := correlate.New(w.Append, correlate.Options{Kernel: true, KeepSurvivors: true, IDs: &ids})
				play(c, event.PID(firstPID+i), correlator.Consume)
				correlator.Finish()
			}
		}), len(cases), typeName)
	}
}

func inSnapshots(t *testing.T, cases []*corpus.Case) (worst []finding.Finding) {
	for _, c := range cases {
		p, _ := c.Heap()
		worst = append(worst, objectsIn(t, p.Store(t)))
	}
	return worst
}

func objectsIn(t *testing.T, r *trace.Reader) finding.Finding {
	result, err := analyze.Run(t.Context(), r, analyze.Options{})
	must(t, err)
	for _, f := range result.Report.Findings {
		if f.Type == corpus.ObjectType {
			return f
		}
	}
	return finding.Finding{Verdict: finding.Balanced}
}

const readings = 60

func inTotals(t *testing.T, cases []*corpus.Case) []finding.Finding {
	return worstOf(diagnoseRows(t, func(w *trace.Writer) {
		for i, c := range cases {
			owner := table.Owner{Process: table.ProcessKey(i + 1), PID: int32(firstPID + i)}
			for _, s := range c.Readings(readings) {
				w.Append(&table.HandleCount{At: table.At{Nanos: s.End}, Owner: owner, Handles: s.Open})
			}
		}
	}), len(cases), "OS")
}

// polled takes a count that is called growing for a leak.
func polled(_ *testing.T, cases []*corpus.Case) (worst []finding.Finding) {
	verdicts := map[trend.Trend]finding.Verdict{trend.Growing: finding.Leak, trend.Unclear: finding.Unclear, trend.Steady: finding.Balanced}
	for _, c := range cases {
		var history trend.Series
		for _, s := range c.Readings(readings) {
			history.Add(time.Duration(s.End), s.Open)
		}
		worst = append(worst, finding.Finding{Verdict: verdicts[history.Judge().Trend]})
	}
	return worst
}
