package analyze_test

import (
	"cmp"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	goruntime "runtime"
	"slices"
	"strings"
	"testing"

	"github.com/dustin/go-humanize"

	"leaktrace/agent"
	"leaktrace/internal/analyze/judge"
	"leaktrace/internal/testkit/corpus"
	"leaktrace/internal/testkit/testenv"
)

var seed = flag.Uint64("seed", 1, "generate the corpus from this seed and the next nine")

const pooledSeeds = 10

// matrix counts verdicts by a label.
type matrix map[string]map[judge.Verdict]int

func (m matrix) add(label string, v judge.Verdict) {
	if m[label] == nil {
		m[label] = map[judge.Verdict]int{}
	}
	m[label][v]++
}

var columns = []judge.Verdict{judge.Leak, judge.Undisposed, judge.Unclear, judge.Plateau, judge.Balanced}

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

// rates are in percent.
type rates struct{ missed, falseLeaks, found, noise float64 }

func (m matrix) rates() rates {
	return rates{
		missed:     m.percent([]corpus.Truth{corpus.Leak, corpus.Suspect}, judge.Plateau, judge.Balanced),
		falseLeaks: m.percent([]corpus.Truth{corpus.Healthy, corpus.Unsettled}, judge.Leak),
		found:      m.percent([]corpus.Truth{corpus.Leak}, judge.Leak),
		noise:      m.percent([]corpus.Truth{corpus.Healthy}, judge.Unclear),
	}
}

func (r rates) String() string {
	return fmt.Sprintf("%.1f%% | %.1f%% | %.1f%% | %.1f%%", r.missed, r.falseLeaks, r.found, r.noise)
}

func (r rates) meetTargetsForHandles() bool {
	return r.missed <= 2 && r.falseLeaks <= 2 && r.found >= 90 && r.noise <= 10
}

// missedTargets holds the views that do not yet reach 2% false leaks, and keeps them from getting worse. docs/accuracy.md gives the causes.
var missedTargets = map[string]float64{"An attach": 3.5, "Snapshots": 4, "Finalizers": 5, "`top` and `watch`": 11.5}

// With -v this prints each view's verdicts by shape.
func TestErrorRates(t *testing.T) {
	for i, v := range views {
		t.Run(v.name, func(t *testing.T) {
			t.Parallel()
			m := matrix{}
			for n := range uint64(pooledSeeds) {
				cases := corpus.Generate(*seed+n, v.each)
				for i, f := range v.find(t, cases) {
					m.add(string(cases[i].Truth), f.Verdict)
					m.add(cases[i].Name, f.Verdict)
				}
			}
			var byShape string
			for _, shape := range corpus.Shapes {
				byShape += m.row(shape.Name)
			}
			got := m.rates()
			row := fmt.Sprintf("| %s | %s | %v |", v.name, humanize.Comma(int64(pooledSeeds*v.each*len(corpus.Shapes))), got)
			if testing.Verbose() {
				t.Logf("%v\n%s%s", columns, byShape, row)
			}
			if got.falseLeaks > cmp.Or(missedTargets[v.name], 2) || i == 0 && !got.meetTargetsForHandles() {
				t.Errorf("a target is missed: %s", row)
			}
			// Other processors round differently, which can move a case that lies on a line.
			if *seed == 1 && goruntime.GOARCH == "amd64" && !strings.Contains(manualPage(t, "accuracy.md"), row) {
				t.Errorf("docs/accuracy.md does not print what is measured:\n%s", row)
			}
		})
	}
}

func manualPath(name string) string { return filepath.Join(testenv.Root(), "docs", name) }

func manualPage(t *testing.T, name string) string {
	page, err := os.ReadFile(manualPath(name))
	must(t, err)
	return string(page)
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
		m.add(site.Truth, judge.Verdict(f.Verdict))
	}
	row := fmt.Sprintf("| `shapes.etl.zip` | %d | %v |", len(sites), m.rates())
	if !m.rates().meetTargetsForHandles() || !strings.Contains(manualPage(t, "accuracy.md"), row) {
		t.Errorf("a target is missed, or docs/accuracy.md does not print it:\n%s", row)
	}
}
