package dotnet

import (
	"cmp"
	"math"
	"regexp"
	"slices"
	"strings"

	"leaktrace/internal/analyze/detect"
	"leaktrace/internal/analyze/frames"
	"leaktrace/internal/analyze/heap"
	"leaktrace/internal/analyze/judge"
	"leaktrace/internal/resource"
	"leaktrace/internal/symbolize/program"
)

// constructor picks the type out of a library's constructor.
var constructor = regexp.MustCompile(`^(?:System|Microsoft)\.(?:[\w.]*\.)?(\w+)\.\.ctor$`)

// recognised names the kind of bug behind a site, and moves it to the line that made the resource's owner.
func (d detector) recognised(c detect.Candidate) detect.Candidate {
	if !d.Managed || !c.Decision().Listed() {
		return c
	}
	beneath := callsBeneath(&c)
	if c.Kind == resource.Handle {
		c = d.withDisposable(c, beneath)
	}
	for i := range resource.Bugs {
		bug := &resource.Bugs[i]
		if bug.Kind != c.Kind || !slices.ContainsFunc(beneath, bug.HasSign) && !d.isFinalizedWith(&c, bug) {
			continue
		}
		owned, found := d.atOwner(c, bug)
		if !found && c.Main.Origin != frames.Program {
			owned, found = d.atOwnerInCode(c, bug)
		}
		if found || c.Main.Origin == frames.Program && !bug.Ambiguous() {
			owned.Bug = bug
			return owned
		}
		if c.Site.Others == nil {
			c.Site.Others = owned.Site.Others
		}
	}
	// Beside the kernel's events, a wrapper that is known only as an object holds no descriptor.
	empty := c.Main.Objects && c.Kind == resource.Handle && d.Sees(resource.Handle)
	if c.Finalized > 0 && c.Site.Group == c.Main && isLeftByLibrary(c.Main, beneath, empty) {
		c = c.With(judge.Finalizer, judge.LeftByLibrary, true).With(judge.Finalizer, judge.NoHandleInside, empty && c.Main.Calls != nil)
		c.Owner = ""
	}
	return c
}

// isFinalizedWith is true of wrappers that are among a bug's finalized types, if all of those were finalized about as often.
func (d detector) isFinalizedWith(c *detect.Candidate, bug *resource.Bug) bool {
	named := slices.ContainsFunc(bug.Finalizes, func(typeName *regexp.Regexp) bool { return typeName.MatchString(c.Type) })
	return c.IsWrappers() && c.Main.Origin != frames.Program && named && d.finalizedAsOften(c, bug)
}

func (d detector) finalizedAsOften(c *detect.Candidate, bug *resource.Bug) bool {
	for _, typeName := range bug.Finalizes {
		var n int64
		for _, row := range d.Finalizations {
			if d.Window.Holds(row.Nanos) && typeName.MatchString(row.Type) {
				n += row.Count
			}
		}
		if n == 0 || 2*n < c.Finalized {
			return false
		}
	}
	return bug.Finalizes != nil
}

// atOwnerInCode serves a trace without allocations. The owners must be seen to be finalized, and their line to have run again and again.
func (d detector) atOwnerInCode(c detect.Candidate, bug *resource.Bug) (_ detect.Candidate, found bool) {
	if bug.Owner == nil || !d.finalizedAsOften(&c, bug) {
		return c, false
	}
	owners, _ := d.ownerCalls(bug, func(*program.Call) bool { return true })
	hot := calls(detect.Filter(owners, isHot))
	site := hot.site()
	if site.Group == nil {
		c.Site.Others = owners.prefer(isHot).lines()
		return c, false
	}
	c.Site, c.ID, c.Owner = site, detect.NewID(c.Kind.Name, c.Type, site.SiteName(), bug.Thing), heap.ShortName(hot[0].Disposable)
	return c, true
}

// callsBeneath is the fullest list of the calls beneath the site: the JIT inlines some of them in time. A first use takes detours.
func callsBeneath(c *detect.Candidate) []string {
	fullest := c.Main.Beneath()
	for _, g := range c.Cluster.Groups {
		if calls := g.Beneath(); g.Opened > 1 && g.Ordinal == c.Main.Ordinal && len(calls) > len(fullest) {
			fullest = calls
		}
	}
	// An object is allocated before its constructor runs.
	if c.Main.Objects && c.Kind == resource.GDI {
		return append(fullest, "System.Drawing."+c.Type)
	} else if owner := handleOwners[c.Type]; owner != "" && c.Main.Objects && c.Main.Origin == frames.Program {
		return append(fullest, owner+"..ctor")
	}
	return fullest
}

// constructed is the outermost library type that some calls construct. Those further in are the library's own business.
func constructed(calls []string) string {
	const publicDepth = 4
	for _, function := range calls[:min(len(calls), publicDepth)] {
		made := constructor.FindStringSubmatch(function)
		if made != nil && !strings.HasPrefix(made[1], "Safe") && !strings.Contains(function, ".Marshalling.") {
			// The JIT inlines a FileStream's constructor, and leaves that of its insides.
			return strings.TrimSuffix(strings.TrimPrefix(made[1], "OS"), "Strategy")
		}
	}
	return ""
}

// handsOver matches the library functions that give their caller something to dispose, or that act for an object of the caller's.
var handsOver = regexp.MustCompile(`\.(\.ctor|get_\w+|set_\w+|(Try|Begin|End|Unsafe|Safe)?(Open|Create|Start|Accept|Connect|From|Load|Get|Append|Enumerate|MoveNext|Clone|Duplicate|Bind|Listen|Run|Register)\w*)$`)

// isLeftByLibrary is true of what the runtime or a library leaves to the finalizer by itself, so that no line of the program's could dispose it.
func isLeftByLibrary(g *frames.Group, beneath []string, empty bool) bool {
	switch {
	case g.Unnamed:
		return false
	case g.Calls == nil:
		return empty
	case g.Origin != frames.Program:
		return true
	}
	return len(beneath) > 0 && frameworkCall(beneath[0]) && !handsOver.MatchString(beneath[0])
}

// ownerRatio is how many times more, or fewer, owners than resources can still be their cause.
const ownerRatio = 4

// atOwner looks for a line that made owners about as often as the resource was lost.
func (d detector) atOwner(c detect.Candidate, bug *resource.Bug) (_ detect.Candidate, found bool) {
	if bug.Owner == nil {
		return c, false
	}
	here := c.Site.Line()
	makers := detect.Filter(d.makersOf(bug.Owner), func(m detect.Maker) bool { return m.Count*ownerRatio >= c.Outstanding+c.Finalized })
	if near := detect.Filter(makers, func(m detect.Maker) bool { return m.Line().Function == here.Function }); near != nil {
		makers = near
	}
	if makers == nil || slices.ContainsFunc(makers, func(m detect.Maker) bool { return m.Line() == here }) {
		return c, makers != nil
	}
	misfit := func(m detect.Maker) float64 { return math.Abs(math.Log(float64(m.Count) / float64(c.Opened))) }
	slices.SortStableFunc(makers, func(a, b detect.Maker) int { return cmp.Compare(misfit(a), misfit(b)) })
	c.Site = detect.Site{Group: makers[0].Group, Inference: detect.FromOwner, Count: makers[0].Count, Others: makers[1:min(len(makers), 3)]}
	if c.Main.Origin == frames.Program {
		c.Site.MadeAt = c.Main.Path[0]
	} else {
		c.ID = detect.NewID(c.Kind.Name, c.Type, makers[0].SiteName(), bug.Thing)
	}
	return c, true
}
