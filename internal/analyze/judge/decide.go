// Package judge holds the statistics and the one table of rules. It knows nothing of what is counted.
//
// Assess turns a history into Evidence, and detectors add the facts that they know. Only Decide
// turns evidence into a verdict. docs/rules.md has the reasoning, and docs/accuracy.md the measured error rates.
package judge

import (
	"math/bits"
	"slices"
)

// Verdict is the judgement on a finding.
type Verdict string

// The verdicts.
const (
	Leak       Verdict = "leak"
	Undisposed Verdict = "undisposed"
	Unclear    Verdict = "unclear"
	Plateau    Verdict = "plateau"
	Balanced   Verdict = "balanced"
)

// Verdicts lists every verdict, worst first.
var Verdicts = []Verdict{Leak, Undisposed, Unclear, Plateau, Balanced}

// Severity is greater for a worse verdict.
func (v Verdict) Severity() int { return -slices.Index(Verdicts, v) }

// NeedsAttention is true for the verdicts that a report lists without --all.
func (v Verdict) NeedsAttention() bool { return v == Leak || v == Undisposed || v == Unclear }

// Source is what a piece of evidence rests on.
type Source string

// The sources.
const (
	Events    Source = "opens and closes"
	Finalizer Source = "the finalizer"
	Snapshots Source = "heap snapshots"
	Total     Source = "the process's total"
)

// Evidence is the rules that apply to what one source showed, and the numbers behind them.
type Evidence struct {
	Source Source
	// MinCount is the least that can be a leak here.
	MinCount float64
	// Excess is how many had come by Horizon, after which those open may still be in use.
	Excess  float64
	Horizon int64
	// Overdue is true if the excess is known by its age, and not only by the count.
	Overdue bool
	// Until is the share of the work by which all the excess had come.
	Until float64

	// applied has a bit for each rule.
	applied uint64
	// afterWarmUp is the part of the excess that came after any warm-up.
	afterWarmUp float64
}

// This does not compile once the rules outgrow the bits.
const _ = uint64(1) << (ruleCount - 1)

// Has is true if any of some rules applies.
func (e Evidence) Has(rules ...Rule) bool {
	return slices.ContainsFunc(rules, func(r Rule) bool { return e.applied>>r&1 != 0 })
}

// With adds a rule, if it applies.
func (e Evidence) With(r Rule, applies bool) Evidence {
	if applies {
		e.applied |= 1 << r
	}
	return e
}

// Without takes a rule away.
func (e Evidence) Without(r Rule) Evidence {
	e.applied &^= 1 << r
	return e
}

// Growing is true if they keep coming, whatever doubt there is of the cause.
func (e Evidence) Growing() bool { return e.Has(Steady, Backlog, Subscriptions) }

// Doubt adds a rule that gives another explanation of growth, if there is growth to explain.
func (e Evidence) Doubt(r Rule, applies bool) Evidence { return e.With(r, applies && e.Growing()) }

// Rules lists those that apply, in the table's order.
func (e Evidence) Rules() []Rule {
	return slices.DeleteFunc(Rules(), func(r Rule) bool { return !e.Has(r) })
}

// Decision is a verdict and its reason. Its fields are private, so that only Decide can make one.
type Decision struct {
	reason Rule
	source Source
}

// Verdict is the one that the reason gives.
func (d Decision) Verdict() Verdict { return rules[d.reason].verdict }

// Reason is the rule that decided.
func (d Decision) Reason() Rule { return d.reason }

// Source is that of the evidence that decided.
func (d Decision) Source() Source { return d.source }

// Listed is true if the verdict needs attention.
func (d Decision) Listed() bool { return d.Verdict().NeedsAttention() }

// Noteworthy is also true of growth that levelled off, which may be a repro that was done once.
func (d Decision) Noteworthy() bool {
	return d.Listed() || d.Verdict() == Plateau && !d.reason.Dismisses()
}

// Decide gives each piece of evidence the highest of its "at least" rules, and lowers that to
// the lowest of its "at most" rules. The worst piece decides, and of equals the first.
func Decide(evidence ...Evidence) (worst Decision) {
	for _, e := range evidence {
		if reason := e.reason(); reason.severity() > worst.reason.severity() {
			worst = Decision{reason, e.Source}
		}
	}
	return worst
}

func (r Rule) severity() int { return rules[r].verdict.Severity() }

func (r Rule) listed() bool { return rules[r].verdict.NeedsAttention() }

func (e Evidence) reason() Rule {
	floor, ceiling := Released, Released
	for rest := e.applied; rest != 0; rest &= rest - 1 {
		switch r := Rule(bits.TrailingZeros64(rest)); {
		case rules[r].bound == atLeast && r.severity() > floor.severity():
			floor = r
		case rules[r].bound == atMost && (ceiling == Released || r.severity() < ceiling.severity()):
			ceiling = r
		}
	}
	if ceiling != Released && ceiling.severity() <= floor.severity() {
		return ceiling
	}
	return floor
}
