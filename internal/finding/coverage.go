package finding

import (
	"cmp"
	"fmt"
	"slices"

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
