// Package finding is the result of a diagnosis. Its JSON form is the output of `report --format json`.
package finding

import (
	"fmt"
	"slices"
	"strings"

	"leaktrace/internal/analyze/judge"
	"leaktrace/internal/analyze/series"
	"leaktrace/internal/table"
)

// Verdict is the judgement on one call site.
type Verdict = judge.Verdict

// The verdicts.
const (
	Leak       = judge.Leak
	Undisposed = judge.Undisposed
	Unclear    = judge.Unclear
	Plateau    = judge.Plateau
	Balanced   = judge.Balanced
)

// Verdicts lists every verdict, worst first.
var Verdicts = judge.Verdicts

// Finding is one cause and everything that follows from it.
type Finding struct {
	// ID is the same for the same site in another run or build.
	ID      string  `json:"id"`
	Verdict Verdict `json:"verdict"`
	// Reason is the rule that decided the verdict.
	Reason   judge.Rule `json:"reason"`
	Resource string     `json:"resource"`
	Type     string     `json:"type"`
	// Thing names what is counted as a program's author knows it, in the plural, where that is not Type.
	Thing string `json:"thing,omitempty"`
	// PID and Process name the holder, which may differ from the process that Stack ran in.
	PID        int32            `json:"pid"`
	Process    string           `json:"process"`
	ProcessKey table.ProcessKey `json:"process_key"`
	// OtherProcess is the one that put them there, that inherited them, or that was to close them.
	OtherProcess string `json:"other_process,omitempty"`
	// Site is Stack[0] as text, or empty if the trace cannot name one.
	Site string `json:"site"`
	// Runtime is Python, Node.js or Java if the program runs on one of those, whose lines are not known. There is no Site then.
	Runtime string `json:"runtime,omitempty"`
	// Stack runs from the site outwards.
	Stack []Frame `json:"stack"`
	// Caller is the frame to blame when the site is a helper whose other callers behave.
	Caller string `json:"caller,omitempty"`
	// Call is the library function that the site called, if that is known.
	Call string `json:"call,omitempty"`
	// MadeAt is where the things were made, if the site is another line: the one that keeps them, or that made their owner.
	MadeAt *Frame `json:"made_at,omitempty"`
	// Inferred is true if no event places the leak itself. The site is then where a target or an owner was made, or the one call in the code that fits.
	Inferred      bool     `json:"inferred,omitempty"`
	TargetType    string   `json:"target_type,omitempty"`
	Opened        int64    `json:"opened"`
	Outstanding   int64    `json:"outstanding"`
	Finalized     int64    `json:"finalized"`
	Peak          int64    `json:"peak"`
	RetainedBytes *int64   `json:"retained_bytes"`
	RootPath      []string `json:"root_path"`
	// Unclosed counts the handles that the program's own code opened and did not close, whatever the verdict.
	Unclosed int64 `json:"unclosed,omitempty"`
	// FailsGate is true if --fail-on matches it.
	FailsGate bool `json:"fails_gate,omitempty"`
	// PerHour is how fast a leak, or what may be one, piles up.
	PerHour float64 `json:"per_hour,omitempty"`
	// Limit is the most of the resource that the process may have, and SecondsToLimit how long this leak would take to use up the rest.
	Limit          int64    `json:"limit,omitempty"`
	SecondsToLimit *float64 `json:"seconds_to_limit,omitempty"`
	// LimitOf is what that limit counts: the finding's Resource, or "inotify".
	LimitOf string `json:"limit_of,omitempty"`
	// Shape says how objects are kept: event, collection, chain, timer, gchandle, async or buffer.
	Shape string `json:"shape,omitempty"`
	// Field is the one that keeps them, as "RateFeed.RateChanged", if the program's assemblies say.
	Field    string `json:"field,omitempty"`
	Evidence string `json:"evidence"`
	// Advice says what to do next; Caveats say what the finding had to do without.
	Advice  string   `json:"advice,omitempty"`
	Caveats []string `json:"caveats,omitempty"`
	// Names are the commonest names among the outstanding objects.
	Names []Name `json:"names,omitempty"`
	// Parts are the other resources that have the same cause.
	Parts []Part `json:"parts,omitempty"`
	// Source is the text of the site's line, if the sources were given.
	Source string `json:"source,omitempty"`

	// EventType is Type as the tables of events have it.
	EventType string `json:"-"`
	// Grounds are all that was weighed for the verdict.
	Grounds []judge.Evidence `json:"-"`
	// ReleaseUnseen is true if the trace cannot tell those that were released from those that are kept.
	ReleaseUnseen bool `json:"-"`
	// PerByte is how many objects piled up for each byte that the process allocated.
	PerByte float64 `json:"per_byte,omitempty"`
	// Curve is the number open over time.
	Curve series.Series `json:"-"`
	// Paths are the distinct stacks that the finding covers.
	Paths []Path `json:"routes,omitempty"`
}

// Listed is true of a finding that every format of a report shows.
func (f *Finding) Listed() bool { return f.Verdict.NeedsAttention() || f.FailsGate }

// Noteworthy is true for a finding that needs attention, or a plateau large enough to be a repro done once.
func (f *Finding) Noteworthy() bool {
	return f.Verdict.NeedsAttention() || f.Verdict == Plateau && !f.Reason.Dismisses() && f.Outstanding >= judge.MinForSite
}

// ModulesToName lists the modules whose symbols the finding needs. Those are the program's own frames that lack a line.
// The system's matter only on a stack that has nothing else, and only if the finding needs attention.
func (f *Finding) ModulesToName() (modules []string) {
	if !f.Noteworthy() {
		return nil
	}
	stack := f.Stack
	if !f.Verdict.NeedsAttention() {
		stack = stack[:min(1, len(stack))] // a report shows only its site
	}
	systemMatters := f.Verdict.NeedsAttention() && !slices.ContainsFunc(stack, func(frame Frame) bool { return frame.Own })
	for _, frame := range stack {
		if frame.Own && frame.Line == 0 || systemMatters && frame.Function == "" {
			modules = append(modules, frame.Module)
		}
	}
	return modules
}

// Blamed is the position in Stack of the line to change: the Caller's, or else the site's.
func (f *Finding) Blamed() int {
	if len(f.Stack) == 0 {
		return 0
	}
	return 1 + slices.IndexFunc(f.Stack[1:], func(frame Frame) bool { return frame.String() == f.Caller })
}

// Frame is one function on a stack. Offset is the return address less the module's
// base; it is 0 for jitted code, and the whole address if no module covers it.
type Frame struct {
	Module   string `json:"module"`
	Offset   uint64 `json:"offset"`
	Function string `json:"function,omitempty"`
	File     string `json:"file,omitempty"`
	Line     int    `json:"line,omitempty"`
	Inlined  bool   `json:"inlined,omitempty"`
	// Own is true for the program's code, false for the OS, the runtime and libraries.
	Own bool `json:"own"`
	// Dependency is true for a third party's code in a Linux program, as against the language's own library.
	Dependency bool `json:"-"`
}

// String gives module!function, or module+0xoffset where the function is unknown.
func (f Frame) String() string {
	switch {
	case f.Function != "" && f.Module != "":
		return f.Module + "!" + f.Function
	case f.Function != "":
		return f.Function
	case f.Module != "":
		return fmt.Sprintf("%s+%#x", f.Module, f.Offset)
	}
	return fmt.Sprintf("%#x", f.Offset)
}

// AtLine is the same for all calls on one line of source. Where that is unknown, it is the call itself.
func (f Frame) AtLine() Frame {
	if f.Line > 0 {
		return Frame{Module: f.Module, Function: f.Function, Line: f.Line}
	}
	return Frame{Module: f.Module, Function: f.Function, Offset: f.Offset}
}

// Position gives the source file's base name and the line, or nothing if they are unknown.
func (f Frame) Position() string {
	if f.File == "" {
		return ""
	}
	return fmt.Sprintf("%s:%d", f.File[strings.LastIndexAny(f.File, `/\`)+1:], f.Line)
}

// Name is an object name and the number of handles that have it.
type Name struct {
	Name  string `json:"name"`
	Count int64  `json:"count"`
}

// Part is a resource folded into a finding, such as the events of a leaked thread.
type Part struct {
	Resource string `json:"resource"`
	Type     string `json:"type"`
	Count    int64  `json:"count"`
}

// Path is one distinct stack, from the site outwards, and its share of a finding. Its JSON form is what diff needs of it.
type Path struct {
	Stack  table.StackID `json:"-"`
	Frames []Frame       `json:"-"`
	// Route stands in for Frames where a comparison needs no more of them.
	Route uint64 `json:"route,string"`
	// Ordinal counts the earlier lines of the site's method that open the same type.
	Ordinal     int   `json:"ordinal,omitempty"`
	Opened      int64 `json:"opened"`
	Outstanding int64 `json:"outstanding"`
	Finalized   int64 `json:"finalized,omitempty"`
}
