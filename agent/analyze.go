package agent

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"leaktrace/internal/analyze"
	"leaktrace/internal/finding"
	"leaktrace/internal/symbolize"
	"leaktrace/internal/symbolize/locate"
	"leaktrace/internal/symbolize/stacks"
	"leaktrace/trace"
)

// AnalyzeOptions changes the question that Analyze asks. The zero value asks what `leaktrace report` does.
type AnalyzeOptions struct {
	// Symbols lists where to look for PDBs, each as --symbols takes it. No server is asked unless it is named here.
	Symbols []string
	// Own and Library are patterns that move the line between the program's code and its libraries.
	Own, Library []string
	// From and To, each a mark's name or a time such as "90s", keep only what was opened between them.
	From, To string
}

// Analysis is the verdict on a trace. Having no findings that need attention clears only what Coverage says was checked.
type Analysis struct {
	// Findings holds every site, worst first.
	Findings []Finding
	// Coverage has one entry for each target process.
	Coverage []Coverage
	// Judgeable is false if the trace could not have shown a leak. Notes then says why.
	Judgeable bool
	// Notes say what limits the whole analysis, such as lost events.
	Notes []string
}

// Verdict is the judgement on one site. docs/verdicts.md defines each.
type Verdict string

// The verdicts, worst first.
const (
	Leak       Verdict = "leak"
	Undisposed Verdict = "undisposed"
	Unclear    Verdict = "unclear"
	Plateau    Verdict = "plateau"
	Balanced   Verdict = "balanced"
)

// NeedsAttention is true for the verdicts that a report lists.
func (v Verdict) NeedsAttention() bool { return finding.Verdict(v).NeedsAttention() }

// Finding is one cause. Its fields are those of a finding in a JSON report, which docs/reports.md describes.
type Finding struct {
	ID             string
	Verdict        Verdict
	Reason         string
	Resource, Type string
	PID            int32
	Process        string
	ProcessKey     int64
	// Site is Stack[0] as text, or empty if the trace cannot name one. Caller is the frame to blame if the site is a helper.
	Site, Caller string
	// Call is the library function that the site called, if that is known.
	Call string
	// Stack runs from the site outwards. That of a balanced finding holds only the site.
	Stack                                []Frame
	Opened, Outstanding, Finalized, Peak int64
	// RetainedBytes and RootPath are known only from a heap snapshot.
	RetainedBytes    int64
	RootPath         []string
	Evidence, Advice string
	Caveats          []string
}

// Frame is one function on a stack. Function, File and Line are empty without symbols.
type Frame struct {
	Module         string
	Offset         uint64
	Function, File string
	Line           int
	// Own is true for the program's code.
	Own bool
}

// Coverage is what was and was not looked at in one process, between two times since the trace began.
type Coverage struct {
	PID                 int32
	Process             string
	ProcessKey          int64
	From, To            time.Duration
	Checked, NotChecked []Check
}

// Check is one thing to look at. One that was not has a Reason, and the Command that would.
type Check struct{ Resource, What, Reason, Command string }

// Analyze judges a trace folder, a zip of one, or any file that Import takes.
func Analyze(ctx context.Context, path string, options AnalyzeOptions) (*Analysis, error) {
	var symbolPath locate.Path
	for _, entry := range options.Symbols {
		if err := symbolPath.Add(entry); err != nil {
			return nil, fmt.Errorf("symbols %q: %w", entry, err)
		}
	}
	// A temporary import needs no derived tables.
	opened, err := Open(ctx, path, Options{KeepSurvivors: options.From == "" && options.To == "", Derive: func(*trace.Reader) error { return nil }})
	if err != nil {
		return nil, err
	}
	defer opened.Close()
	result, err := analyze.Run(ctx, opened.Reader, analyze.Options{
		Owners: stacks.NewOwnership(options.Own, options.Library), From: options.From, To: options.To, Path: path,
		Symbols: &symbolize.Resolver{Locator: locate.New(locate.Options{Path: symbolPath})},
	})
	if err = cmp.Or(err, context.Cause(ctx)); err != nil {
		return nil, err
	}
	r := result.Report
	return &Analysis{Findings: convert(r.Findings, publicFinding), Coverage: convert(r.Coverage, publicCoverage), Judgeable: r.Trace.Judgeable, Notes: r.Notes}, nil
}

func convert[From, To any](all []From, each func(From) To) []To {
	converted := make([]To, len(all))
	for i, from := range all {
		converted[i] = each(from)
	}
	return converted
}

func publicFinding(f finding.Finding) Finding {
	return Finding{
		ID: f.ID, Verdict: Verdict(f.Verdict), Reason: f.Reason.String(), Resource: f.Resource, Type: f.Type, PID: f.PID, Process: f.Process, ProcessKey: int64(f.ProcessKey),
		Site: f.Site, Caller: f.Caller, Call: f.Call, Opened: f.Opened, Outstanding: f.Outstanding, Finalized: f.Finalized, Peak: f.Peak,
		RetainedBytes: *cmp.Or(f.RetainedBytes, new(int64)), RootPath: f.RootPath, Evidence: f.Evidence, Advice: f.Advice, Caveats: f.Caveats,
		Stack: convert(f.Stack, func(f finding.Frame) Frame { return Frame{f.Module, f.Offset, f.Function, f.File, f.Line, f.Own} }),
	}
}

func publicCoverage(c finding.Coverage) Coverage {
	check := func(c finding.Check) Check { return Check(c) }
	return Coverage{
		PID: c.PID, Process: c.Process, ProcessKey: int64(c.ProcessKey), From: time.Duration(c.FromNanos), To: time.Duration(c.ToNanos),
		Checked: convert(c.Checked, check), NotChecked: convert(c.NotChecked, check),
	}
}
