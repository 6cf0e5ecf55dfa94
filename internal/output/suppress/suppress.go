// Package suppress hides known findings by the rules of a text file.
package suppress

import (
	"regexp"
	"slices"
	"strings"

	"leaktrace/internal/finding"
	"leaktrace/internal/resource"
)

// Rules is a suppression file. A finding is hidden if any rule matches it.
type Rules []Rule

// Rule is one line of the file. It matches a finding that meets all of its conditions.
type Rule struct {
	File       string
	Line       int
	Text       string
	conditions []condition
}

type condition struct {
	matches matcher
	pattern *regexp.Regexp
}

type matcher func(*regexp.Regexp, *finding.Finding) bool

// matchers holds the keys that a condition can have.
var matchers = map[string]matcher{
	"site":     matchesSite,
	"function": matchesFunction,
	"module": func(p *regexp.Regexp, f *finding.Finding) bool {
		return len(f.Stack) > 0 && matchesAny(p, f.Stack[0].Module)
	},
	"type": matchesType,
	"process": func(p *regexp.Regexp, f *finding.Finding) bool {
		return matchesAny(p, f.Process, finding.ProcessName(f.Process, f.PID))
	},
	"id": func(p *regexp.Regexp, f *finding.Finding) bool { return matchesAny(p, f.ID, "["+f.ID+"]") },
}

// matchesAny skips unknown names, so that "site: *" does not match a finding without a site.
func matchesAny(p *regexp.Regexp, names ...string) bool {
	return slices.ContainsFunc(names, func(name string) bool { return name != "" && p.MatchString(name) })
}

// spellings are the ways in which a report prints a frame.
func spellings(f finding.Frame) []string {
	return []string{f.String(), f.Function, f.Position(), f.Short(), f.String() + " " + f.Position(), f.String() + " (" + f.Position() + ")"}
}

func matchesSite(p *regexp.Regexp, f *finding.Finding) bool {
	if len(f.Stack) > 0 && matchesAny(p, append(spellings(f.Stack[0]), f.Place(), strings.TrimPrefix(f.Place(), "from "))...) {
		return true
	}
	return f.MadeAt != nil && matchesAny(p, spellings(*f.MadeAt)...)
}

func matchesType(p *regexp.Regexp, f *finding.Finding) bool {
	kind := resource.Named(f.Resource)
	return matchesAny(p, f.Type, f.TargetType, f.Kind(), f.Thing, f.Noun(1), f.Noun(2), kind.Noun(f.Type, 2), strings.TrimSuffix(f.Thing, " objects"))
}

// matchesFunction wants a caller on every path that left something open: naming
// one known caller must not hide the same leak reached from somewhere new.
func matchesFunction(p *regexp.Regexp, f *finding.Finding) bool {
	named := func(frame finding.Frame) bool { return matchesAny(p, spellings(frame)...) }
	if depth := slices.IndexFunc(f.Stack, named); depth <= 0 {
		return depth == 0
	}
	return !slices.ContainsFunc(f.Paths, func(path finding.Path) bool {
		return path.Outstanding+path.Finalized > 0 && !slices.ContainsFunc(path.Frames, named)
	})
}

func (r Rule) matches(f *finding.Finding) bool {
	return !slices.ContainsFunc(r.conditions, func(c condition) bool { return !c.matches(c.pattern, f) })
}

// Hides reports whether a rule matches f. A balanced site that fails no gate raises no alarm, so it is never hidden.
func (rules Rules) Hides(f finding.Finding) bool {
	return (f.Verdict != finding.Balanced || f.FailsGate) && slices.ContainsFunc(rules, func(r Rule) bool { return r.matches(&f) })
}

// Unused returns the rules that hide none of the findings.
func (rules Rules) Unused(findings []finding.Finding) Rules {
	return slices.DeleteFunc(slices.Clone(rules), func(r Rule) bool {
		return slices.ContainsFunc(findings, Rules{r}.Hides)
	})
}

// Apply removes the hidden findings from the report and counts them in its Suppressed.
func (rules Rules) Apply(report *finding.Report) {
	all := len(report.Findings)
	report.Findings = slices.DeleteFunc(report.Findings, rules.Hides)
	report.Suppressed += all - len(report.Findings)
}
