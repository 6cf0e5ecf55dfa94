// Package analyze diagnoses a stored trace with whatever symbols can be had, and keeps its derived tables.
package analyze

import (
	"context"
	"errors"
	"slices"

	"leaktrace/internal/analyze/describe"
	"leaktrace/internal/analyze/heap"
	"leaktrace/internal/finding"
	"leaktrace/internal/symbolize/program"
	"leaktrace/internal/symbolize/stacks"
	"leaktrace/internal/table"
	"leaktrace/trace"
)

// Symbols names code locations.
type Symbols interface {
	// Assemblies finds those of a trace's .NET processes.
	Assemblies(ctx context.Context, r *trace.Reader) program.Finder
	// Resolve fills in the Symbols of whichever of all it can, and reports whether it changed any.
	// Only the modules of wanted, the locations in findings, are worth a download.
	Resolve(ctx context.Context, r *trace.Reader, all, wanted []*stacks.Location) (changed bool, err error)
	// Annotate adds the missing symbol files and the source lines to the final report.
	Annotate(report *finding.Report)
}

// Options configures Run.
type Options struct {
	Owners stacks.Ownership
	// From and To, each a mark's name or a time since the start, keep only what was opened between them.
	From, To string
	Detail   describe.Detail
	// Path is the trace as the user named it, if that is not its folder.
	Path string
	// Symbols may be nil.
	Symbols Symbols
}

// Result is a diagnosis and what it was made from.
type Result struct {
	Trace    *trace.Reader
	Stacks   *stacks.Set
	Heaps    []*heap.Heap
	Report   *finding.Report
	programs *program.Set
}

// Run diagnoses once to learn which frames matter, and again if symbols then name them.
func Run(ctx context.Context, r *trace.Reader, options Options) (*Result, error) {
	d, err := prepare(ctx, r, options)
	if err != nil {
		return nil, err
	}
	result := &Result{Trace: r, Stacks: d.Stacks, Heaps: d.Heaps, programs: d.Programs}
	if result.Report, err = d.report(); err != nil || options.Symbols == nil {
		return result, err
	}
	// With its lines known, a diagnosis may ask about other calls, which then need theirs.
	for resolved := -1; resolved < len(d.Stacks.Locations); {
		resolved = len(d.Stacks.Locations)
		changed, err := options.Symbols.Resolve(ctx, r, d.Stacks.Locations, result.wanted(options.Detail >= describe.Everything))
		if err == nil && changed {
			d.Stacks.Label(options.Owners)
			result.Report, err = d.report()
		}
		if err != nil {
			return nil, err
		}
	}
	options.Symbols.Annotate(result.Report)
	return result, nil
}

// OpenHeaps serves questions about a trace's snapshots, which need no diagnosis.
func OpenHeaps(ctx context.Context, r *trace.Reader, options Options) ([]*heap.Heap, error) {
	set, err := stacks.Load(r)
	if err != nil {
		return nil, err
	}
	programs, err := program.Load(r, set, options.Owners, options.finder(ctx, r))
	if err != nil {
		return nil, err
	}
	return heap.Open(r, options.Owners, programs)
}

func (o Options) finder(ctx context.Context, r *trace.Reader) program.Finder {
	if o.Symbols == nil {
		return nil
	}
	return o.Symbols.Assemblies(ctx, r)
}

// wanted lists the locations on the stacks of the findings that a report shows, worst finding first, and the calls that may explain them.
func (r *Result) wanted(everything bool) []*stacks.Location {
	var wanted []*stacks.Location
	seen := map[*stacks.Location]bool{}
	for _, f := range r.Report.Findings {
		if !everything && !f.Noteworthy() {
			continue
		}
		for _, path := range f.Paths {
			if r.Stacks.Stack(path.Stack) == nil {
				continue
			}
			for _, l := range r.Stacks.Stack(path.Stack).Locations {
				if !seen[l] {
					seen[l], wanted = true, append(wanted, l)
				}
			}
		}
	}
	return append(wanted, r.programs.Locations()...)
}

// Save rewrites the trace's derived tables. The findings go last, and so vouch for the others.
func (r *Result) Save() error {
	if err := errors.Join(r.Stacks.Save(r.Trace), r.programs.Save()); err != nil {
		return err
	}
	return trace.Replace(r.Trace, func(yield func(*table.Finding) bool) {
		for i := range r.Report.Findings {
			if !yield(findingRow(&r.Report.Findings[i], r.Report.Trace.Host)) {
				return
			}
		}
	})
}

// Saved reports whether a trace has its derived tables.
func Saved(r *trace.Reader) bool {
	return !slices.ContainsFunc(trace.Tables(), func(t trace.Table) bool { return t.Derived && !t.Added && len(r.Files(t.Name)) == 0 })
}

// Derive writes a trace's derived tables, with no symbols but those it already holds.
func Derive(ctx context.Context, r *trace.Reader) error {
	result, err := Run(ctx, r, Options{Detail: describe.Brief})
	if err != nil {
		return err
	}
	return result.Save()
}

func findingRow(f *finding.Finding, host string) *table.Finding {
	row := &table.Finding{
		Owner: table.Owner{Process: f.ProcessKey, PID: f.PID}, ID: f.ID, Verdict: string(f.Verdict), Reason: f.Reason.String(), Resource: f.Resource,
		Type: f.Type, ProcessName: f.Process, Host: host, Site: f.Site, Opened: f.Opened, Outstanding: f.Outstanding,
		Finalized: f.Finalized, Evidence: f.Evidence, RootPath: f.RootPath,
	}
	if len(f.Stack) > 0 {
		row.File, row.Line = f.Stack[0].File, int32(f.Stack[0].Line)
	}
	if f.RetainedBytes != nil {
		row.RetainedBytes = *f.RetainedBytes
	}
	for _, path := range f.Paths {
		if path.Stack != 0 {
			row.Stacks = append(row.Stacks, int64(path.Stack))
		}
	}
	return row
}
