package page

import (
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
	"checked":  finding.CheckedLines,
	"gaps":     finding.GapLines,
	"plural":   english.Plural,
	"short":    heap.ShortName,
	"abs":      func(n int64) int64 { return max(n, -n) },
	// code splits text at backticks: the odd pieces are commands.
	"code":            func(text string) []string { return strings.Split(plain.Text(text), "`") },
	"suspectsTitle":   func() string { return finding.SuspectsTitle },
	"plateauHint":     func() string { return output.PlateauHint },
	"allocationsHint": func() string { return output.AllocationsHint },
	"odd":             func(i int) bool { return i%2 == 1 },
}

// capped is the start of a list and the rest of it.
type capped[T any] struct{ Shown, Rest []T }

func capAt[T any](limit int, all []T) capped[T] {
	limit = min(limit, len(all))
	return capped[T]{all[:limit], all[limit:]}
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

// HasPlateau is true if a plateau is shown in full.
func (v view) HasPlateau() bool {
	return slices.ContainsFunc(v.Cards.Shown, func(c card) bool { return c.Verdict == finding.Plateau })
}

func newView(report *finding.Report) view {
	var cards capped[card]
	var listed []card
	// The summary has one row for a bug, as the text does, however many processes have it.
	distinct, repeats := output.Distinct(report.Findings)
	leads := map[*finding.Finding]bool{}
	for _, f := range distinct {
		leads[f] = true
	}
	var quiet []finding.Finding
	anchors := map[string]int{}
	for i := range report.Findings {
		f := &report.Findings[i]
		if !hasCard(f) {
			quiet = append(quiet, *f)
			continue
		}
		c := newCard(f, len(cards.Shown), anchors)
		inSummary := false
		if f.Listed() && leads[f] {
			c.Elsewhere = repeats.Elsewhere(f)
			listed = append(listed, c)
			inSummary = len(listed) <= maxSummary
		}
		// The summary links to its cards, so those are never left out.
		if len(cards.Shown) < maxCards || inSummary {
			cards.Shown = append(cards.Shown, c)
		} else {
			cards.Rest = append(cards.Rest, c)
		}
	}
	v := view{
		Report:    report,
		Headline:  output.Outcome(report),
		Tone:      tone(report, listed),
		Summary:   capAt(maxSummary, listed),
		Cards:     cards,
		Quiet:     capAt(maxRows, quiet),
		Covered:   capAt(maxRows, byConcern(report, report.Coverage, func(c finding.Coverage) table.ProcessKey { return c.ProcessKey })),
		OlderRows: capAt(maxRows, report.Older),
	}
	if report.Trace.Window != "" {
		v.Headline += ", " + report.Trace.Window
	}
	v.Data = newData(report, v.Cards.Shown)
	return v
}

// tone is the verdict whose colour the headline takes.
func tone(report *finding.Report, listed []card) finding.Verdict {
	switch {
	case len(listed) > 0 && listed[0].Verdict.NeedsAttention():
		return listed[0].Verdict
	case len(listed) > 0 || !report.Trace.Judgeable:
		return finding.Unclear
	case report.Suppressed > 0:
		return finding.Plateau
	}
	return finding.Balanced
}

// byConcern orders things by their processes' worst findings. The others keep their order, busiest first.
func byConcern[T any](report *finding.Report, all []T, process func(T) table.ProcessKey) []T {
	urgency := map[table.ProcessKey]int{}
	for i, f := range slices.Backward(report.Findings) {
		if hasCard(&f) {
			urgency[f.ProcessKey] = len(report.Findings) - i
		}
	}
	return slices.SortedStableFunc(slices.Values(all), func(a, b T) int { return urgency[process(b)] - urgency[process(a)] })
}
