package describe

import (
	"cmp"
	"fmt"
	"strings"

	"leaktrace/internal/analyze/detect"
	"leaktrace/internal/analyze/heap"
	"leaktrace/internal/analyze/judge"
	"leaktrace/internal/analyze/merge"
	"leaktrace/internal/finding"
	"leaktrace/internal/resource"
	"leaktrace/internal/table"
)

// advice leads with the next step where the verdict is in doubt, but still names the fix of a bug that it knows.
func (w *writer) advice() string {
	next := w.nextStep()
	switch {
	case w.f.Verdict == finding.Balanced:
		return ""
	case next == "":
		return w.fix()
	case w.Bug != nil && w.decision.Listed() && (w.Growth == nil || w.Bug.Owner != nil):
		return next + " If they leak: " + w.bug().Fix
	}
	return next
}

func (w *writer) nextStep() string {
	reason, g := w.decision.Reason(), w.decider.Growth
	switch {
	case w.decider.Total != nil:
		return w.totalAdvice(w.decider)
	case w.decider.Decision() != w.decision:
		return ""
	case reason == judge.LostCloses:
		t := Trace{Trace: w.p.Trace}
		return "Record again with less load, or with `" + t.command(w.p.Process, t.flagsAgainstLoss(w.p.Process)) + "`."
	case reason == judge.NotYetCollected:
		return "Force a collection with `" + w.forceCollection() + "`: if the count drops they are undisposed, and if not they leak."
	case reason == judge.TimerStateUnknown:
		return "Record again with `" + w.withSnapshots() + "`: the heap shows which timers are still armed."
	case g == nil || reason == judge.OneShot || reason == judge.BoundedCalls || !w.decision.Noteworthy():
		return reasons[reason].next
	case w.f.Verdict == finding.Plateau:
		return "If the repro ran only once, repeat it with a snapshot after each time: a leak then keeps growing."
	case w.f.Verdict == finding.Unclear && g.Shape != detect.Buffer:
		return "Repeat the repro several times with a snapshot after each: a leak keeps growing, and a cache levels off."
	case reason == judge.Backlog && g.Shape == detect.Collection && w.decider.Bug.Owner == nil:
		return fmt.Sprintf("Look for a path that skips the removal from the %s, or for a consumer that cannot keep up. Limit its size.", g.Through)
	}
	return ""
}

func (w *writer) withSnapshots() string {
	t := Trace{Trace: w.p.Trace}
	return t.command(w.p.Process, snapshotFlag(w.p.Process))
}

// forceCollection is a command that does so. Only a recording that is still running can be asked for a snapshot.
func (w *writer) forceCollection() string {
	if w.p.Trace.Recording() {
		return "leaktrace snapshot"
	}
	return w.withSnapshots()
}

func (w *writer) totalAdvice(c *merge.Cause) string {
	switch {
	case c.Total.Sites != nil:
		return "Record for longer, so that the sites that keep growing stand out from start-up. --all lists every site."
	case c.Kind == resource.Memory:
		return c.Kind.Fix
	case c.Kind == resource.Object && w.p.ComparedHeap():
		return "`leaktrace heap types` shows which types grew."
	case c.Kind == resource.Object:
		return "Record again with `" + w.withSnapshots() + "` to learn which objects pile up."
	case c.Kind != resource.Handle:
		return c.Kind.FixUnplaced
	case w.p.Sees(resource.Handle):
		return "No event shows where they were opened. Record again without --types. If that changes nothing, run `leaktrace doctor`."
	case w.p.ComparedHeap():
		return "No growing SafeHandle in the heap holds them, so look at native code and raw handles. On Windows, an elevated recording names the site."
	}
	return "Record again with --snapshot-every. Each snapshot closes the handles that are only undisposed, and shows what keeps the rest."
}

// bug is the row of advice that fits, if any does, in the finding's own terms.
func (w *writer) bug() *resource.Bug {
	bug, name, holder := w.Bug, heap.ShortName(w.Type), ""
	switch g := w.Growth; {
	case w.Stall != nil:
		bug = resource.ObjectBug(resource.ObjectSign(finalizerShape, false, "", nil))
	case g == nil:
		return bug
	case g.Field != "":
		holder = strings.TrimPrefix(strings.TrimPrefix(g.Field, "thread "), "static ")
	default:
		holder = "the " + g.Through
	}
	terms := strings.NewReplacer("TYPE", name, "HOLDER", holder)
	return &resource.Bug{Thing: terms.Replace(cmp.Or(bug.Thing, "TYPE objects")), Fix: terms.Replace(bug.Fix)}
}

func (w *writer) fix() string {
	where := "here"
	if w.f.Caller != "" {
		where = "in " + w.f.Caller
	}
	switch bug := w.bug(); {
	case w.closersDied():
		return fmt.Sprintf("Close the handle here if %s exits without having taken it.", w.Neighbour.Died[0].Name)
	case bug != nil:
		return bug.Fix
	case w.interpreter() != nil:
		return w.interpreter().Tool
	}
	switch finalized := w.Cluster.Source() == judge.Finalizer; {
	case w.Owner != "" && !finalized && w.f.RootPath != nil:
		return fmt.Sprintf("Remove the %s made %s from what holds it, and dispose it, once it is no longer needed.", w.Owner, where)
	case w.Owner != "":
		return fmt.Sprintf("Dispose the %s made %s, with `using` or in its owner's Dispose.", w.Owner, where)
	case finalized && !w.p.Managed:
		return fmt.Sprintf("Close what is opened %s on every path, as with `defer`, and do not leave it to the collector.", where)
	case w.Main.Attribution == table.FromListing && w.p.Sees(w.Kind):
		return "Look at code that receives descriptors over a Unix socket, or opens them through io_uring or an ioctl."
	case w.Main.Attribution == table.FromListing:
		return "Record with the rights that `leaktrace doctor` names, to learn the call site."
	case finalized && w.f.Site == "":
		return "Dispose these objects. To learn where they are made, launch the program with `leaktrace record -- COMMAND`."
	case finalized:
		return fmt.Sprintf("Dispose the object made %s, with `using` or in its owner's Dispose.", where)
	case w.f.Site == "" && w.p.Capabilities[w.Kind.Name].Stacks == table.WholeStacks && w.Kind.Finalizable:
		return "Other handles in this process do have stacks. Fix any site that leaks this type, then record again."
	case w.f.Site == "":
		return w.Kind.FixUnplaced
	case w.Neighbour != nil && w.Neighbour.Opener != nil:
		return fmt.Sprintf("Have %s close each one that it is given, or stop sending them.", w.p)
	}
	text := strings.Replace(w.Kind.Fix, "WHERE", where, 1)
	switch {
	case w.f.Caller != "":
		return text + fmt.Sprintf(" The other callers of %s release theirs.", w.f.Site)
	case w.f.Outstanding*2 < w.Opened:
		return text + " Most are released, so look for an early return or an error path that skips that."
	}
	return text
}
