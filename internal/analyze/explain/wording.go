package explain

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"leaktrace/internal/finding"
	"leaktrace/internal/resource"
	"leaktrace/internal/table"
)

func count(n int64) string { return humanize.Comma(n) }

func plural(n int64, noun string) string { return english.Plural(int(n), noun, "") }

func span(nanos int64) string { return finding.Span(nanos) }

// pace says how fast n things came over a time, in the unit that gives a readable number.
func pace(n, nanos int64) string {
	if d := time.Duration(nanos); d < 5*time.Second || n < 2 {
		return "within " + span(nanos)
	}
	perSecond := float64(n-1) / time.Duration(nanos).Seconds()
	switch {
	case perSecond >= 2:
		return fmt.Sprintf("about %s a second", count(int64(perSecond+0.5)))
	case perSecond*60 >= 2:
		return fmt.Sprintf("about %.0f a minute", perSecond*60)
	}
	return fmt.Sprintf("about %.0f an hour", max(1, perSecond*3600))
}

var neverClosed = map[string]string{
	resource.Handle.Name: "never closed", resource.GCHandle.Name: "never freed",
	resource.Thread.Name: "never ended", resource.Timer.Name: "keep firing",
}

func (f *Facts) evidence(it *item, c *cluster, r ruling) string {
	switch {
	case it.Verdict == finding.Undisposed:
		return it.finalizerEvidence()
	case it.main.objects:
		return fmt.Sprintf("%s of %s were left to the finalizer", count(c.finalized), count(c.opened))
	case it.Verdict == finding.Balanced && c.outstanding == 0:
		return fmt.Sprintf("none of %s left", count(c.opened))
	case it.Verdict == finding.Balanced:
		return fmt.Sprintf("%s of %s in flight at the end", count(c.outstanding), count(c.opened))
	}
	text := fmt.Sprintf("%s of %s %s", count(c.outstanding), count(c.opened), neverClosed[it.Resource])
	switch {
	case f.window != nil:
		text += ", of those opened " + f.window.label
	case it.Verdict == finding.Plateau && c.shape != stopped:
		return text + ", which is taken for start-up or a pool"
	case it.Verdict == finding.Plateau:
		return text + ", but the count stopped growing while the program worked on"
	case c.partlyInUse():
		text += fmt.Sprintf("; %s of them, %s, have far outlived any that were closed, and the rest may be in use",
			count(c.overdue), pace(c.overdue, c.overdueBefore()-c.first))
	case c.outstanding > 0:
		text += ", " + pace(c.outstanding, c.last-c.first)
		if it.process.exited {
			text += ", up to the exit"
		}
	}
	if c.finalized > 0 {
		text += "; the finalizer closed " + count(c.finalized)
	}
	if r.reason != "" {
		text += "; " + r.reason
	}
	return text
}

func (it *item) finalizerEvidence() string {
	text := fmt.Sprintf("the finalizer closed %s of %s", count(it.Finalized), count(it.Opened))
	if it.main.objects && it.main.stack == nil {
		text = "the finalizer closed " + count(it.Finalized)
	}
	if gcs := it.releasingGCs(); gcs > 0 {
		text += " after " + plural(gcs, "collection")
	}
	text += fmt.Sprintf("; up to %s were open at once", count(it.Peak))
	if it.Outstanding > 0 {
		text += fmt.Sprintf(", and %s still wait for one", count(it.Outstanding))
	}
	return text
}

func advice(it *item) string {
	where := "here"
	if it.Caller != "" {
		where = "in " + it.Caller
	}
	switch {
	case it.Verdict == finding.Plateau:
		return "If the repro ran only once, repeat it several times in one recording: a leak then keeps growing."
	case it.Verdict == finding.Balanced:
		return ""
	case it.Verdict == finding.Undisposed && it.Site == "":
		return "Dispose these objects. To learn where they are made, launch the program with `leaktrace record -- COMMAND`."
	case it.Verdict == finding.Undisposed:
		return fmt.Sprintf("Dispose the object made %s, with `using` or in its owner's Dispose.", where)
	case it.Resource == resource.GCHandle.Name && it.Site == "":
		return "Call Free on these GCHandles. To learn where they are made, launch the program with `leaktrace record -- COMMAND`."
	case it.Resource == resource.GCHandle.Name:
		return "Keep the GCHandle and call Free on it on every path, in a finally block or in Dispose."
	case it.Resource == resource.Timer.Name:
		return fmt.Sprintf("Dispose the timer made %s when its owner is done: a running timer is not collected.", where)
	case it.Resource == resource.Thread.Name && it.Site == "":
		return "The pool adds threads when its work blocks: look for callbacks that sleep or wait."
	case it.Resource == resource.Thread.Name:
		return fmt.Sprintf("Let the threads started %s end, or reuse them.", where)
	case it.Site == "" && slices.ContainsFunc(it.process.groups, func(g *group) bool { return g.Resource == it.Resource && g.stack != nil }):
		return "Other handles of this process do have stacks. Fix any site that leaks this type, then record again."
	case it.Site == "":
		return "Record with stacks, as `leaktrace record` does, to learn the call site."
	case it.main.stack.Owner.Process != it.ProcessKey:
		return fmt.Sprintf("Have %s close each handle that it is given, or stop sending them.", it.process)
	case it.Caller != "":
		return fmt.Sprintf("Close the handle %s: the other callers of %s do close theirs.", where, it.Site)
	case it.Outstanding*2 < it.Opened:
		return "Most are closed, so look for an early return or an error path that skips the close."
	}
	return "Close the handle opened here once it is no longer needed."
}

// caveats state what a finding had to do without.
func (f *Facts) caveats(it *item, c *cluster) []string {
	var caveats []string
	add := func(applies bool, format string, args ...any) {
		if applies {
			caveats = append(caveats, fmt.Sprintf(format, args...))
		}
	}
	g := it.main
	if g.stack != nil && g.stack.Owner.Process != it.ProcessKey {
		add(true, "Put there by %s, whose stack this is.", f.process(g.stack.Owner))
	}
	add(it.Inferred, "The site is inferred: it is where the target (%s) was allocated.", g.TargetType)
	add(g.stack == nil, "No stack was recorded for these, so there is no call site.")
	add(len(g.path) > 0 && !g.path[0].Own, "No frame of the program's own is on the stack; --own names more modules as yours.")
	add(g.unnamed && !f.overEventPipe(), "Some managed frames have no name, so the true site may be further in.")
	add(g.stack != nil && g.stack.Borrowed, "The stack's user half was logged for a later event on the same thread.")
	if lost := f.lostEstimate(); lost > 0 && c.outstanding > 0 {
		add(c.confirmed < c.outstanding, "Events were lost, and up to %s of these may be lost closes.", count(min(lost, c.outstanding-c.confirmed)))
		add(c.confirmed == c.outstanding, "Events were lost, but the system still listed every one of these as open.")
	}
	add(c.afterCut > 0, "%s of these were opened after part of the file was cut off, and their closes may be in that part.", count(c.afterCut))
	add(c.disproved > 0, "%s more were closed without a logged event, and are not counted.", count(c.disproved))
	fullGC := slices.ContainsFunc(it.process.gcs, func(gc table.GC) bool { return gc.Generation >= oldestGeneration })
	add(it.Verdict == finding.Leak && it.Resource == resource.Handle.Name && g.managed && !fullGC,
		"They outlived young collections, but no full one ran: `leaktrace snapshot` forces one.")
	add(it.Verdict == finding.Undisposed && c.shape == growing && it.process.outlived(c, 0) >= enoughSurvivors,
		"Some have outlived a collection, and may be a leak: if `leaktrace snapshot`, which forces a full one, leaves them open, they are.")
	return caveats
}

// each renders parts as a share of n, as in "4 Event + 1 Thread".
func each(parts []finding.Part, n int64) string {
	var terms []string
	for _, part := range parts {
		if part.Resource == resource.Handle.Name {
			terms = append(terms, fmt.Sprintf("%d %s", (part.Count+n/2)/n, part.Type))
		}
	}
	if len(terms) == 0 {
		return ""
	}
	return ", with " + strings.Join(terms, " + ") + " each"
}
