package output

import (
	"bufio"
	"fmt"
	"io"
	"strings"

	"github.com/dustin/go-humanize"

	"leaktrace/internal/analyze/judge"
	"leaktrace/internal/finding"
)

// Why writes each finding with an id, the numbers that were weighed, and each rule that applied.
func Why(w io.Writer, r *finding.Report, id string) error {
	t := &text{Writer: bufio.NewWriter(w)}
	found := false
	for i := range r.Findings {
		if f := &r.Findings[i]; strings.EqualFold(f.ID, id) {
			t.why(f)
			found = true
		}
	}
	if !found {
		return fmt.Errorf("no finding has the id %q; `leaktrace report --all` prints every id", id)
	}
	return t.Flush()
}

func (t *text) why(f *finding.Finding) {
	t.line(bold, "%s  %s", strings.ToUpper(f.Label()), f.Headline())
	t.line("", "  %s", f.Evidence)
	t.line("", "  opened %s, outstanding %s, finalized %s, peak %s", humanize.Comma(f.Opened), humanize.Comma(f.Outstanding), humanize.Comma(f.Finalized), humanize.Comma(f.Peak))
	for _, e := range f.Grounds {
		if len(e.Rules()) == 0 {
			continue
		}
		t.line("", "")
		t.line("", "From %s: %s", e.Source, judge.Decide(e).Verdict())
		if numbers := numbersOf(e); numbers != "" {
			t.line(dim, "  %s", numbers)
		}
		for _, rule := range e.Rules() {
			t.line("", "  %s, %s: %s", rule, rule.Effect(), rule.When())
		}
	}
	t.line("", "")
	t.line(bold, "The verdict is %s, by the rule %s.", f.Verdict, f.Reason)
	t.line("", "")
}

func numbersOf(e judge.Evidence) string {
	switch {
	case e.MinCount == 0:
		return ""
	case e.Source == judge.Finalizer:
		return fmt.Sprintf("The finalizer closed %.0f, and the minimum count is %.0f.", e.Excess, e.MinCount)
	}
	known := "the count never fell below that again"
	if e.Overdue {
		known = "they outlived those that were closed"
	}
	return fmt.Sprintf("The excess is %.0f by %s, since %s. The last came at %.0f%% of the work. The minimum count is %.0f.",
		e.Excess, finding.Span(e.Horizon), known, 100*e.Until, e.MinCount)
}
