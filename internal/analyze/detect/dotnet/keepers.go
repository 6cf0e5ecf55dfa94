package dotnet

import (
	"regexp"
	"slices"
	"strings"

	"leaktrace/internal/analyze/detect"
	"leaktrace/internal/analyze/heap"
	"leaktrace/internal/analyze/judge"
	"leaktrace/internal/symbolize/program"
	"leaktrace/internal/symbolize/stacks"
	"leaktrace/internal/symbolize/typename"
	"leaktrace/internal/table"
)

// search looks for the line that keeps the objects of one cause.
type search struct {
	detector
	cause
	// recorded are the lines that made the oldest survivors, and then what lies on the way to them.
	recorded []detect.Maker
	// bounded holds the calls that fit, but bound what they add, if there are no others.
	bounded calls
}

// keeper takes the first answer. Its site has no line if several fit, or none.
func (s *search) keeper() detect.Site {
	for _, stacks := range s.way {
		s.recorded = append(s.recorded, s.linesOf(stacks)...)
	}
	for _, find := range []func() detect.Site{s.byFrameworkCall, s.byAwait, s.byDelegate, s.byField, s.byLinks, s.byArrays} {
		if site := find(); site.Group != nil || site.Others != nil {
			site.Retains = true
			return site
		}
	}
	return detect.Site{}
}

// choose lets the recorded stacks decide among calls, and then how often their methods ran.
func (s *search) choose(found calls) detect.Site {
	if seen := found.onStacks(s.recorded); seen != nil {
		found = seen
	}
	return withCallers(found.prefer(isHot).site(), s.recorded)
}

// chooseIfSeen serves calls that fit any objects of the framework's. The framework may have made those by itself,
// so a line is named only if it is seen to have run again and again.
func (s *search) chooseIfSeen(found calls) detect.Site {
	if s.ownTypes == nil && found.onStacks(s.recorded) == nil && !slices.ContainsFunc(found, isHot) {
		return detect.Site{Others: found.lines()}
	}
	return s.choose(found)
}

// mentionsObjects is true of a call that is given one of the program's own types on the way to the objects, if there are any.
func (s *search) mentionsObjects(c *program.Call) bool {
	return s.ownTypes == nil || slices.ContainsFunc(s.ownTypes, c.Mentions)
}

// byFrameworkCall serves a holder in the framework that the table of bugs knows.
func (s *search) byFrameworkCall() detect.Site {
	if s.Bug.Owner == nil || s.madeByLibrary() {
		return detect.Site{}
	}
	found, bounded := s.ownerCalls(s.Bug, s.mentionsObjects)
	switch {
	case found == nil && bounded == nil:
		return siteOf(detect.Filter(s.recorded, func(m detect.Maker) bool { return s.Bug.IsOwner(m.Call()) }))
	case found == nil:
		s.bounded = bounded
		return detect.Site{Others: bounded.lines()}
	}
	return s.chooseIfSeen(found.prefer(s.passesDelegate))
}

// madeByLibrary is true if many of the objects have a stack, and none of those has a frame of the program's.
func (s *search) madeByLibrary() bool {
	var n int64
	for _, count := range s.made {
		n += count
	}
	return n >= judge.MinForSite && s.recorded == nil
}

func (s *search) passesDelegate(c *program.Call) bool {
	if s.delegate == "" || !c.Passes(s.delegate, s.target) {
		return false
	}
	// Closures in different classes have the same names in a heap.
	return s.targetNames == nil || slices.ContainsFunc(s.targetNames, c.Targets)
}

// byDelegate finds the calls that are given a delegate to the objects.
func (s *search) byDelegate() detect.Site {
	if s.delegate == "" {
		return detect.Site{}
	}
	found := s.calls(s.passesDelegate)
	removals := detect.Filter(found, func(c *program.Call) bool { return strings.HasPrefix(c.Name(), "remove_") })
	found = detect.Filter(found, func(c *program.Call) bool {
		return !slices.Contains(removals, c) && c.Function() != "System.Delegate.Remove"
	})
	found = found.prefer(s.subscribesToField)
	return s.choose(found.prefer(func(c *program.Call) bool {
		removal := strings.Replace(c.Callee, ".add_", ".remove_", 1)
		return !c.Disposed && !slices.ContainsFunc(removals, func(other *program.Call) bool { return other.Callee == removal })
	}))
}

func (s *search) subscribesToField(c *program.Call) bool {
	return slices.ContainsFunc(s.fields, func(f table.HeapField) bool {
		return c.Name() == "add_"+f.Field || c.Function() == "System.Delegate.Combine" && c.Uses(f) && !strings.Contains(c.Method, ".add_")
	})
}

// adds matches the methods that put something into a collection.
var adds = regexp.MustCompile(`^((Try|GetOr)?Add\w*|set_Item|Insert\w*|Enqueue|Push\w*|(Try)?Write\w*|Append\w*|UnionWith|GetValueRefOrAddDefault)$`)

// byField finds the calls that add to the field. If none names it, it may have been passed around, and is known by its type.
func (s *search) byField() detect.Site {
	var found calls
	switch s.Growth.Shape {
	case detect.Event:
		found = s.calls(func(c *program.Call) bool { return s.subscribesToField(c) && (s.ownTypes == nil || !c.HasDelegate()) })
	case detect.Collection, detect.Buffer:
		found = s.calls(func(c *program.Call) bool { return slices.ContainsFunc(s.fields, c.Uses) && adds.MatchString(c.Name()) })
		if found == nil && s.ownTypes != nil {
			found = s.calls(s.mayAddByAlias)
		}
	}
	// A recorded link is the surer sign, if the two disagree.
	if linked := s.firstMakers(s.links); linked != nil && found.onStacks(linked) == nil {
		return detect.Site{}
	}
	return s.chooseIfSeen(found.prefer(s.mentionsObjects))
}

func (s *search) mayAddByAlias(c *program.Call) bool {
	aliased := c.Field == "" || strings.Contains(c.Field, ".get_") || strings.Contains(c.Field, "+<")
	if !aliased || !strings.Contains(c.Callee, "[") || !adds.MatchString(c.Name()) {
		return false
	}
	items := typename.Arguments(s.through)
	return items != nil && slices.Equal(typename.Arguments(c.Arguments()[0]), items) && s.mentionsObjects(c)
}

// byAwait finds where an async method waits: on itself, or at its only await. Otherwise the line is the one that starts it.
func (s *search) byAwait() detect.Site {
	if s.Growth.Shape != detect.Async {
		return detect.Site{}
	}
	body := typename.Definition(s.stateMachine) + ".MoveNext"
	method := stacks.SourceMethod(body)
	starts := s.calls(func(c *program.Call) bool { return c.Function() == method && !strings.Contains(c.Callee, "<") })
	if recursive := calls(detect.Filter(starts, func(c *program.Call) bool { return c.Method == body })); recursive != nil && s.linked {
		return recursive.site()
	}
	awaits := s.calls(func(c *program.Call) bool {
		return c.Method == body && c.Name() == "GetAwaiter" && !strings.Contains(c.Callee, ".YieldAwaitable.")
	})
	site := awaits.site()
	if site.Group == nil && len(starts.lines()) == 1 {
		candidates := site.Others
		site = starts.site()
		site.Others = candidates
	}
	site.Callee = ""
	return site
}

func (s *search) byLinks() detect.Site  { return siteOf(s.firstMakers(s.links)) }
func (s *search) byArrays() detect.Site { return siteOf(s.firstMakers(s.arrays)) }

func (s *search) firstMakers(all []heap.Stacks) []detect.Maker {
	for _, stacks := range all {
		// A collection that was made large enough has never grown since.
		makers := detect.Filter(s.linesOf(stacks), func(m detect.Maker) bool { return m.Count > 1 || !strings.HasSuffix(m.Call(), "..ctor") })
		if makers != nil {
			return makers
		}
	}
	return nil
}

func siteOf(makers []detect.Maker) detect.Site {
	if makers == nil {
		return detect.Site{}
	}
	return detect.Site{Group: makers[0].Group}
}
