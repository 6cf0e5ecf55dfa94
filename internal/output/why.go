package output

import (
	"bufio"
	"fmt"
	"io"
	"slices"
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
			t.line("", "  %s So the rule %s makes the verdict %s.", rule.When(), rule, rule.Effect())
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

// Grounds has one for each kind of evidence to which a rule applies.
func Grounds(f *finding.Finding) (grounds []Ground) {
	var sources []judge.Source
	bySource := map[judge.Source][]judge.Evidence{}
	for _, e := range f.Grounds {
		if len(e.Rules()) == 0 {
			continue
		}
		if bySource[e.Source] == nil {
			sources = append(sources, e.Source)
		}
		bySource[e.Source] = append(bySource[e.Source], e)
	}
	// Of several readings of one source, the worst stands.
	for _, source := range sources {
		e := slices.MaxFunc(bySource[source], func(a, b judge.Evidence) int {
			return judge.Decide(a).Verdict().Severity() - judge.Decide(b).Verdict().Severity()
		})
		conclusion := fmt.Sprintf("The evidence from %s says %s.", source, judge.Decide(e).Verdict())
		grounds = append(grounds, Ground{conclusion, numbersOf(e), e.Rules()})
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
	piled := "%.0f piled up, and the count never fell below that again."
	if e.Overdue {
		piled = "%.0f piled up, not counting any that are so new that they may still be in use."
	}
	return []string{
		fmt.Sprintf(piled, e.Excess),
		fmt.Sprintf("The last of them came when the process had done %.0f%% of its work, measured in opens and allocations.", 100*e.Until),
		fmt.Sprintf("The minimum count for a leak of this kind is %.0f.", e.MinCount),
	}
}
