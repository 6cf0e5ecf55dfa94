package describe

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"leaktrace/internal/analyze/detect"
	"leaktrace/internal/analyze/judge"
	"leaktrace/internal/finding"
	"leaktrace/internal/resource"
	"leaktrace/internal/symbolize/stacks"
	"leaktrace/internal/table"
)

// caveats state what a finding had to do without.
type caveats []string

func (c *caveats) add(applies bool, format string, args ...any) {
	if applies {
		*c = append(*c, fmt.Sprintf(format, args...))
	}
}

func (w *writer) caveats() (all caveats) {
	switch {
	case w.Cluster != nil:
		all = w.siteCaveats()
	case w.Growth != nil && w.decision.Listed():
		all.add(w.f.Site == "" && w.Site.Others == nil, "No line of your code is known to make or keep them.")
		all.add(w.f.Site != "" && !w.Site.Retains, "This is the line that made them. The one that keeps them is not known.")
		if !w.Site.Retains {
			all.addAssemblies(w.p)
		}
	case w.Stall != nil:
		all.add(w.Site.Group == nil, "The finalizer's stack was not recorded, so the line at which it waits is unknown.")
	}
	all.add(w.Site.Inference == detect.FromTarget, "The site is inferred: it is where the target (%s) was allocated.", w.Held.TargetType)
	all.add(w.Site.Inference == detect.FromOwner, "The site is inferred: a library opens these for other objects, and this line made %s of those objects.", count(w.Site.Count))
	all.add(w.Site.Inference == detect.FromCode, "The site is inferred: no other call in the program's code fits.")
	const mostCandidates = 6
	for _, other := range w.Site.Others[:min(len(w.Site.Others), mostCandidates)] {
		place := strings.TrimSpace(other.Site() + " " + other.Path[0].Position())
		all.add(other.Count == 0, "A candidate: %s.", place)
		all.add(other.Count > 0, "A candidate: %s made %s, disposed or not.", place, count(other.Count))
	}
	all.add(len(w.Site.Others) > mostCandidates, "There are %d more candidates.", len(w.Site.Others)-mostCandidates)
	for _, module := range w.p.Program().Unproven {
		all.add(w.Site.Inference == detect.FromCode, "The trace does not identify the build of %s. The copy that was read has all the types that the trace names.", module.Name)
	}
	all.add(w.Held.ByTarget, "They are told apart by their targets in a snapshot, so handles that were freed are not counted.")
	all.add(w.Held.Later > 0, "The retained bytes leave out the %s made after the last snapshot.", count(w.Held.Later))
	for _, other := range w.Repeats {
		if g := other.Growth; g != nil {
			all.add(other.Site.Inference == detect.FromArming, "The site is inferred: it armed %s timers while the heap gained %s.", count(other.Site.Count), count(g.Counts.Rise()))
			all.add(w.Kind == resource.Timer && g.Shape == detect.Collection, "They are also kept in a %s held by %s: take each out of that too.", g.Through, g.Holder)
		}
		if other.Type == finding.WholeHeap && w.Kind.KeepsObjects && w.f.RetainedBytes == nil {
			all.add(true, "Meanwhile %s; a heap snapshot would show how much of that these keep.", heapGrew(other.Total))
		}
	}
	return all
}

// addAssemblies says if some of the program's own assemblies could not be read.
func (c *caveats) addAssemblies(p *detect.Process) {
	missing := p.Program().Missing
	if len(missing) == 0 {
		return
	}
	first := slices.MinFunc(slices.Collect(maps.Keys(missing)), func(a, b *stacks.Module) int { return cmp.Compare(a.Key(), b.Key()) })
	others := ""
	if len(missing) > 1 {
		others = fmt.Sprintf(", nor were %d more", len(missing)-1)
	}
	c.add(true, "To get field names and lines, give the folder of the program's assemblies with --symbols. %s was not read%s: %v.", first.Name, others, missing[first])
}

func (w *writer) siteCaveats() (all caveats) {
	p, c, g := w.p, w.Cluster, w.Main
	if g.Calls != nil {
		all.add(g.Calls.Owner.Process != p.Owner.Process, "Put there by %s, whose stack this is.", p.Trace.Process(g.Calls.Owner))
		all.add(g.Calls.Borrowed, "The program's frames in this stack were logged for a later event on the same thread.")
	}
	all.add(g.Attribution == table.FromListing, "These were seen only in /proc, and not in a system call, so they have no call site.")
	switch {
	case w.interpreter() != nil:
		all.add(true, "This is a %s program, so its line is not known: leaktrace sees only the runtime's own code.", w.interpreter().Name)
	case w.f.Site == "" && g.Calls == nil && g.Attribution != table.FromListing:
		all.add(true, "No stack was recorded for these, so there is no call site.")
	case len(w.Site.Path) > 0 && !w.Site.Path[0].Own && w.Bug != nil && w.Bug.Elsewhere != "":
		all.add(true, "%s", w.Bug.Elsewhere)
	case len(w.Site.Path) > 0 && !w.Site.Path[0].Own:
		all.add(true, "None of your code is on the stack. If one of these modules is yours, name it with --own.")
	}
	all.add(g.Unnamed && !p.ManagedOnly(), "Some managed frames have no name, so the true site may be further in.")
	if p.Lost > 0 && c.Outstanding > 0 {
		all.add(c.Confirmed < c.Outstanding, "Events were lost, so up to %s of these may in fact have been closed.", count(min(p.Lost, c.Outstanding-c.Confirmed)))
		all.add(c.Confirmed == c.Outstanding, "Events were lost, but the system still listed every one of these as open.")
	}
	all.add(c.AfterCut > 0, "%s of these were opened after part of the file was cut off, and their closes may be in that part.", count(c.AfterCut))
	all.add(c.ClosesLost > 0, "%s more were closed without a logged event, and are not counted.", count(c.ClosesLost))
	switch {
	case c.Verdict() == finding.Leak && g.Managed && w.Kind.Finalizable && p.Outlived(c, detect.OldestGeneration) == 0:
		all.add(true, "They survived partial garbage collections, but no full one ran. `%s` forces one.", w.forceCollection())
	case c.Verdict() == finding.Undisposed && c.Trend.Growing() && p.Outlived(c, 0) >= judge.MinForSite:
		all.add(true, "Some have survived a garbage collection, and may be a leak. Force a full collection with `%s`: those that stay open leak.", w.forceCollection())
	}
	return all
}
