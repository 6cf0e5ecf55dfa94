package finding

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"

	"leaktrace/internal/table"
)

// Coverage is what a report looked at in one process. "No leak found" claims no more than this.
type Coverage struct {
	PID        int32            `json:"pid"`
	Process    string           `json:"process"`
	ProcessKey table.ProcessKey `json:"process_key"`
	FromNanos  int64            `json:"from_ns"`
	ToNanos    int64            `json:"to_ns"`
	Checked    []Check          `json:"checked"`
	NotChecked []Check          `json:"not_checked"`
	// SeesOpens is true if every open is known, and whether the program's own code made it.
	SeesOpens bool `json:"-"`
}

// Check is one thing to look at. One that was not has a Reason, and the Command that would. A gap in time has no Resource.
type Check struct {
	Resource string `json:"resource,omitempty"`
	What     string `json:"what"`
	Reason   string `json:"reason,omitempty"`
	Command  string `json:"command,omitempty"`
}

// ProcessName reads "orders.exe (pid 4312)". A negative pid is an unknown one.
func ProcessName(name string, pid int32) string {
	if pid < 0 {
		return name
	} else if name == "" {
		return fmt.Sprint("pid ", pid)
	}
	return fmt.Sprintf("%s (pid %d)", name, pid)
}

// CoverageLines words the coverage of some processes in at most two lines. Each gap gets the command for the first process that has it.
func CoverageLines(all ...Coverage) []string {
	if len(all) == 0 {
		return nil
	}
	where := ProcessName(all[0].Process, all[0].PID)
	if len(all) > 1 {
		where = english.Plural(len(all), "process", "")
	}
	const shownCommands = 2
	var checked, gaps []string
	for _, c := range merge(all, func(c Coverage) []Check { return c.Checked }) {
		checked = append(checked, c.What)
	}
	lines := []string{fmt.Sprintf("Checked in %s: %s.", where, cmp.Or(strings.Join(checked, ", "), "nothing"))}
	missed := merge(all, func(c Coverage) []Check { return c.NotChecked })
	// A gap in time comes first, since it limits all the rest.
	slices.SortStableFunc(missed, func(a, b Check) int { return min(1, len(a.Resource)) - min(1, len(b.Resource)) })
	for len(missed) > 0 {
		if len(all) > 1 && len(gaps) == shownCommands {
			gaps = append(gaps, "and more (--all)")
			break
		}
		first := missed[0]
		var whats, reasons []string
		missed = slices.DeleteFunc(missed, func(c Check) bool {
			if c.Command == first.Command {
				whats, reasons = append(whats, c.What), append(reasons, c.Reason)
			}
			return c.Command == first.Command
		})
		gap := fmt.Sprintf("%s (%s)", english.WordSeries(whats, "and"), strings.Join(slices.Compact(slices.Sorted(slices.Values(reasons))), "; "))
		if first.Command != "" {
			gap += ": `" + first.Command + "`"
		}
		gaps = append(gaps, gap)
	}
	if gaps != nil {
		lines = append(lines, "Not checked: "+strings.Join(gaps, "; ")+".")
	}
	return lines
}

// merge lists each check once, and says where it holds if that is not everywhere.
func merge(all []Coverage, checksOf func(Coverage) []Check) (merged []Check) {
	holders := map[string][]Coverage{}
	for _, c := range all {
		for _, check := range checksOf(c) {
			if holders[check.What] = append(holders[check.What], c); len(holders[check.What]) == 1 {
				merged = append(merged, check)
			}
		}
	}
	for i, check := range merged {
		switch in := holders[check.What]; len(in) {
		case len(all):
		case 1:
			merged[i].What += " in " + ProcessName(in[0].Process, in[0].PID)
		default:
			merged[i].What += fmt.Sprintf(" in %d of them", len(in))
		}
	}
	return merged
}

// Scope words the time that a report covers. Files that were imported together may lie far apart, and the time between is left out.
func (r *Report) Scope() string {
	covered, until := int64(0), int64(0)
	for _, c := range slices.SortedFunc(slices.Values(r.Coverage), func(a, b Coverage) int { return cmp.Compare(a.FromNanos, b.FromNanos) }) {
		covered, until = covered+max(0, c.ToNanos-max(c.FromNanos, until)), max(until, c.ToNanos)
	}
	switch {
	case r.Trace.Dumps > 0 && r.Trace.Window == "":
		return english.Plural(r.Trace.Dumps, "heap dump", "")
	case r.Trace.Window != "":
		return "only " + r.Trace.Window + " of " + Span(r.Trace.DurationNanos)
	case len(r.Coverage) > 1 && covered*2 < r.Trace.DurationNanos:
		return Span(covered)
	}
	return Span(r.Trace.DurationNanos)
}
