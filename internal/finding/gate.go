package finding

import (
	"fmt"
	"slices"
	"strings"
)

// Gate is what --fail-on asks for. The zero value fails nothing.
type Gate struct {
	// Least is the mildest verdict that fails, if any does.
	Least Verdict
	// Unclosed also fails whatever the program's own code opened and did not close.
	Unclosed bool
}

// ParseGate takes verdicts and UnclosedLabel, which implies Undisposed.
func ParseGate(words []string) (g Gate, err error) {
	for _, word := range words {
		v := Verdict(strings.ToLower(word))
		if v == UnclosedLabel {
			v, g.Unclosed = Undisposed, true
		}
		if !slices.Contains(Verdicts, v) || v == Balanced {
			return g, fmt.Errorf("--fail-on %q: use leak, undisposed, unclear, plateau or unclosed", word)
		}
		if !g.Fails(v) {
			g.Least = v
		}
	}
	return g, nil
}

// Fails judges a verdict alone.
func (g Gate) Fails(v Verdict) bool { return g.Least != "" && v.Severity() >= g.Least.Severity() }

// Mark sets FailsGate in a report's findings.
func (g Gate) Mark(r *Report) {
	for i := range r.Findings {
		f := &r.Findings[i]
		f.FailsGate = g.Fails(f.Verdict) || g.Unclosed && f.Unclosed > 0
		if f.Label() == UnclosedLabel {
			f.Evidence, f.Curve = f.unclosedEvidence(), nil
			f.Advice = "Close what is opened here, or suppress this finding if it is meant to stay open."
		}
	}
}

// unclosedEvidence takes the place of words that explain why the finding is no leak.
func (f *Finding) unclosedEvidence() string {
	return fmt.Sprintf("%d of %d never closed; the count does not keep growing", f.Unclosed, max(f.Opened, f.Unclosed))
}
