// Package describe puts decisions into words. All the English of a report is here, and none of its reasoning.
package describe

import (
	"cmp"
	"slices"

	"github.com/dustin/go-humanize/english"

	"leaktrace/internal/analyze/detect"
	"leaktrace/internal/analyze/heap"
	"leaktrace/internal/analyze/judge"
	"leaktrace/internal/analyze/merge"
	"leaktrace/internal/analyze/series"
	"leaktrace/internal/finding"
	"leaktrace/internal/resource"
)

const finalizerShape = "finalizer"

// Decided is a cause in its process, and the judge's decision on it.
type Decided struct {
	Process *detect.Process
	Cause   *merge.Cause
	judge.Decision
}

// writer words one finding.
type writer struct {
	*merge.Cause
	p        *detect.Process
	decision judge.Decision
	// decider is the cause itself, unless one that repeats it decided. Counted is the one whose numbers are shown.
	decider, counted *merge.Cause
	f                *finding.Finding
	// The peak, the evidence and the chart all read the curve.
	cachedCurve series.Series
	// sharesLimit is true if other leaks count towards the limit in the forecast, and atLimit if that has been reached.
	sharesLimit, atLimit bool
}

// Findings words every decision, and puts the worst first.
func Findings(decided []Decided, detail Detail) []finding.Finding {
	slices.SortStableFunc(decided, func(a, b Decided) int {
		bySeverity := b.Verdict().Severity() - a.Verdict().Severity()
		return cmp.Or(bySeverity, merge.LargerFirst(a.Cause, b.Cause), cmp.Compare(a.Process.Owner.Process, b.Process.Owner.Process))
	})
	rates := ratesOf(decided)
	findings := make([]finding.Finding, len(decided))
	for rank, d := range decided {
		w := writer{Cause: d.Cause, p: d.Process, decision: d.Decision, decider: d.Cause, counted: d.Cause, f: &findings[rank]}
		w.identify()
		w.count()
		w.f.Unclosed, w.f.PerHour = w.unclosed(), w.perHour()
		if w.Cluster != nil && (w.f.Verdict != finding.Balanced || w.f.Unclosed > 0) {
			w.f.Names = topNames(w.Cluster.Groups)
		}
		if w.f.Verdict != finding.Balanced {
			w.f.Peak = w.peak()
			w.f.Caveats = w.caveats()
		}
		if d.perSecond() > 0 {
			w.forecast(rates, d.perSecond())
		} else if w.Total != nil && w.Kind.Quota > 0 {
			_, w.f.Limit = w.p.Usage(w.Kind)
		}
		w.f.Evidence = w.evidence()
		w.f.Advice = w.advice()
		w.addDetail(detail, rank)
	}
	return findings
}

func (w *writer) identify() {
	held := w.Heap()
	*w.f = finding.Finding{
		ID: w.ID, Verdict: w.decision.Verdict(), Reason: w.decision.Reason(), Grounds: w.Grounds(),
		Resource: w.Kind.Name, Type: w.Type, EventType: w.eventType(), PID: w.p.PID, Process: w.p.Name, ProcessKey: w.p.Owner.Process, OtherProcess: otherProcess(w.Neighbour),
		Stack: []finding.Frame{}, MadeAt: w.Site.MadeAt, Inferred: w.Site.Inference != detect.NotInferred,
		TargetType: held.TargetType, RootPath: held.RootPath, RetainedBytes: held.Bytes, Parts: w.parts(),
	}
	f := w.f
	if bug := w.bug(); bug != nil {
		f.Thing = bug.Thing
	} else if w.Owner != "" {
		f.Thing = english.PluralWord(2, w.Owner, "")
	}
	if r := w.interpreter(); r != nil {
		f.Runtime = r.Name
	} else if caller := w.Caller(); caller != nil {
		f.Caller = caller.String()
	}
	if site := w.Site.Group; site != nil && f.Runtime == "" {
		f.Site, f.Stack = site.Site(), copyFrames(site.Path[:min(1, len(site.Path))])
		if f.Verdict != finding.Balanced && (w.Growth == nil || w.Site.Retains) {
			f.Call = cmp.Or(w.Site.Callee, site.Call())
		}
	}
	switch {
	case w.Growth != nil:
		f.Shape, f.Field = string(w.Growth.Shape), w.Growth.Field
	case w.Stall != nil:
		f.Shape = finalizerShape
		if w.Site.Group == nil && w.Stall.Collections > 0 {
			f.Site = w.Type + ".Finalize"
			f.Stack = []finding.Frame{{Function: f.Site}}
		}
	}
}

func (w *writer) eventType() string {
	switch {
	case w.Type == "SafeFileHandle":
		return "File"
	case w.Cluster != nil:
		return w.Main.Type
	}
	return w.Type
}

// unclosed counts what only a finalizer closed too.
func (w *writer) unclosed() (n int64) {
	if w.Cluster == nil || !w.Kind.Finalizable || w.decision.Reason() == judge.LeftByLibrary {
		return 0
	}
	for _, g := range w.Cluster.Groups {
		if g.Outstanding+g.Finalized > 0 && g.ProgramMustClose() {
			n += g.Outstanding + g.Finalized
		}
	}
	return n
}

// interpreter is the runtime whose code stands on the stack in place of the program's, or nil.
func (w *writer) interpreter() *resource.Interpreter {
	if w.Site.Group == nil {
		return nil
	}
	return w.Site.Interpreter
}

// count takes the numbers of what repeats a cause, if that decided and saw more.
func (w *writer) count() {
	f := w.f
	f.Opened, f.Outstanding, f.Finalized = w.Opened, w.Outstanding, w.Finalized
	f.ReleaseUnseen = w.p.ReleaseUnseen(&w.Candidate)
	if g := w.Growth; g != nil && g.Shape != detect.Buffer {
		if bytes := heap.Allocated(w.p.Heap.Whole()); bytes > 0 {
			f.PerByte = float64(g.Counts.Rise()) / float64(bytes)
		}
	}
	for _, other := range w.Repeats {
		f.Inferred = f.Inferred || other.Site.Inference == detect.FromArming
		if w.decider.Candidate.Decision() != w.decision && other.Decision() == w.decision && other.Cluster == nil {
			w.decider = other
		}
	}
	if w.decider == w.Cause {
		return
	}
	// A program that kept them all while it worked may let go of their holder on its way out.
	if w.Cluster.Verdict() == finding.Undisposed {
		f.Outstanding, f.Finalized = f.Outstanding+f.Finalized, 0
	}
	if g := w.decider.Growth; g == nil || f.Outstanding < g.Counts.Rise() {
		f.Outstanding, w.counted = min(f.Opened, w.decider.Outstanding), w.decider
	}
}

func (w *writer) peak() int64 {
	if w.f.InBytes() {
		return 0
	}
	if w.counted.Cluster == nil && w.counted.Total == nil {
		return max(w.curve().Peak(), w.f.Outstanding)
	}
	return w.curve().Peak()
}

func (w *writer) parts() (parts []finding.Part) {
	if w.Stall != nil {
		for _, queued := range w.Stall.Queued {
			parts = append(parts, partsOf([]*merge.Cause{{Candidate: queued}})...)
		}
	}
	return append(parts, partsBeneath(w.Cause)...)
}

func partsBeneath(c *merge.Cause) []finding.Part {
	parts := partsOf(slices.Concat(c.Consequences, c.Parts))
	if c.Growth != nil {
		return slices.Concat(c.Growth.Parts, parts)
	}
	return parts
}

// partsOf lists some causes and all beneath them, and sums neighbours of one type.
func partsOf(causes []*merge.Cause) (parts []finding.Part) {
	for _, c := range causes {
		if n := len(parts); n == 0 || parts[n-1].Resource != c.Kind.Name || parts[n-1].Type != c.Type {
			parts = append(parts, finding.Part{Resource: c.Kind.Name, Type: c.Type})
		}
		parts[len(parts)-1].Count += c.Outstanding + c.Finalized
		parts = append(parts, partsBeneath(c)...)
	}
	return parts
}
