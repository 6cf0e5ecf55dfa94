// Package analyze diagnoses a stored trace with whatever symbols can be had, and keeps its derived tables.
package analyze

import (
	"context"

	"leaktrace/internal/analyze/describe"
	"leaktrace/internal/analyze/heap"
	"leaktrace/internal/analyze/load"
	"leaktrace/internal/finding"
	"leaktrace/internal/symbolize/program"
	"leaktrace/internal/symbolize/stacks"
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
	Trace     *trace.Reader
	Stacks    *stacks.Set
	Heaps     []*heap.Heap
	Report    *finding.Report
	programs  *program.Set
	processes []*load.Process
}

// Run diagnoses once to learn which frames matter, and again if symbols then name them.
func Run(ctx context.Context, r *trace.Reader, options Options) (*Result, error) {
	d, err := prepare(ctx, r, options)
	if err != nil {
		return nil, err
	}
	result := &Result{Trace: r, Stacks: d.Stacks, Heaps: d.Heaps, programs: d.Programs, processes: d.Processes}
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
