package dotnet

import (
	"slices"
	"strings"

	"leaktrace/internal/analyze/detect"
	"leaktrace/internal/analyze/frames"
	"leaktrace/internal/resource"
	"leaktrace/internal/symbolize/program"
)

// calls are some that the program's own code makes.
type calls []*program.Call

// calls leaves out static constructors, which run once. A method that was never compiled can have run only if the JIT inlined it.
func (d detector) calls(match func(*program.Call) bool) calls {
	found := calls(d.Program().Calls(func(c *program.Call) bool { return match(c) && !strings.HasSuffix(c.Method, "..cctor") }))
	return found.prefer(func(c *program.Call) bool { return c.Compiled })
}

// prefer keeps those that fit, unless none does.
func (all calls) prefer(fits func(*program.Call) bool) calls {
	if some := detect.Filter(all, fits); some != nil {
		return some
	}
	return all
}

func isHot(c *program.Call) bool { return c.Hot }

// lines has a maker for each line among the calls.
func (all calls) lines() (makers []detect.Maker) {
	for _, onLine := range detect.Partition(all, lineOf) {
		makers = append(makers, detect.Maker{Group: frames.At(onLine[0].Location)})
	}
	return makers
}

func lineOf(c *program.Call) frames.Line { return frames.At(c.Location).Line() }

// site is the calls' line if they have only one, and otherwise lists them.
func (all calls) site() detect.Site {
	makers := all.lines()
	if len(makers) != 1 {
		return detect.Site{Others: makers}
	}
	return detect.Site{Group: makers[0].Group, Inference: detect.FromCode, Callee: all[0].Function()}
}

// ownerCalls lists the calls that may be a bug's, and apart from them those that bound what they add.
func (d detector) ownerCalls(bug *resource.Bug, match func(*program.Call) bool) (unbounded, bounded calls) {
	isOwner := func(c *program.Call) bool { return bug.IsOwner(c.Function()) }
	found := d.calls(func(c *program.Call) bool { return isOwner(c) && (!c.Disposed || bug.DespiteDispose) && match(c) })
	if bug.Bounded == nil || found == nil {
		return found, nil
	}
	beside := d.calls(func(c *program.Call) bool { return !isOwner(c) && bug.Bounded.MatchString(c.Callee) })
	for _, c := range found {
		if bug.Bounded.MatchString(c.Callee) || slices.ContainsFunc(beside, func(other *program.Call) bool { return other.Caller() == c.Caller() }) {
			bounded = append(bounded, c)
		} else {
			unbounded = append(unbounded, c)
		}
	}
	return unbounded, bounded
}

// onStacks keeps the calls that the first stack to agree with any of them passes through: on their line, or else in their method.
func (all calls) onStacks(makers []detect.Maker) calls {
	for _, agrees := range []func(*program.Call, frames.Line) bool{
		func(c *program.Call, line frames.Line) bool { return lineOf(c) == line },
		func(c *program.Call, line frames.Line) bool { return lineOf(c).Function == line.Function },
	} {
		for _, m := range makers {
			for _, frame := range m.Path {
				if some := detect.Filter(all, func(c *program.Call) bool { return agrees(c, frames.LineAt(frame)) }); some != nil {
					return some
				}
			}
		}
	}
	return nil
}

// withCallers gives a site that is known from its code the callers that a stack through its line has.
func withCallers(site detect.Site, makers []detect.Maker) detect.Site {
	for _, m := range makers {
		for i, frame := range m.Path {
			if site.Group != nil && frames.LineAt(frame) == site.Line() {
				site.Path, site.Inference = m.Path[i:], detect.NotInferred
				return site
			}
		}
	}
	return site
}
