package describe

import (
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"leaktrace/internal/analyze/detect"
	"leaktrace/internal/analyze/heap"
	"leaktrace/internal/analyze/judge"
	"leaktrace/internal/analyze/merge"
	"leaktrace/internal/finding"
	"leaktrace/internal/resource"
	"leaktrace/internal/table"
)

// evidence is the sentence that gives a finding's figures, and why they led to its verdict.
func (w *writer) evidence() string {
	text := w.figures(w.decider)
	if w.decider.Decision() == w.decision {
		text += w.because()
	}
	text += w.forecastText() + w.neighbourText() + w.threadsText()
	if w.Held.Armed > 0 && w.decider == w.Cause {
		text += fmt.Sprintf("; heap snapshot %d has %s armed", w.Held.Snapshot, count(w.Held.Armed))
	}
	return text
}

func (w *writer) figures(c *merge.Cause) string {
	switch {
	case c.Growth != nil:
		return growthFigures(c.Growth) + growthPlace(c.Growth)
	case c.Stall != nil:
		return stallFigures(c)
	case c.Total != nil:
		return w.totalFigures(c)
	}
	return w.siteFigures()
}

func (w *writer) siteFigures() string {
	c, of := w.Cluster, " of "+count(w.Opened)
	switch {
	case w.decision.Reason() == judge.TimerStateUnknown:
		text := count(w.Outstanding) + of + " fired too seldom to show whether they were disposed: they are slow, or the thread pool is starved"
		if w.Lasting > 0 {
			text += "; " + count(w.Lasting) + " of them fired a period or more after they were armed"
		}
		return text
	case w.Main.Attribution == table.LeftInChild:
		return count(c.Outstanding) + " were closed here, but live on in a child that inherited them"
	case c.Finalized > 0 && (c.Source() == judge.Finalizer || w.Main.Objects):
		return w.finalizerFigures()
	case w.Main.Objects:
		return "none" + of + " was left to the finalizer"
	case c.Outstanding == 0 && w.f.Verdict == finding.Balanced:
		return "none" + of + " left"
	case c.Outstanding == 0:
		return "up to " + count(w.f.Peak) + of + " were open at once"
	case w.f.Verdict == finding.Balanced:
		return count(c.Outstanding) + of + " still in use at the end"
	}
	text := count(c.Outstanding) + of + " " + w.Kind.Kept
	switch overdue := int64(c.Trend.Excess); {
	case w.p.Window != nil:
		text += ", of those opened " + w.p.Window.Label
	case w.f.Verdict == finding.Plateau, w.decision.Reason() == judge.Outliers:
	case c.Trend.Overdue && overdue*5 < c.Outstanding*4:
		text += fmt.Sprintf("; %s of them, %s, have far outlived those that were closed, and the rest may be in use", count(overdue), pace(overdue, c.Trend.Horizon-c.First))
	case w.p.Exited && c.Trend.Growing():
		text += ", " + pace(c.Outstanding, c.Last-c.First) + ", up to the exit"
	default:
		text += ", " + pace(c.Outstanding, c.Last-c.First)
	}
	if c.Finalized > 0 {
		text += "; the finalizer closed " + count(c.Finalized)
	}
	return text
}

func (w *writer) finalizerFigures() string {
	text := "the finalizer closed " + count(w.Finalized)
	if !w.Main.Objects || w.Main.Calls != nil {
		text += " of " + count(w.Opened)
	}
	if gcs := len(w.p.ReleasedByGC(w.Cluster)); gcs > 0 {
		text += " after " + plural(int64(gcs), "collection")
	}
	if w.Cluster.Verdict() == finding.Undisposed {
		text += fmt.Sprintf("; up to %s were open at once", count(w.f.Peak))
	}
	if w.Outstanding > 0 {
		text += fmt.Sprintf(", and %s still wait for a collection", count(w.Outstanding))
	}
	return text
}

func growthFigures(g *detect.Growth) string {
	const shown = 4
	var figures []string
	for _, s := range g.Counts {
		if g.Shape == detect.Buffer {
			figures = append(figures, humanize.IBytes(uint64(s.Open)))
		} else {
			figures = append(figures, count(s.Open))
		}
	}
	if len(figures) > shown {
		figures = slices.Replace(figures, 2, len(figures)-2, "…")
	}
	return fmt.Sprintf("%s over snapshots %d to %d", strings.Join(figures, " → "), g.Snapshots[0].Number, g.Snapshots[len(g.Snapshots)-1].Number)
}

func growthPlace(g *detect.Growth) string {
	switch g.Shape {
	case detect.Async:
		return ", each still waiting"
	case detect.Event:
		if g.Field == g.Holder {
			return ", each subscribed to " + g.Holder
		}
		return fmt.Sprintf(", each subscribed to an event of %s (%s)", g.Holder, g.Through)
	case detect.Collection, detect.Buffer:
		return fmt.Sprintf(", in a %s held by %s", g.Through, g.Holder)
	case detect.Chain:
		return fmt.Sprintf(", in a chain of %s held by %s", g.Through, g.Holder)
	case detect.Timer:
		return ", each kept by a timer that is still armed"
	case detect.GCHandle:
		return ", each held by a " + g.Holder
	}
	return ", held by " + g.Holder
}

func stallFigures(c *merge.Cause) string {
	var figures []string
	if n := int64(c.Stall.Collections); n > 0 {
		figures = append(figures, fmt.Sprintf("the finalizer of one %s did not return through the last %s", heap.ShortName(c.Type), plural(n, "collection")))
	}
	if c.Stall.Queued != nil {
		figures = append(figures, "the finalizer's queue grew, "+growthFigures(c.Stall.Queued[0].Growth))
	}
	return strings.Join(figures, "; ")
}

func (w *writer) totalFigures(c *merge.Cause) string {
	switch t := c.Total; {
	case c != w.Cause:
		return fmt.Sprintf("it made %s, and the system's count kept rising, by %s", count(w.Opened), count(t.Rise))
	case t.Sites != nil:
		return fmt.Sprintf("their total keeps growing, %s, though no single site keeps enough to be listed", pace(c.Outstanding, t.Sites.Last-t.Sites.First))
	case c.Kind == resource.Object:
		return fmt.Sprintf("%s in %s, and no other finding accounts for that", heapGrew(t), finding.Span(t.Counts.Last().End-t.Counts[0].End))
	case c.Kind == resource.Memory:
		return fmt.Sprintf("the process's memory outside the managed heap kept growing, by %s in %s",
			humanize.IBytes(uint64(t.Rise)), finding.Span(t.Counts.Last().End-t.Counts[0].End))
	case c.Kind == resource.Assembly:
		return count(t.Rise) + " were generated or loaded again, and never unloaded"
	case c.Kind.Quota > 0:
		open, quota := w.p.Usage(c.Kind)
		return fmt.Sprintf("Windows' count kept rising, to %s of a quota of %s, and no other finding accounts for these", count(open), count(quota))
	}
	return fmt.Sprintf("the system's count kept rising, by %s, and no other finding accounts for these", count(c.Total.Rise))
}

func heapGrew(t *detect.Total) string {
	return "the managed heap grew by " + humanize.IBytes(uint64(t.Rise))
}

// threadsText reads "; they keep 60 pool threads busy, with 4 Event + 1 Thread each".
func (w *writer) threadsText() (text string) {
	threads := w.Cause
	if w.Kind == resource.Timer && w.Consequences != nil {
		threads = w.Consequences[0]
		text = fmt.Sprintf("; they keep %s busy", plural(threads.Outstanding, "pool thread"))
	}
	if threads.Kind != resource.Thread || threads.Consequences == nil {
		return text
	}
	var terms []string
	for _, part := range partsOf(threads.Consequences) {
		terms = append(terms, fmt.Sprintf("%d %s", (part.Count+threads.Outstanding/2)/threads.Outstanding, part.Type))
	}
	return text + ", with " + strings.Join(terms, " + ") + " each"
}
