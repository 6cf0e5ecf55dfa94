package explain

import (
	"fmt"
	"slices"

	"leaktrace/internal/resource"
)

const howToRecord = "Record one with `leaktrace record`, with `wpr -start Handle -filemode`, " +
	"or with `PerfView /kernelEvents=default+Handle collect`."

// tolerableLoss: with more than one event in this many lost, finding nothing proves nothing.
const tolerableLoss = 10

// notes says what limits the whole report, and whether finding nothing would mean anything.
func (f *Facts) notes() (notes []string, judgeable bool) {
	if blind := f.blindness(); blind != "" {
		notes = append(notes, blind)
	}
	for _, p := range f.inOrder() {
		if f.silentTracing(p) {
			notes = append(notes, fmt.Sprintf("Tracing is not working: the handle count of %s moved, but no handle event arrived. Run `leaktrace doctor`.", p))
		}
	}
	m := &f.manifest
	judgeable = len(notes) == 0 && f.lostEstimate()*tolerableLoss < m.Records
	if m.LostEvents+m.LostBuffers > 0 {
		lost := plural(m.LostEvents, "event")
		if m.LostBuffers > 0 {
			lost += " and " + plural(m.LostBuffers, "whole buffer")
		}
		notes = append(notes, fmt.Sprintf("Lost %s, against %s kept. Loss can hide a leak as well as fake one.", lost, count(m.Records)))
	}
	notes = append(notes, f.incompleteness()...)
	notes = append(notes, m.Warnings...)
	for _, p := range f.inOrder() {
		notes = append(notes, p.bystanderNotes()...)
		if f.overEventPipe() && judgeable {
			notes = append(notes, p.uncollectedNotes()...)
		}
		notes = append(notes, f.heapNotes(p)...)
	}
	if f.overEventPipe() && judgeable {
		notes = append(notes, "EventPipe shows GC handles, timers, threads and finalizers. It sees a system handle only when a finalizer closes it.")
	}
	return notes, judgeable
}

// blindness explains a trace that holds none of the events that could show a leak.
func (f *Facts) blindness() string {
	saw := map[string]bool{}
	bystanders := false
	for _, p := range f.processes {
		bystanders = bystanders || len(p.typeCounts) > 0
		for _, g := range p.groups {
			saw[g.Resource] = saw[g.Resource] || len(g.steps) > 0 || f.window != nil && !g.objects
		}
	}
	switch {
	case f.manifest.Source == "eventpipe" && len(f.processes) == 0:
		return "No .NET process was recorded."
	case f.manifest.Source == "nettrace" && !saw[resource.GCHandle.Name]:
		return "This trace has no handle events: it was recorded without the runtime's GC handle keyword (0x3). Record one with `leaktrace record`."
	case f.overEventPipe() || saw[resource.Handle.Name]:
		return ""
	case f.reader.Recording():
		return "No handle event of the target has been stored yet."
	case bystanders:
		return "This trace has no handle events of its target: it did not run, or opened nothing. Run the repro while recording."
	case f.manifest.HandleTracing:
		return "This trace has no handle events, although they were switched on. `leaktrace doctor` checks that they arrive."
	}
	return "This trace has no handle events: it was recorded without them. " + howToRecord
}

func (f *Facts) incompleteness() []string {
	const mostDetails = 3
	var notes []string
	switch {
	case f.reader.Recording():
		notes = append(notes, "The recording is still running: this is its state a few seconds ago.")
	case !f.manifest.Complete:
		notes = append(notes, "The trace is incomplete: it was cut short or damaged, and the report covers what could be read.")
	}
	for _, l := range f.losses {
		if l.Detail != "" && l.Cause != "dropped" && len(notes) <= mostDetails && !slices.Contains(notes, l.Detail) {
			notes = append(notes, l.Detail)
		}
	}
	return notes
}
