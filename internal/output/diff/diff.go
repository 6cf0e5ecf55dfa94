// Package diff compares the findings of two traces, one before a change and one after.
package diff

import (
	"cmp"
	"slices"

	"leaktrace/internal/finding"
)

// Status is what became of a finding.
type Status string

// The statuses.
const (
	// New is a finding that the first trace did not have, or had with a milder verdict.
	New Status = "new"
	// Worse is a finding with the same verdict that now leaves clearly more.
	Worse Status = "worse"
	// Unchanged is a finding that both traces have.
	Unchanged Status = "unchanged"
	// Unverified is a finding that the second trace neither shows nor disproves.
	Unverified Status = "unverified"
	// Fixed is a finding whose code ran again and released what it opened.
	Fixed Status = "fixed"
)

var statuses = []Status{New, Worse, Unchanged, Unverified, Fixed}

// Result is the comparison. Its JSON form is the output of `diff --format json`.
type Result struct {
	Before finding.Trace `json:"before"`
	After  finding.Trace `json:"after"`
	// Changes are in the order new, worse, unchanged, unverified, fixed.
	Changes []Change `json:"changes"`
	// Coverage is that of the second trace: nothing is known to be new outside it.
	Coverage   []finding.Coverage `json:"coverage"`
	Notes      []string           `json:"notes,omitempty"`
	Suppressed int                `json:"suppressed,omitempty"`
}

// Change is the fate of one finding id, in all the processes that have it.
type Change struct {
	Status   Status          `json:"status"`
	ID       string          `json:"id"`
	Resource string          `json:"resource"`
	Type     string          `json:"type"`
	Site     string          `json:"site"`
	Stack    []finding.Frame `json:"stack"`
	Before   *Side           `json:"before"`
	After    *Side           `json:"after"`
	Reason   string          `json:"reason"`
	Caveats  []string        `json:"caveats,omitempty"`

	// Subject is the worst finding of the second trace, or of the first if the change is unverified or fixed.
	Subject *finding.Finding `json:"-"`
}

// Side sums the findings that stand for a change in one trace: those with the worst verdict.
type Side struct {
	Verdict     finding.Verdict `json:"verdict"`
	Processes   []string        `json:"processes"`
	Instances   int             `json:"instances"`
	Opened      int64           `json:"opened"`
	Outstanding int64           `json:"outstanding"`
	Finalized   int64           `json:"finalized"`
}

const noSymbols = "Its frames have no symbols, so its id changes with each build. One bug may then appear twice, as unverified and as new. " +
	"Pass the PDBs of both builds with --symbols."

const sameBuild = "Both traces ran the very same build, so no code has changed. The path that leaks may just not have been taken."

// isSameBuild is true if the traces share some of the program's own modules, and none of those differs.
func isSameBuild(before, after map[string]string) (same bool) {
	for module, build := range before {
		if now, ran := after[module]; ran && now != build {
			return false
		} else if ran {
			same = true
		}
	}
	return same
}

// Compare matches the findings that need attention in either report. It takes the reports whole and
// asks hidden afterwards, since a finding that was only taken out of the second must not look fixed.
func Compare(before, after *finding.Report, hidden func(finding.Finding) bool) Result {
	result := Result{Before: before.Trace, After: after.Trace, Changes: []Change{}, Coverage: after.Coverage, Notes: notes(before, after)}
	add := func(subject group, change Change) {
		if !slices.ContainsFunc(subject, func(f *finding.Finding) bool { return !hidden(*f) }) {
			result.Suppressed++
			return
		}
		f := subject[0]
		change.Subject = f
		change.ID, change.Resource, change.Type, change.Site, change.Stack = f.ID, f.Resource, f.Type, f.Site, f.Stack
		if slices.ContainsFunc(f.Stack, func(frame finding.Frame) bool { return frame.Own && frame.Function == "" }) {
			change.Caveats = append(change.Caveats, noSymbols)
		}
		if change.Status == Fixed && f.Runtime == "" && isSameBuild(before.Trace.Builds, after.Trace.Builds) {
			change.Caveats = append(change.Caveats, sameBuild)
		}
		result.Changes = append(result.Changes, change)
	}
	first, second := newIndex(before), newIndex(after)
	for _, now := range second.suspects {
		add(now, judgePresent(first, second, now))
	}
	for _, was := range first.suspects {
		if change, absent := judgeAbsent(first, second, was); absent {
			add(was, change)
		}
	}
	slices.SortStableFunc(result.Changes, func(a, b Change) int {
		return cmp.Compare(slices.Index(statuses, a.Status), slices.Index(statuses, b.Status))
	})
	return result
}

// Regressions returns a finding of the second trace for each change that is new or worse.
func (r Result) Regressions() []finding.Finding {
	var found []finding.Finding
	for _, change := range r.Changes {
		if change.Status == New || change.Status == Worse {
			found = append(found, *change.Subject)
		}
	}
	return found
}

func notes(before, after *finding.Report) []string {
	var all []string
	if !before.Trace.Judgeable {
		all = append(all, "The first trace could not have shown a leak, so a finding called new may be old.")
	}
	if before.Suppressed > 0 {
		all = append(all, "The baseline was written with suppressions, so what they hid counts as new. Give the same ones here.")
	}
	if !after.Trace.Judgeable {
		all = append(all, "The second trace could not have shown a leak, so this comparison proves nothing.")
	}
	for _, note := range before.Notes {
		if !slices.Contains(after.Notes, note) {
			note = "Before: " + note
		}
		all = append(all, note)
	}
	for _, note := range after.Notes {
		if !slices.Contains(before.Notes, note) {
			all = append(all, "After: "+note)
		}
	}
	return all
}
