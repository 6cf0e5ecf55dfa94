package describe

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"leaktrace/internal/analyze/detect"
	"leaktrace/internal/analyze/judge"
	"leaktrace/internal/analyze/load"
	"leaktrace/internal/finding"
	"leaktrace/internal/resource"
	"leaktrace/internal/table"
)

// gaps says what a recording did not see, such that finding nothing proves nothing.
func (t Trace) gaps() (notes []string) {
	const mostDetails = 3
	for _, l := range t.Losses {
		if l.Cause == table.Unrecorded && len(notes) < mostDetails {
			notes = append(notes, l.Detail)
		}
	}
	for _, p := range t.Processes {
		notes = append(notes, atLimit(p), unexaminedHeap(p))
	}
	notes = append(notes, t.tooFewListings())
	return slices.DeleteFunc(notes, func(note string) bool { return note == "" })
}

// atLimit describes a process that can leak no more, because it can open no more.
func atLimit(p *load.Process) string {
	if len(p.OSHandles) == 0 {
		return ""
	}
	last := p.OSHandles[len(p.OSHandles)-1]
	if last.Limit == 0 || last.Handles < last.Limit-aFew {
		return ""
	}
	return fmt.Sprintf("%s is at its limit, with %s of %s descriptors open, so its opens fail with \"Too many open files\".%s "+
		"To find a line that opened them before the recording, record it from its next start.", p, count(last.Handles), count(last.Limit), holdings(p))
}

// holdings lists what a process has open, by type and by name, the most first.
func holdings(p *load.Process) string {
	const mostTypes, mostNames = 4, 3
	byType, names := map[string]int64{}, map[string]map[string]int64{}
	for _, g := range p.Groups {
		if g.Resource != resource.Handle.Name || g.Outstanding == 0 {
			continue
		}
		byType[g.Type] += g.Outstanding
		if names[g.Type] == nil {
			names[g.Type] = map[string]int64{}
		}
		for name, n := range g.Names {
			names[g.Type][name] += n
		}
	}
	var parts []string
	for _, typeName := range largest(byType, mostTypes) {
		var named []string
		for _, name := range largest(names[typeName], mostNames) {
			named = append(named, count(names[typeName][name])+" "+name)
		}
		part := count(byType[typeName]) + " of type " + typeName
		if len(named) > 0 {
			part += " (" + strings.Join(named, ", ") + ")"
		}
		parts = append(parts, part)
	}
	if len(parts) == 0 {
		return ""
	}
	return " It holds " + strings.Join(parts, "; ") + "."
}

func largest(counts map[string]int64, most int) []string {
	keys := slices.SortedFunc(maps.Keys(counts), func(a, b string) int { return cmp.Or(cmp.Compare(counts[b], counts[a]), cmp.Compare(a, b)) })
	return keys[:min(len(keys), most)]
}

// unexaminedHeap describes a heap that was still growing in the last third of the run, when it was too costly to take a snapshot of.
func unexaminedHeap(p *load.Process) string {
	const leastGrowth = 16 << 20
	capability := p.Capabilities[resource.Object.Name]
	if capability.Reason == "" {
		return ""
	}
	var before, after int64
	for _, gc := range p.GCs {
		if gc.Nanos < p.End-(p.End-p.Start)/3 {
			before = gc.HeapBytes
		}
		after = gc.HeapBytes
	}
	if after-before < max(leastGrowth, before/10) {
		return ""
	}
	return fmt.Sprintf("The heap of %s was still growing, from %s to %s, and %s. Use --snapshot-every to take them anyway.",
		p, humanize.IBytes(uint64(before)), humanize.IBytes(uint64(after)), capability.Reason)
}

// leastListed is how long it takes to list a process's descriptors often enough to see them grow.
const leastListed = 2 * time.Second

func isListed(p *load.Process) bool {
	return p.Capabilities[resource.Handle.Name].Method == table.SeenByListing
}

func listedTime(p *load.Process) int64 { return p.End - p.Began() }

func listedBriefly(p *load.Process) bool { return isListed(p) && listedTime(p) < int64(leastListed) }

// tooFewListings applies if no process was listed for long enough, or if one that was not held many descriptors.
func (t Trace) tooFewListings() string {
	brief := detect.Filter(t.Processes, listedBriefly)
	if slices.ContainsFunc(t.Processes, func(p *load.Process) bool { return len(p.Capabilities) > 0 && !listedBriefly(p) }) {
		brief = detect.Filter(brief, func(p *load.Process) bool { return p.Events >= judge.MinForMixed })
	}
	if len(brief) == 0 {
		return ""
	}
	return fmt.Sprintf("%s was seen for only %s. Without the right to trace system calls, a verdict takes at least %v. Run the repro for longer, or record as root.",
		brief[0], finding.Span(listedTime(brief[0])), leastListed)
}
