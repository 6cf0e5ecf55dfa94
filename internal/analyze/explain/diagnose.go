// Package explain judges the call sites of a stored trace. docs/verdicts.md gives the rules.
package explain

import (
	"cmp"
	"maps"
	"slices"

	"leaktrace/internal/finding"
	"leaktrace/internal/symbolize/stacks"
	"leaktrace/internal/table"
	"leaktrace/trace"
)

// Detail says which findings get their whole stack, their paths' frames and their curve.
// The rest carry only their site, which matters with 100,000 of them.
type Detail int

// The levels of detail.
const (
	// Listed covers every finding that is not balanced.
	Listed Detail = iota
	// Brief covers only the first findings, which is all that a short text shows.
	Brief
	// Everything covers all.
	Everything
)

const briefFindings = 100

// Options changes the question that is asked of a trace.
type Options struct {
	Owners stacks.Ownership
	// From and To, each a mark's name or a time since the start, keep only what was opened between them.
	From, To string
	Detail   Detail
}

// Facts is what a diagnosis needs of a trace. It can be diagnosed again once its stacks have more names.
type Facts struct {
	reader    *trace.Reader
	manifest  trace.Manifest
	stacks    *stacks.Set
	options   Options
	processes map[table.ProcessKey]*process
	losses    []table.Loss
	marks     []finding.Mark
	window    *window
	heaps     heapFacts
}

// item is a finding in the making.
type item struct {
	finding.Finding
	process *process
	groups  []*group
	// main is the group whose stack the finding shows, or nil.
	main *group
}

// Diagnose labels the stacks with the names now known, and judges every site.
func (f *Facts) Diagnose() (*finding.Report, error) {
	f.stacks.Label(f.options.Owners)
	report := &finding.Report{Trace: f.summary(), Marks: f.marks}
	var items []*item
	for _, p := range f.inOrder() {
		found, err := f.addHeapFindings(p, f.diagnoseProcess(p))
		if err != nil {
			return nil, err
		}
		items = append(items, found...)
		if it := f.descriptorGrowth(p, found); it != nil {
			items = append(items, it)
		}
		report.Older = append(report.Older, p.older()...)
		report.Allocations = append(report.Allocations, p.allocationSites(f.stacks)...)
		if len(p.intervals)+len(p.gcs)+len(p.osHandles) > 0 {
			report.Timelines = append(report.Timelines, p.timeline())
		}
	}
	slices.SortStableFunc(items, worseFirst)
	report.Findings = make([]finding.Finding, len(items))
	for rank, it := range items {
		it.describe(f.options.Detail == Everything || it.Verdict != finding.Balanced && (f.options.Detail == Listed || rank < briefFindings))
		report.Findings[rank] = it.Finding
	}
	f.rank(report)
	report.Notes, report.Trace.Judgeable = f.notes()
	return report, nil
}

func (f *Facts) diagnoseProcess(p *process) []*item {
	f.placeSites(p)
	p.measureActivity(f.window)
	var items []*item
	for _, site := range p.sites() {
		for _, c := range p.divide(site, 0) {
			if it := f.conclude(p, c); it != nil {
				items = append(items, it)
			}
		}
	}
	return fold(p, items)
}

func (f *Facts) inOrder() []*process {
	return slices.SortedFunc(maps.Values(f.processes), func(a, b *process) int { return cmp.Compare(a.Process, b.Process) })
}

func worseFirst(a, b *item) int {
	retained := func(it *item) int64 { return *cmp.Or(it.RetainedBytes, new(int64)) }
	if byVerdict := cmp.Compare(slices.Index(finding.Verdicts, a.Verdict), slices.Index(finding.Verdicts, b.Verdict)); byVerdict != 0 {
		return byVerdict
	}
	// A kibibyte of retained memory weighs as much as one handle.
	weight := func(it *item) int64 { return it.Outstanding + it.Finalized + retained(it)>>10 }
	return cmp.Or(cmp.Compare(weight(b), weight(a)), cmp.Compare(b.Opened, a.Opened))
}

// rank puts the report's other lists in order, largest first.
func (f *Facts) rank(report *finding.Report) {
	const topAllocations = 20
	slices.SortStableFunc(report.Older, func(a, b finding.Older) int { return cmp.Compare(b.Count, a.Count) })
	slices.SortStableFunc(report.Allocations, func(a, b finding.AllocationSite) int { return cmp.Compare(b.Bytes, a.Bytes) })
	report.Allocations = report.Allocations[:min(len(report.Allocations), topAllocations)]
	slices.SortStableFunc(report.Timelines, func(a, b finding.Timeline) int {
		return cmp.Compare(f.processes[b.ProcessKey].events, f.processes[a.ProcessKey].events)
	})
}

func (f *Facts) summary() finding.Trace {
	m := &f.manifest
	return finding.Trace{
		ID: m.ID, Records: m.Records, LostEvents: m.LostEvents, Complete: m.Complete, Recording: f.reader.Recording(),
		Source: m.Source, Host: m.Host, Start: m.Start, DurationNanos: m.DurationNanos,
	}
}

// overEventPipe is true if the trace has the .NET runtime's events and none of the kernel's.
func (f *Facts) overEventPipe() bool {
	return f.manifest.Source == "nettrace" || f.manifest.Source == "eventpipe"
}
