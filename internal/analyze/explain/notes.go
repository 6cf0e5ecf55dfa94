package explain

import (
	"fmt"
	"maps"
	"slices"

	"leaktrace/internal/analyze/heap"
	"leaktrace/internal/analyze/judge"
	"leaktrace/internal/analyze/load"
	"leaktrace/internal/finding"
	"leaktrace/internal/resource"
	"leaktrace/internal/table"
)

// howToRecord names Windows' own tools only for a trace that came from them.
func (f *Facts) howToRecord() string {
	if f.Manifest().Source != "etl" {
		return "Record one with `leaktrace record`."
	}
	return "Record one with `leaktrace record`, with `wpr -start Handle -filemode`, " +
		"or with `PerfView /kernelEvents=default+Handle /ClrEvents=default+GCHandle collect`."
}

// tolerableLoss: with more than one event in this many lost, finding nothing proves nothing.
const tolerableLoss = 10

// notes says what limits the whole report, and whether finding nothing would mean anything.
func (f *Facts) notes() (notes []string, judgeable bool) {
	// A gap is the cause of any blindness.
	notes = f.gaps()
	if blind := f.blindness(); blind != "" && len(notes) == 0 {
		notes = append(notes, blind)
	}
	for _, p := range f.Processes {
		if silentTracing(p) && atLimit(p) == "" {
			notes = append(notes, fmt.Sprintf("Tracing is not working: the handle count of %s moved, but no handle event arrived. Run `leaktrace doctor`.", p))
		}
	}
	m := f.Manifest()
	judgeable = len(notes) == 0 && m.Complete && f.Lost(0)*tolerableLoss < m.Records
	notes = append(notes, f.incompleteness()...)
	if m.LostEvents+m.LostBuffers > 0 {
		lost := plural(m.LostEvents, "event")
		if m.LostBuffers > 0 {
			lost += " and " + plural(m.LostBuffers, "whole buffer")
		}
		notes = append(notes, fmt.Sprintf("Lost %s, against %s kept. Loss can hide a leak as well as fake one.", lost, count(m.Records)))
	}
	notes = slices.Concat(notes, m.Warnings, f.unaskedSnapshots())
	for _, p := range f.Processes {
		notes = append(notes, bystanderNotes(p)...)
		if h := f.heaps[p.Process]; h != nil && len(h.Whole()) < len(h.Snapshots) {
			fault := map[bool]string{false: "lost pieces", true: "stop at dotnet-gcdump's limit of 10 million objects"}[p.Dumped()]
			notes = append(notes, fmt.Sprintf("Heap snapshots of %s that %s, and are not compared: %d of %d.", p, fault, len(h.Snapshots)-len(h.Whole()), len(h.Snapshots)))
		}
		if h := f.heaps[p.Process]; h != nil && slices.ContainsFunc(h.Snapshots, func(s heap.Snapshot) bool { return s.Sampled }) {
			notes = append(notes, fmt.Sprintf("The heap of %s is sampled, so its counts and sizes are estimates. dotnet-gcdump does not sample.", p))
		}
	}
	return notes, judgeable
}

func (f *Facts) unaskedSnapshots() []string {
	var taken, paused int64
	for _, h := range f.heaps {
		for _, s := range h.Snapshots {
			taken, paused = taken+1, paused+s.PauseNanos
		}
	}
	if taken == 0 || f.Manifest().Settings["snapshots-unasked"] == "" {
		return nil
	}
	return []string{fmt.Sprintf("The launched program was paused for %s, %s in all, which also ran its finalizers. --no-snapshots leaves it alone.",
		plural(taken, "heap snapshot"), finding.Span(paused))}
}

func sawHandles(p *load.Process) bool {
	return slices.ContainsFunc(p.Groups, func(g *load.Group) bool { return g.Resource == resource.Handle.Name && len(g.Steps) > 0 })
}

// wouldShow is true of a source whose silence about a process means something.
func wouldShow(p *load.Process) bool {
	return p.ManagedOnly() && p.Sees(resource.GCHandle) || isListed(p)
}

// blindness explains a trace that holds none of the events that could show a leak.
func (f *Facts) blindness() string {
	some := func(test func(*load.Process) bool) bool { return slices.ContainsFunc(f.Processes, test) }
	const none = "This trace has no handle events"
	switch sighted := some(func(p *load.Process) bool { return sawHandles(p) || wouldShow(p) || p.Dumped() && f.comparedHeap(p) }); {
	case f.interrupted():
		return "The import did not finish: it was stopped, or ran out of disk. Run it again: `" + f.importCommand() + "`."
	case sighted && f.Window != nil && !some(f.actedInWindow):
		return "Nothing was opened " + f.Window.Label + "."
	case sighted:
		return ""
	case some((*load.Process).Dumped):
		return "Growth takes two whole dumps of one run of a process. Repeat the repro, take another, and name them all, oldest first: `leaktrace report FIRST.gcdump SECOND.gcdump`."
	case f.Recording():
		return "No handle event of the target has been stored yet."
	case f.Manifest().Settings["name"] != "" && !some(func(p *load.Process) bool { return len(p.Sights) > 0 }):
		return fmt.Sprintf("No process named %q ran during the recording. Give --name the name of an executable or of a .NET entry assembly.", f.Manifest().Settings["name"])
	case !f.Manifest().Complete:
		return none + " in the part that was stored. " + f.howToRecord()
	case some(func(p *load.Process) bool { return len(p.TypeCounts) > 0 }):
		return none + " of its target: it did not run, or opened nothing. Run the repro while recording."
	case some((*load.Process).ManagedOnly):
		return none + ": it was recorded without the runtime's GC handle keyword (0x3). Record one with `leaktrace record`."
	case f.Manifest().HandleTracing:
		return none + ", although they were switched on. `leaktrace doctor` checks that they arrive."
	}
	return none + ": it was recorded without them. " + f.howToRecord()
}

func (f *Facts) actedInWindow(p *load.Process) bool {
	return f.comparedHeap(p) || slices.ContainsFunc(p.Groups, func(g *load.Group) bool { return g.Opened > 0 && g.Attribution != table.FromBefore })
}

// silentTracing is true if the system's count of a target's handles moved while no handle event came.
func silentTracing(p *load.Process) bool {
	moved := func(s table.HandleCount) bool {
		return max(s.Handles-p.OSHandles[0].Handles, p.OSHandles[0].Handles-s.Handles) > judge.Few
	}
	promised := p.Sees(resource.Handle) && p.Sights[resource.Handle.Name].Types == ""
	return promised && !sawHandles(p) && slices.ContainsFunc(p.OSHandles, moved)
}

// bystanderNotes name a process that was not a target and gained handles all along.
func bystanderNotes(p *load.Process) (notes []string) {
	net, byType := map[string]int64{}, map[string][]judge.Span{}
	for _, row := range p.TypeCounts {
		net[row.Type] += row.Opened - row.Closed
		byType[row.Type] = append(byType[row.Type], sample(row.Nanos, net[row.Type]))
	}
	for _, name := range slices.Sorted(maps.Keys(net)) {
		if keepsRising(byType[name], p.Window) >= judge.Many && !p.Exited {
			notes = append(notes, fmt.Sprintf("%s was not a target, but gained %s %s handles: record it with --pid %d.", p, count(net[name]), name, p.PID))
		}
	}
	return notes
}

func (f *Facts) incompleteness() []string {
	const mostDetails = 3
	var notes []string
	switch {
	case f.Recording():
		notes = append(notes, "The recording is still running: this is its state a few seconds ago.")
	case slices.ContainsFunc(f.Losses, func(l table.Loss) bool { return l.Cause == table.Unrecorded }): // gaps says why
	case !f.Manifest().Complete:
		notes = append(notes, "The trace is incomplete: it was cut short or damaged, and the report covers what could be read.")
	}
	for _, l := range f.Losses {
		fresh := l.Detail != "" && !slices.Contains(notes, l.Detail)
		if fresh && l.Cause != "dropped" && l.Cause != table.Unrecorded && len(notes) <= mostDetails {
			notes = append(notes, l.Detail)
		}
	}
	return notes
}
