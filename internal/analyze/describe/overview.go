package describe

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"leaktrace/internal/analyze/detect"
	"leaktrace/internal/analyze/frames"
	"leaktrace/internal/analyze/load"
	"leaktrace/internal/finding"
	"leaktrace/internal/resource"
	"leaktrace/internal/table"
)

// Timeline is a process's totals over time.
func Timeline(p *detect.Process) finding.Timeline {
	t := finding.Timeline{ProcessKey: p.Owner.Process, PID: p.PID, Process: p.Name, Totals: map[string]finding.Total{}}
	for _, kind := range resource.All {
		if kind.Chart == "" {
			continue
		}
		var total finding.Total
		if traced := p.TotalOf(kind); traced.Peak() > 0 {
			total.Traced = traced
		}
		if system := p.SystemCount(kind); system.Peak() > 0 {
			total.System = system
		}
		if total.Traced != nil || total.System != nil {
			_, total.Limit = p.Usage(kind)
			t.Totals[kind.Name] = total
		}
	}
	for _, gc := range p.GCs {
		t.GCs = append(t.GCs, finding.GC{Nanos: gc.Nanos, Generation: gc.Generation, Snapshot: gc.Snapshot})
	}
	return t
}

// Older lists what was open before the trace began and still is. It may be the leak so far.
func Older(p *detect.Process) (older []finding.Older) {
	for _, g := range p.Groups {
		if g.Attribution == table.FromBefore && g.Outstanding > 0 {
			older = append(older, finding.Older{PID: p.PID, Process: p.Name, Type: g.Label, Count: g.Outstanding, Names: topNames([]*frames.Group{g})})
		}
	}
	return older
}

// AllocationSites sums allocations by type and first own frame. Those with no such frame are the runtime's.
func AllocationSites(p *detect.Process) []finding.AllocationSite {
	sums := map[finding.AllocationSite]finding.AllocationSite{}
	for _, a := range p.Allocations {
		if key := (finding.AllocationSite{PID: p.PID, Site: p.OwnSites[a.Stack], Type: a.Type, Sampled: a.Sampled}); key.Site != "" {
			sum := cmp.Or(sums[key], key)
			sum.Count, sum.Bytes = sum.Count+a.Count, sum.Bytes+a.Bytes
			sums[key] = sum
		}
	}
	// Samples repeat what the logged objects show, and can credit a small type with hundreds of times its bytes.
	if slices.ContainsFunc(slices.Collect(maps.Keys(sums)), func(key finding.AllocationSite) bool { return !key.Sampled }) {
		maps.DeleteFunc(sums, func(key, _ finding.AllocationSite) bool { return key.Sampled })
	}
	return slices.SortedFunc(maps.Values(sums), func(a, b finding.AllocationSite) int {
		return cmp.Or(cmp.Compare(a.Site, b.Site), cmp.Compare(a.Type, b.Type))
	})
}

// Summary describes the recording.
func (t Trace) Summary() finding.Trace {
	m := t.Manifest()
	summary := finding.Trace{
		ID: m.ID, Records: m.Records, LostEvents: m.LostEvents, Complete: m.Complete, Recording: t.Recording(),
		Source: m.Source, Host: m.Host, Start: m.Start, DurationNanos: m.DurationNanos, Labels: m.Labels, Builds: t.builds(),
	}
	onlyDumps := !slices.ContainsFunc(t.Processes, func(p *load.Process) bool { return len(p.Capabilities) > 0 && !p.Dumped() })
	for _, p := range t.Processes {
		if onlyDumps && p.Heap != nil {
			summary.Dumps += len(p.Heap.Snapshots)
		}
	}
	if w := t.Window; w != nil {
		summary.Window, summary.FromNanos, summary.ToNanos = w.Label, w.From, min(w.To, m.DurationNanos)
	}
	return summary
}

// builds leaves out a module that the trace does not identify.
func (t Trace) builds() map[string]string {
	builds := map[string]string{}
	for _, l := range t.Stacks.Locations {
		own := slices.ContainsFunc(l.Frames, func(f finding.Frame) bool { return f.Own })
		if m := l.Module; own && m != nil && (m.BuildID != "" || m.PDBGUID != "" || m.TimeStamp != 0) {
			builds[m.Name] = cmp.Or(m.BuildID, m.PDBGUID, fmt.Sprintf("%08x%x", m.TimeStamp, m.Size))
		}
	}
	return builds
}

// LeftOpen counts a site once, however many processes ran it.
func LeftOpen(findings []finding.Finding) (left finding.LeftOpen) {
	sites := map[string]bool{}
	for i := range findings {
		if f := &findings[i]; f.Resource == resource.Handle.Name && f.Outstanding > 0 {
			left.Handles += f.Outstanding
			sites[f.ID] = true
		}
	}
	left.Sites = len(sites)
	return left
}
