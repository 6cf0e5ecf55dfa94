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
	for _, g := range Grounds(f) {
		t.line("", "")
		t.line("", "%s", g.Conclusion)
		for _, number := range g.Numbers {
			t.line(dim, "  %s", number)
		}
		for _, rule := range g.Rules {
			t.line("", "  Rule %s (%s): %s", rule, rule.Effect(), rule.When())
		}
	}
	t.line("", "")
	t.line(bold, "The verdict is %s, by the rule %s.", f.Verdict, f.Reason)
	t.line("", "")
}

// Ground is what one kind of evidence says of a finding.
type Ground struct {
	Conclusion string
	Numbers    []string
	Rules      []judge.Rule
}

// Grounds leaves out evidence to which no rule applies.
func Grounds(f *finding.Finding) (grounds []Ground) {
	for _, e := range f.Grounds {
		if rules := e.Rules(); len(rules) > 0 {
			conclusion := fmt.Sprintf("The evidence from %s says %s.", e.Source, judge.Decide(e).Verdict())
			grounds = append(grounds, Ground{conclusion, numbersOf(e), rules})
		}
	}
	return grounds
}

func numbersOf(e judge.Evidence) []string {
	switch {
	case e.MinCount == 0:
		return nil
	case e.Source == judge.Finalizer:
		return []string{fmt.Sprintf("The finalizer closed %.0f. The minimum count for a verdict is %.0f.", e.Excess, e.MinCount)}
	}
	known := "The count never fell below that again."
	if e.Overdue {
		known = "They stayed open much longer than those that were closed."
	}
	return []string{
		fmt.Sprintf("By %s into the trace, %.0f had piled up. %s", finding.Span(e.Horizon), e.Excess, known),
		fmt.Sprintf("The last of them came when the process had done %.0f%% of its work.", 100*e.Until),
		fmt.Sprintf("The minimum count for a leak is %.0f.", e.MinCount),
	}
}
