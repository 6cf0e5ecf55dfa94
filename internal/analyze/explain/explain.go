// Package explain turns the judge's rulings into findings, audits them, and says what was not checked.
package explain

import (
	"cmp"
	"runtime"
	"slices"

	"golang.org/x/sync/errgroup"

	"leaktrace/internal/analyze/load"
	"leaktrace/internal/analyze/site"
	"leaktrace/internal/finding"
	"leaktrace/internal/resource"
	"leaktrace/internal/symbolize/stacks"
	"leaktrace/internal/table"
	"leaktrace/trace"
)

// Detail says which findings get their whole stack, their paths' frames and their curve.
// The rest carry only their site, which matters with 100,000 of them.
type Detail int

// The levels of detail.
const (
	Listed     Detail = iota // every finding that is not balanced
	Brief                    // only the first findings, which is all that a short text shows
	Everything               // all
	Routes                   // the stacks of those that need attention, the route of every path, and no curves
)

const briefFindings, topAllocations = 100, 20

// Options changes the question that is asked of a trace.
type Options struct {
	Owners stacks.Ownership
	// From and To, each a mark's name or a time since the start, keep only what was opened between them.
	From, To string
	Detail   Detail
	// Path is the trace as the user named it, if that is not its folder.
	Path string
}

// Facts is what a diagnosis needs of a trace. It can be diagnosed again once its stacks have more names.
type Facts struct {
	*load.Trace
	options Options
	heaps   map[table.ProcessKey]*processHeap
}

// item is a finding in the making. One that has no site's history behind it has no cluster and no main.
type item struct {
	finding.Finding
	process *site.Process
	cluster *site.Cluster
	// main is the group whose stack the finding shows.
	main *site.Group
	// lead takes its place if the line to change is another.
	lead *site.Group
	// bug is its kind, if that is known, and owner the type to dispose otherwise.
	bug   *resource.Bug
	owner string
	words words
	// bounded is true of things that go by themselves in time.
	bounded, recognised bool
	// made lists the lines that allocated its objects, and what grows with them.
	made []site.Line
	// handles are its GC handles, once a snapshot has been searched for them.
	handles []liveHandle
}

// Load reads a trace, and compares its heap snapshots.
func Load(r *trace.Reader, options Options) (*Facts, error) {
	loaded, err := load.Read(r, options.From, options.To)
	if err != nil {
		return nil, err
	}
	f := &Facts{Trace: loaded, options: options}
	return f, f.loadHeaps()
}

// Diagnose labels the stacks with the names now known, and judges every site.
func (f *Facts) Diagnose() (*finding.Report, error) {
	f.Stacks.Label(f.options.Owners)
	report := &finding.Report{Trace: f.summary(), Marks: f.Marks, Coverage: []finding.Coverage{}}
	var items []*item
	busiestFirst := slices.SortedStableFunc(slices.Values(f.Processes), func(a, b *load.Process) int { return cmp.Compare(b.Events, a.Events) })
	placed, clusters := f.judgeSites(busiestFirst)
	for i, loaded := range busiestFirst {
		p := placed[i]
		found, err := f.diagnoseProcess(p, clusters[i])
		if err != nil {
			return nil, err
		}
		items = append(items, found...)
		suspects, err := f.suspects(loaded, found)
		if err != nil {
			return nil, err
		}
		report.Suspects, report.Older = append(report.Suspects, suspects...), append(report.Older, older(p)...)
		report.Allocations = append(report.Allocations, allocationSites(p)...)
		if len(p.Intervals)+len(p.GCs)+len(p.OSHandles) > 0 {
			report.Timelines = append(report.Timelines, timeline(p))
		}
		if len(p.Sights) > 0 {
			report.Coverage = append(report.Coverage, f.coverage(loaded))
		}
	}
	slices.SortStableFunc(items, worseFirst)
	report.Findings = make([]finding.Finding, len(items))
	for rank, it := range items {
		it.describe(f.options.Detail, rank)
		report.Findings[rank] = it.Finding
	}
	slices.SortStableFunc(report.Older, func(a, b finding.Older) int { return cmp.Compare(b.Count, a.Count) })
	slices.SortStableFunc(report.Allocations, func(a, b finding.AllocationSite) int { return cmp.Compare(b.Bytes, a.Bytes) })
	report.Allocations = report.Allocations[:min(len(report.Allocations), topAllocations)]
	report.Notes, report.Trace.Judgeable = f.notes()
	return report, nil
}

// judgeSites places one process at a time, since they share stacks, and judges them side by side.
func (f *Facts) judgeSites(processes []*load.Process) (placed []*site.Process, clusters [][]*site.Cluster) {
	for _, loaded := range processes {
		placed = append(placed, site.Place(loaded, f.Stacks))
	}
	clusters = make([][]*site.Cluster, len(placed))
	var judges errgroup.Group
	judges.SetLimit(runtime.GOMAXPROCS(0))
	for i, p := range placed {
		judges.Go(func() error {
			clusters[i] = p.Clusters()
			return nil
		})
	}
	_ = judges.Wait()
	return placed, clusters
}

func (f *Facts) diagnoseProcess(p *site.Process, clusters []*site.Cluster) ([]*item, error) {
	var items []*item
	for _, c := range clusters {
		items = append(items, f.conclude(p, c))
	}
	unlisted := slices.DeleteFunc(slices.Clone(items), func(it *item) bool { return it.Verdict.NeedsAttention() })
	for _, it := range items {
		f.recognise(it)
		if err := f.nameNeighbour(it); err != nil {
			return nil, err
		}
	}
	f.doubtUntoldTimers(p, items)
	items, err := f.addHeapFindings(p, fold(p, items))
	for _, it := range items {
		f.recognise(it) // those that only the heap has shown
	}
	items = f.blameFinalizer(p, foldByLine(items))
	for _, it := range items {
		if slices.ContainsFunc(items, func(other *item) bool {
			return it.MethodID != "" && other.ID == it.MethodID && other.Verdict.NeedsAttention()
		}) {
			it.MethodID = ""
		}
	}
	items = append(items, f.audit(p, items, unlisted)...)
	// With no collection since, objects that nobody disposed look like those that somebody did.
	return slices.DeleteFunc(items, func(it *item) bool {
		return it.Verdict == finding.Balanced && it.main != nil && it.main.Objects && (len(p.GCs) == 0 || p.GCs[len(p.GCs)-1].Nanos <= it.main.FirstMade)
	}), err
}

func worseFirst(a, b *item) int {
	// A kibibyte of retained memory weighs as much as one handle.
	weight := func(it *item) int64 { return it.Outstanding + it.Finalized + *cmp.Or(it.RetainedBytes, new(int64))>>10 }
	if a.Verdict != b.Verdict {
		return b.Verdict.Severity() - a.Verdict.Severity()
	}
	return cmp.Or(cmp.Compare(weight(b), weight(a)), cmp.Compare(b.Opened, a.Opened), cmp.Compare(a.ProcessKey, b.ProcessKey))
}

func (f *Facts) summary() finding.Trace {
	m := f.Manifest()
	t := finding.Trace{
		ID: m.ID, Records: m.Records, LostEvents: m.LostEvents, Complete: m.Complete, Recording: f.Recording(),
		Source: m.Source, Host: m.Host, Start: m.Start, DurationNanos: m.DurationNanos,
	}
	if !slices.ContainsFunc(f.Processes, func(p *load.Process) bool { return len(p.Sights) > 0 && !p.Dumped() }) {
		for _, h := range f.heaps {
			t.Dumps += len(h.Snapshots)
		}
	}
	if f.Window != nil {
		t.Window, t.FromNanos, t.ToNanos = f.Window.Label, f.Window.From, min(f.Window.To, m.DurationNanos)
	}
	return t
}
