package page

import (
	"fmt"
	"html/template"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"leaktrace/internal/analyze/heap"
	"leaktrace/internal/finding"
	"leaktrace/internal/output"
	"leaktrace/internal/safe/plain"
	"leaktrace/internal/table"
)

// Limits that keep a machine-wide trace quick to open. The page says how many it left out.
const (
	maxCards = 300
	maxRows  = 300
	// The first findings are in the summary and unfolded.
	maxSummary = 8
	// A stack shows this many frames until it is unfolded.
	maxFrames = 7
)

var functions = template.FuncMap{
	"text":     plain.Text,
	"number":   humanize.Comma,
	"bytes":    func(n int64) string { return humanize.IBytes(uint64(max(n, 0))) },
	"duration": finding.Span,
	"process":  processName,
	"coverage": finding.CoverageLines,
	"plural":   english.Plural,
	"short":    heap.ShortName,
	"abs":      func(n int64) int64 { return max(n, -n) },
	// code splits text at backticks: the odd pieces are commands.
	"code":          func(text string) []string { return strings.Split(plain.Text(text), "`") },
	"suspectsTitle": func() string { return finding.SuspectsTitle },
	"odd":           func(i int) bool { return i%2 == 1 },
}

// capped is the start of a list and the rest of it.
type capped[T any] struct{ Shown, Rest []T }

func capAt[T any](limit int, all []T) capped[T] {
	limit = min(limit, len(all))
	return capped[T]{all[:limit], all[limit:]}
}

// card is a finding that is shown in full.
type card struct {
	finding.Finding
	Index int
	// Anchor is the same in every report of the same bug.
	Anchor string
	Open   bool
	Frames capped[stackFrame]
}

// stackFrame is a frame, and whether it is the line to change.
type stackFrame struct {
	finding.Frame
	Blamed bool
}

func newCard(f finding.Finding, index int) card {
	c := card{Finding: f, Index: index, Anchor: "finding-" + f.ID, Open: f.Verdict.NeedsAttention() && index < maxSummary}
	var frames []stackFrame
	for i, frame := range f.Stack {
		frames = append(frames, stackFrame{frame, i == f.Blamed()})
	}
	c.Frames = capAt(max(maxFrames, f.Blamed()+1), frames)
	return c
}

// Lead is the line to change, and Helper the site beneath it if that is another.
func (c card) Lead() finding.Frame { return c.Stack[c.Blamed()] }

func (c card) Helper() *finding.Frame {
	if c.Blamed() == 0 {
		return nil
	}
	return &c.Stack[0]
}

// Text is what the Copy button takes.
func (c card) Text() string { return output.FindingText(c.Finding) }

// Stacks counts the distinct chains of functions that left something.
func (c card) Stacks() int {
	distinct := map[string]bool{}
	for _, path := range c.Paths {
		if path.Outstanding+path.Finalized > 0 {
			distinct[fmt.Sprint(path.Frames)] = true
		}
	}
	return len(distinct)
}

// view is what the templates read.
type view struct {
	*finding.Report
	Headline  string
	Tone      finding.Verdict
	Summary   capped[card]
	Cards     capped[card]
	Quiet     capped[finding.Finding]
	OlderRows capped[finding.Older]
	Covered   capped[finding.Coverage]
	Heaps     []heapView
	Data      data
}

// CoverageLines sums up the coverage of every process.
func (v view) CoverageLines() []string { return finding.CoverageLines(v.Coverage...) }

// HasPlateau is true if a plateau is shown in full.
func (v view) HasPlateau() bool {
	return slices.ContainsFunc(v.Cards.Shown, func(c card) bool { return c.Verdict == finding.Plateau })
}

func newView(report *finding.Report) view {
	var cards, suspects []card
	var quiet []finding.Finding
	anchors := map[string]int{}
	for _, f := range report.Findings {
		if !f.Noteworthy() {
			quiet = append(quiet, f)
			continue
		}
		c := newCard(f, len(cards))
		if anchors[c.Anchor]++; anchors[c.Anchor] > 1 {
			c.Anchor += fmt.Sprint("-", anchors[c.Anchor])
		}
		cards = append(cards, c)
		if f.Verdict.NeedsAttention() {
			suspects = append(suspects, c)
		}
	}
	v := view{
		Report:    report,
		Summary:   capAt(maxSummary, suspects),
		Cards:     capAt(maxCards, cards),
		Quiet:     capAt(maxRows, quiet),
		Covered:   capAt(maxRows, byConcern(report, report.Coverage, func(c finding.Coverage) table.ProcessKey { return c.ProcessKey })),
		OlderRows: capAt(maxRows, report.Older),
	}
	v.Headline, v.Tone = headline(report, suspects)
	if report.Trace.Window != "" {
		v.Headline += ", " + report.Trace.Window
	}
	v.Data = newData(report, v.Cards.Shown)
	return v
}

// byConcern orders things by their processes' worst findings. The others keep their order, busiest first.
func byConcern[T any](report *finding.Report, all []T, process func(T) table.ProcessKey) []T {
	urgency := map[table.ProcessKey]int{}
	for i, f := range slices.Backward(report.Findings) {
		if f.Noteworthy() {
			urgency[f.ProcessKey] = len(report.Findings) - i
		}
	}
	return slices.SortedStableFunc(slices.Values(all), func(a, b T) int { return urgency[process(b)] - urgency[process(a)] })
}

func headline(report *finding.Report, suspects []card) (string, finding.Verdict) {
	switch {
	case len(suspects) > 0:
		return tally(suspects), suspects[0].Verdict
	case !report.Trace.Judgeable && len(report.Suspects) > 0:
		return "One heap cannot show a leak, only suspects", finding.Unclear
	case !report.Trace.Judgeable:
		return "This trace cannot show a leak", finding.Unclear
	case report.Suppressed > 0:
		return "Nothing found beyond what is suppressed", finding.Plateau
	}
	return "No leak found in what was checked", finding.Balanced
}

func tally(suspects []card) string {
	counts := map[finding.Verdict]int{}
	var processes, parts []string
	for _, c := range suspects {
		counts[c.Verdict]++
		processes = append(processes, c.Process)
	}
	for _, verdict := range finding.Verdicts {
		noun := string(verdict) + " site"
		if verdict == finding.Leak {
			noun = "leak"
		}
		if counts[verdict] > 0 {
			parts = append(parts, english.Plural(counts[verdict], noun, ""))
		}
	}
	text := english.WordSeries(parts, "and")
	if processes = slices.Compact(processes); len(processes) == 1 && processes[0] != "" {
		text += " in " + processes[0]
	}
	return text
}
