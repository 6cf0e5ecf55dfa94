package describe

import (
	"fmt"
	"maps"
	"slices"

	"leaktrace/internal/analyze/heap"
	"leaktrace/internal/analyze/judge"
	"leaktrace/internal/analyze/load"
	"leaktrace/internal/analyze/series"
	"leaktrace/internal/finding"
	"leaktrace/internal/resource"
	"leaktrace/internal/table"
)

// howToRecord names Windows' own tools only for a trace that came from them.
func (t Trace) howToRecord() string {
	if t.Manifest().Source != "etl" {
		return "Record one with `leaktrace record`."
	}
	return "Record one with `leaktrace record`, with `wpr -start Handle -filemode`, " +
		"or with `PerfView /kernelEvents=default+Handle /ClrEvents=default+GCHandle collect`."
}

// tolerableLoss: with more than one event in this many lost, finding nothing proves nothing.
const tolerableLoss = 10

// aFew is how far a count of handles moves by itself, as when it is read.
const aFew = 4

// Notes says what limits the whole report, and whether finding nothing would mean anything.
func (t Trace) Notes() (notes []string, judgeable bool) {
	// A gap is the cause of any blindness.
	notes = t.gaps()
	if blind := t.blindness(); blind != "" && len(notes) == 0 {
		notes = append(notes, blind)
	}
	for _, p := range t.Processes {
		if silentTracing(p) && atLimit(p) == "" {
			notes = append(notes, fmt.Sprintf("Tracing is not working: the handle count of %s moved, but no handle event arrived. Run `leaktrace doctor`.", p))
		}
	}
	m := t.Manifest()
	judgeable = len(notes) == 0 && m.Complete && t.Lost(0)*tolerableLoss < m.Records
	notes = append(notes, t.incompleteness()...)
	if m.LostEvents+m.LostBuffers > 0 {
		lost := plural(m.LostEvents, "event")
		if m.LostBuffers > 0 {
			lost += " and " + plural(m.LostBuffers, "whole buffer")
		}
		notes = append(notes, fmt.Sprintf("The recording lost %s, and kept %s. Lost events can hide a leak, or make healthy code look like one.", lost, count(m.Records)))
	}
	notes = slices.Concat(notes, m.Warnings, t.unaskedSnapshots())
	for _, p := range t.Processes {
		notes = append(notes, bystanderNotes(p)...)
		if h := p.Heap; h != nil && len(h.Whole()) < len(h.Snapshots) {
			cause := "parts were lost"
			if p.Dumped() {
				cause = "dotnet-gcdump stops at 10 million objects"
			}
			notes = append(notes, fmt.Sprintf("The comparison leaves out %s of %s, because %s.", plural(int64(len(h.Snapshots)-len(h.Whole())), "heap snapshot"), p, cause))
		}
		if h := p.Heap; h != nil && slices.ContainsFunc(h.Snapshots, func(s heap.Snapshot) bool { return s.Sampled }) {
			notes = append(notes, fmt.Sprintf("The heap of %s is sampled, so its counts and sizes are estimates. dotnet-gcdump does not sample.", p))
		}
	}
	return notes, judgeable
}

func (t Trace) unaskedSnapshots() []string {
	var taken, paused int64
	for _, p := range t.Processes {
		if p.Heap == nil {
			continue
		}
		for _, s := range p.Heap.Snapshots {
			taken, paused = taken+1, paused+s.PauseNanos
		}
	}
	if taken == 0 || !t.UnaskedSnapshots() {
		return nil
	}
	return []string{fmt.Sprintf("leaktrace took %s, which paused the program for %s in all and ran its finalizers. --no-snapshots turns that off.",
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
func (t Trace) blindness() string {
	some := func(test func(*load.Process) bool) bool { return slices.ContainsFunc(t.Processes, test) }
	const none = "This trace has no handle events"
	switch couldShow := some(func(p *load.Process) bool { return sawHandles(p) || wouldShow(p) || p.Dumped() && p.ComparedHeap() }); {
	case t.interrupted():
		return "The import did not finish: it was stopped, or ran out of disk. Run it again: `" + t.importCommand() + "`."
	case couldShow && t.Window != nil && !some(t.actedInWindow):
		return "Nothing was opened " + t.Window.Label + "."
	case couldShow:
		return ""
	case some((*load.Process).Dumped):
		return "To see growth, take at least two complete dumps of one process, and repeat the repro between them. Then name them all, oldest first: `leaktrace report FIRST.gcdump SECOND.gcdump`."
	case t.Recording():
		return "No handle event of the target has been stored yet."
	case t.Manifest().Settings["name"] != "" && !some(func(p *load.Process) bool { return len(p.Capabilities) > 0 }):
		return fmt.Sprintf("No process named %q ran during the recording. Give --name the name of an executable or of a .NET entry assembly.", t.Manifest().Settings["name"])
	case !t.Manifest().Complete:
		return none + " in the part that was stored. " + t.howToRecord()
	case some(func(p *load.Process) bool { return len(p.TypeCounts) > 0 }):
		return none + " of its target: it did not run, or opened nothing. Run the repro while recording."
	case some((*load.Process).ManagedOnly):
		return none + ": it was recorded without the runtime's GC handle keyword (0x3). Record one with `leaktrace record`."
	case t.Manifest().HandleTracing:
		return none + ", although they were switched on. `leaktrace doctor` checks that they arrive."
	}
	return none + ": it was recorded without them. " + t.howToRecord()
}

func (t Trace) actedInWindow(p *load.Process) bool {
	return p.ComparedHeap() || slices.ContainsFunc(p.Groups, func(g *load.Group) bool { return g.Opened > 0 && g.Attribution != table.FromBefore })
}

// silentTracing is true if the system's count of a target's handles moved while no handle event came.
func silentTracing(p *load.Process) bool {
	moved := func(s table.HandleCount) bool {
		return max(s.Handles-p.OSHandles[0].Handles, p.OSHandles[0].Handles-s.Handles) > aFew
	}
	promised := p.Sees(resource.Handle) && p.Capabilities[resource.Handle.Name].Types == ""
	return promised && !sawHandles(p) && slices.ContainsFunc(p.OSHandles, moved)
}

// bystanderNotes name a process that was not a target and gained handles all along.
func bystanderNotes(p *load.Process) (notes []string) {
	net, byType := map[string]int64{}, map[string]series.Series{}
	for _, row := range p.TypeCounts {
		net[row.Type] += row.Opened - row.Closed
		byType[row.Type] = append(byType[row.Type], series.Sample(row.Nanos, net[row.Type]))
	}
	for _, name := range slices.Sorted(maps.Keys(net)) {
		if rise, _ := judge.AssessTotal(byType[name].Within(p.Window)); rise >= judge.MinForMixed && !p.Exited {
			notes = append(notes, fmt.Sprintf("%s was not a target, but gained %s %s handles: record it with --pid %d.", p, count(net[name]), name, p.PID))
		}
	}
	return notes
}

func (t Trace) incompleteness() []string {
	const mostDetails = 3
	var notes []string
	switch {
	case t.Recording():
		notes = append(notes, "The recording is still running: this is its state a few seconds ago.")
	case slices.ContainsFunc(t.Losses, func(l table.Loss) bool { return l.Cause == table.Unrecorded }): // gaps says why
	case !t.Manifest().Complete:
		notes = append(notes, "The trace is incomplete: it was cut short or damaged, and the report covers what could be read.")
	}
	for _, l := range t.Losses {
		fresh := l.Detail != "" && !slices.Contains(notes, l.Detail)
		if fresh && l.Cause != "dropped" && l.Cause != table.Unrecorded && len(notes) <= mostDetails {
			notes = append(notes, l.Detail)
		}
	}
	return notes
}
