package judge_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"leaktrace/agent"
	"leaktrace/correlate"
	"leaktrace/event"
	"leaktrace/internal/analyze"
	"leaktrace/internal/analyze/describe"
	"leaktrace/internal/analyze/judge"
	"leaktrace/internal/finding"
	"leaktrace/internal/testkit/corpus"
	"leaktrace/internal/testkit/testenv"
	"leaktrace/trace"
)

var (
	seed = flag.Uint64("seed", 1, "generate the corpus from this seed")
	each = flag.Int("each", 30, "generate this many cases of each shape")
)

// verdictsOf stores the cases as one trace, each from a source of its own, and analyses that as a report would.
func verdictsOf(t *testing.T, cases []*corpus.Case) []finding.Finding {
	dir, m := t.TempDir(), trace.Manifest{Complete: true, DurationNanos: int64(time.Hour)}
	w, err := trace.Create(dir, m)
	must(t, err)
	var ids correlate.IDs
	for i, c := range cases {
		correlator := correlate.New(w.Append, correlate.Options{Kernel: true, KeepSurvivors: true, IDs: &ids})
		c.Play(event.PID(firstPID+i), correlator.Consume)
		correlator.Finish()
	}
	must(t, w.Close(m))
	r, err := trace.Open(dir)
	must(t, err)
	result, err := analyze.Run(t.Context(), r, analyze.Options{Detail: describe.Brief})
	must(t, err)
	worst := make([]finding.Finding, len(cases))
	for _, f := range slices.Backward(result.Report.Findings) {
		if f.Type == corpus.SiteType {
			worst[f.PID-firstPID] = f
		}
	}
	return worst
}

const firstPID, pooledSeeds = 100, 10

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// matrix counts verdicts by a label.
type matrix map[string]map[judge.Verdict]int

func (m matrix) add(label string, v judge.Verdict) {
	if m[label] == nil {
		m[label] = map[judge.Verdict]int{}
	}
	m[label][v]++
}

var columns = []judge.Verdict{judge.Leak, judge.Unclear, judge.Plateau, judge.Balanced}

func (m matrix) row(label string) string {
	row := "| " + label + " |"
	for _, v := range columns {
		row += fmt.Sprintf(" %d |", m[label][v])
	}
	return row + "\n"
}

// percent is the share of the cases with some truths that got one of some verdicts.
func (m matrix) percent(truths []corpus.Truth, verdicts ...judge.Verdict) float64 {
	var matched, all float64
	for _, truth := range truths {
		for v, n := range m[string(truth)] {
			if all += float64(n); slices.Contains(verdicts, v) {
				matched += float64(n)
			}
		}
	}
	return 100 * matched / all
}

// gate holds a matrix to the targets, and returns the rates in their order.
func (m matrix) gate(t *testing.T) (rates []string) {
	for _, target := range []struct {
		name        string
		got         float64
		least, most float64
	}{
		{"leaking sites not listed", m.percent([]corpus.Truth{corpus.Leak, corpus.Suspect}, judge.Plateau, judge.Balanced, ""), 0, 2},
		{"healthy or unsettled sites called leak", m.percent([]corpus.Truth{corpus.Healthy, corpus.Unsettled}, judge.Leak), 0, 2},
		{"plain leaks called leak", m.percent([]corpus.Truth{corpus.Leak}, judge.Leak), 90, 100},
		{"healthy sites called unclear", m.percent([]corpus.Truth{corpus.Healthy}, judge.Unclear), 0, 10},
	} {
		rates = append(rates, fmt.Sprintf("%.1f%%", target.got))
		if t.Logf("%s: %.1f%%", target.name, target.got); !(target.got >= target.least && target.got <= target.most) {
			t.Errorf("%s: %.1f%%, and the target is %v%% to %v%%", target.name, target.got, target.least, target.most)
		}
	}
	return rates
}

var truths = []corpus.Truth{corpus.Leak, corpus.Suspect, corpus.Healthy, corpus.Unsettled}

func fair(truth corpus.Truth, v judge.Verdict) bool {
	return map[corpus.Truth]bool{
		corpus.Leak: v == judge.Leak, corpus.Suspect: v.NeedsAttention(), corpus.Healthy: !v.NeedsAttention(), corpus.Unsettled: v != judge.Leak,
	}[truth]
}

// With -v this prints the matrix by shape, and each case that missed.
func TestErrorRates(t *testing.T) {
	var cases []*corpus.Case
	for n := range uint64(pooledSeeds) {
		cases = append(cases, corpus.Generate(*seed+n, *each)...)
	}
	m := matrix{}
	for i, f := range verdictsOf(t, cases) {
		c := cases[i]
		m.add(string(c.Truth), f.Verdict)
		if m.add(c.Name, f.Verdict); !fair(c.Truth, f.Verdict) && testing.Verbose() {
			t.Logf("missed #%d %s (%s load, lossy %v): %s, %s", i, c.Name, c.Load, c.Lossy, f.Verdict, f.Evidence)
		}
	}
	var byShape, byTruth string
	for _, shape := range corpus.Shapes {
		byShape += m.row(shape.Name)
	}
	for _, truth := range truths {
		byTruth += m.row(string(truth))
	}
	rates := m.gate(t)
	if testing.Verbose() {
		t.Logf("%v\n%s\n%s", columns, byShape, byTruth)
	}
	// Other processors round differently, which can move a case that lies on a line.
	if flagged := *seed != 1 || *each != 30; flagged || runtime.GOARCH != "amd64" {
		return
	}
	page, err := os.ReadFile(filepath.Join(testenv.Root(), "docs", "verdicts.md"))
	must(t, err)
	for _, want := range append(rates, byTruth) {
		if !strings.Contains(string(page), want) {
			t.Errorf("docs/verdicts.md does not print what is measured:\n%s", want)
		}
	}
}

// These shapes were scripted by code that shares nothing with the corpus.
func TestErrorRatesOnOutsideShapes(t *testing.T) {
	text, err := os.ReadFile(testenv.Shared(t, "traces/handles/shapes.json"))
	must(t, err)
	var sites map[int32]struct{ Shape, Truth string }
	must(t, json.Unmarshal(text, &sites))
	analysis, err := agent.Analyze(t.Context(), testenv.Shared(t, "traces/handles/shapes.etl.zip"), agent.AnalyzeOptions{})
	must(t, err)
	m := matrix{}
	for pid, site := range sites {
		f := analysis.Findings[slices.IndexFunc(analysis.Findings, func(f agent.Finding) bool { return f.PID == pid && f.Type == corpus.SiteType })]
		if m.add(site.Truth, judge.Verdict(f.Verdict)); !fair(corpus.Truth(site.Truth), judge.Verdict(f.Verdict)) {
			t.Logf("missed %d %s: %s, %s", pid, site.Shape, f.Verdict, f.Evidence)
		}
	}
	m.gate(t)
}
