package analyze

import (
	"cmp"
	"context"
	"runtime"
	"slices"

	"golang.org/x/sync/errgroup"

	"leaktrace/internal/analyze/describe"
	"leaktrace/internal/analyze/detect"
	"leaktrace/internal/analyze/detect/dotnet"
	"leaktrace/internal/analyze/frames"
	"leaktrace/internal/analyze/load"
	"leaktrace/internal/analyze/merge"
	"leaktrace/internal/finding"
	"leaktrace/trace"
)

const topAllocations = 20

// diagnosis is what does not depend on symbols, so that a trace can be diagnosed again once its stacks have more names.
type diagnosis struct {
	*load.Trace
	options Options
	heaps   map[*load.Process]*dotnet.Heap
}

func prepare(ctx context.Context, r *trace.Reader, options Options) (*diagnosis, error) {
	loaded, err := load.Read(r, options.Owners, options.From, options.To, options.finder(ctx, r))
	if err != nil {
		return nil, err
	}
	d := &diagnosis{loaded, options, map[*load.Process]*dotnet.Heap{}}
	d.Stacks.Label(options.Owners)
	for _, p := range d.Processes {
		if d.heaps[p], err = dotnet.Prepare(p, d.Stacks); err != nil {
			return nil, err
		}
	}
	return d, nil
}

// report detects, merges, decides and describes, in that order.
func (d *diagnosis) report() (*finding.Report, error) {
	words := describe.Trace{Trace: d.Trace, Path: d.options.Path}
	report := &finding.Report{Trace: words.Summary(), Marks: d.Marks, Coverage: []finding.Coverage{}}
	processes, sites, err := d.detectSites()
	if err != nil {
		return nil, err
	}
	var decided []describe.Decided
	for i, p := range processes {
		candidates, err := dotnet.Detect(p, d.heaps[p.Process], sites[i])
		if err != nil {
			return nil, err
		}
		candidates = append(candidates, detect.Audit(p, candidates)...)
		for _, cause := range merge.Merge(p, candidates) {
			decided = append(decided, describe.Decided{Process: p, Cause: cause, Decision: cause.Decision()})
		}
		suspects, err := dotnet.Suspects(p, d.heaps[p.Process], candidates)
		if err != nil {
			return nil, err
		}
		report.Suspects = append(report.Suspects, suspects...)
		report.Older = append(report.Older, describe.Older(p)...)
		report.Allocations = append(report.Allocations, describe.AllocationSites(p)...)
		if len(p.Intervals)+len(p.GCs)+len(p.OSHandles) > 0 {
			report.Timelines = append(report.Timelines, describe.Timeline(p))
		}
		if len(p.Capabilities) > 0 {
			report.Coverage = append(report.Coverage, words.Coverage(p.Process))
		}
	}
	report.Findings = describe.Findings(decided, d.options.Detail)
	describe.SuspectsFirst(report.Coverage, report.Findings)
	report.LeftOpen = describe.LeftOpen(report.Findings)
	slices.SortStableFunc(report.Older, func(a, b finding.Older) int { return cmp.Compare(b.Count, a.Count) })
	slices.SortStableFunc(report.Allocations, func(a, b finding.AllocationSite) int { return cmp.Compare(b.Bytes, a.Bytes) })
	report.Allocations = report.Allocations[:min(len(report.Allocations), topAllocations)]
	report.Notes, report.Trace.Judgeable = words.Notes()
	return report, d.Programs.Err()
}

// detectSites takes the processes side by side, the busiest first.
func (d *diagnosis) detectSites() ([]*detect.Process, [][]detect.Candidate, error) {
	busiestFirst := slices.SortedStableFunc(slices.Values(d.Processes), func(a, b *load.Process) int { return cmp.Compare(b.Events, a.Events) })
	processes, sites := make([]*detect.Process, len(busiestFirst)), make([][]detect.Candidate, len(busiestFirst))
	var workers errgroup.Group
	workers.SetLimit(runtime.GOMAXPROCS(0))
	for i, loaded := range busiestFirst {
		workers.Go(func() (err error) {
			processes[i] = detect.NewProcess(d.Trace, loaded, frames.Place(loaded, d.Stacks))
			dotnet.CreditOwners(processes[i])
			sites[i], err = detect.Sites(processes[i])
			return err
		})
	}
	return processes, sites, workers.Wait()
}
