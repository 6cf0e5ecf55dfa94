package output

import (
	"fmt"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"leaktrace/internal/finding"
)

// Outcome is a report's answer, as in "Found 2 leaks". A bug counts once, however many processes have it.
func Outcome(r *finding.Report) string {
	listed, _ := Distinct(r.Listed())
	outcome, _ := outcomeOf(r, listed)
	return outcome
}

// Summary is a report's first line: its Outcome, and how much that rests on.
func Summary(r *finding.Report) string { return Outcome(r) + " " + scopeOf(r) }

func scopeOf(r *finding.Report) string {
	return fmt.Sprintf("(%s, %s records)", r.Scope(), humanize.Comma(r.Trace.Records))
}

func outcomeOf(r *finding.Report, listed []*finding.Finding) (outcome, style string) {
	counts := map[string]int{}
	for _, f := range listed {
		counts[f.Label()]++
	}
	var tally []string
	for _, kind := range []struct{ label, noun string }{
		{string(finding.Leak), "leak"}, {string(finding.Undisposed), "undisposed site"}, {string(finding.Unclear), "unclear site"},
		{finding.UnclosedLabel, "unclosed site"}, {string(finding.Plateau), "plateau"},
	} {
		if n := counts[kind.label]; n > 0 {
			tally = append(tally, english.Plural(n, kind.noun, ""))
		}
	}
	switch {
	case len(tally) > 0:
		return "Found " + english.WordSeries(tally, "and"), bold
	case !r.Trace.Judgeable && r.Trace.Dumps > 0 && len(r.Suspects) > 0:
		return "No verdict: one heap dump can show only suspects", yellow
	case !r.Trace.Judgeable:
		return "No verdict: this trace cannot show whether anything leaks", yellow
	case r.Suppressed > 0:
		return "Nothing found but what is suppressed", green
	}
	return "Result: no leak found in what was checked", green
}
