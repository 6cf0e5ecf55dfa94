package finding

import (
	"fmt"
	"slices"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"leaktrace/internal/analyze/series"
	"leaktrace/internal/table"
)

// Report is the diagnosis of one trace.
type Report struct {
	Trace Trace `json:"trace"`
	// Findings holds every verdict, worst first.
	Findings []Finding `json:"findings"`
	// Coverage says, for each target, what was checked and what was not. Those with findings come first, and then the busiest.
	Coverage []Coverage `json:"coverage"`
	// LeftOpen sums the findings about handles, whatever their verdicts.
	LeftOpen LeftOpen `json:"left_open"`
	// Suspects are listed for each process that has only one heap snapshot.
	Suspects []Suspect `json:"suspects,omitempty"`
	// Older sums the open handles that predate the trace, and so have no site.
	Older []Older `json:"older_handles,omitempty"`
	// Notes say what limits the whole report, such as lost events.
	Notes []string `json:"notes,omitempty"`
	// MissingSymbols lists the symbol files that would name frames of the findings.
	MissingSymbols []MissingSymbols `json:"missing_symbols,omitempty"`
	// Allocations lists the sites that allocate most.
	Allocations []AllocationSite `json:"allocations,omitempty"`
	Marks       []Mark           `json:"marks,omitempty"`
	// Suppressed counts the findings that a suppression file hid.
	Suppressed int `json:"suppressed,omitempty"`

	// Timelines has one entry per process with any activity, busiest first.
	Timelines []Timeline `json:"-"`
}

// Trace describes the recording.
type Trace struct {
	ID            string            `json:"id"`
	Records       int64             `json:"records"`
	LostEvents    int64             `json:"lost_events"`
	Complete      bool              `json:"complete"`
	Recording     bool              `json:"recording,omitempty"`
	Source        string            `json:"source"`
	Host          string            `json:"host,omitempty"`
	Start         time.Time         `json:"start"`
	DurationNanos int64             `json:"duration_ns"`
	Labels        map[string]string `json:"labels,omitempty"`
	// Builds identifies the build of each module that has the program's own code, by the module's name.
	Builds map[string]string `json:"builds,omitempty"`
	// Dumps counts the saved heaps of a trace that has nothing else. The time between them may be unknown.
	Dumps int `json:"dumps,omitempty"`
	// Window words the time that the report keeps to, as in "between 0s and 90s".
	Window string `json:"window,omitempty"`
	// FromNanos and ToNanos bound the Window.
	FromNanos, ToNanos int64 `json:"-"`
	// Judgeable is false if the trace lacks the events that could show a leak.
	// Notes then says why, and no output may claim that no leak was found.
	Judgeable bool `json:"judgeable"`
}

// Listed copies the findings that need attention or fail the gate.
func (r *Report) Listed() []Finding {
	return slices.DeleteFunc(slices.Clone(r.Findings), func(f Finding) bool { return !f.Listed() })
}

// LeftOpen counts the handles that the trace saw opened and never closed, and their sites.
type LeftOpen struct {
	Handles int64 `json:"handles"`
	Sites   int   `json:"sites"`
}

func (l LeftOpen) String() string {
	return fmt.Sprintf("%s %s stayed open, from %s.", humanize.Comma(l.Handles), english.PluralWord(int(l.Handles), "handle", ""), english.Plural(l.Sites, "site", ""))
}

// Older counts one process's open handles of one type that predate the trace.
type Older struct {
	PID     int32  `json:"pid"`
	Process string `json:"process"`
	Type    string `json:"type"`
	Count   int64  `json:"count"`
	Names   []Name `json:"names,omitempty"`
}

// MissingFor picks the missing symbol files that some of the report's findings need.
func (r *Report) MissingFor(shown []Finding) []MissingSymbols {
	needed := map[string]bool{}
	for i := range shown {
		for _, module := range shown[i].ModulesToName() {
			needed[module] = true
		}
	}
	return slices.DeleteFunc(slices.Clone(r.MissingSymbols), func(m MissingSymbols) bool { return !needed[m.Module] })
}

// MissingSymbols says which symbol file a module needs and why none was used.
type MissingSymbols struct {
	Module string `json:"module"`
	PDB    string `json:"pdb,omitempty"`
	GUID   string `json:"guid,omitempty"`
	Age    int32  `json:"age,omitempty"`
	Reason string `json:"reason"`
}

// AllocationSite sums what one site allocated of one type. If Sampled, the figures are estimates.
type AllocationSite struct {
	PID     int32  `json:"pid"`
	Site    string `json:"site"`
	Type    string `json:"type"`
	Count   int64  `json:"count"`
	Bytes   int64  `json:"bytes"`
	Sampled bool   `json:"sampled"`
}

// Mark is a moment that the user labelled.
type Mark struct {
	Name  string `json:"name"`
	Nanos int64  `json:"t_ns"`
}

// Timeline is one process's totals over time.
type Timeline struct {
	ProcessKey table.ProcessKey
	PID        int32
	Process    string
	// Totals has an entry for each resource that was counted, by its name.
	Totals map[string]Total
	GCs    []GC
}

// Total is one resource in a whole process.
type Total struct {
	// Traced counts what the trace saw opened. System is the system's own count, if that was sampled.
	Traced, System series.Series
	// Limit is the most that the process may have, or 0.
	Limit int64
}

// GC is one collection on a Timeline.
type GC struct {
	Nanos      int64
	Generation int32
	Snapshot   bool
}
