package dotnet

import (
	"slices"
	"strings"

	"leaktrace/internal/analyze/detect"
	"leaktrace/internal/analyze/frames"
	"leaktrace/internal/analyze/heap"
	"leaktrace/internal/symbolize/program"
	"leaktrace/internal/symbolize/typename"
)

// inlineDepth is through how many of the program's methods a call that the JIT inlined is looked for.
const inlineDepth = 3

// withDisposable names the public type that a site's line made. If the JIT has inlined the method with that line, it moves the site there.
func (d detector) withDisposable(c detect.Candidate, beneath []string) detect.Candidate {
	makes := func(call *program.Call) bool { return !call.Disposed && makesOwner(call, beneath) }
	var found calls
	switch g := c.Main; {
	case g.Origin == frames.Program:
		c.Owner = constructed(beneath)
		found = d.calls(func(call *program.Call) bool { return call.Caller() == g.Path[0].Function && makesOwner(call, beneath) })
		if found != nil || !g.Recompiled {
			onLine := detect.Filter(found, func(call *program.Call) bool { return lineOf(call) == g.Line() })
			if onLine != nil {
				c.Owner = heap.ShortName(onLine[len(onLine)-1].Disposable)
			}
			return c
		}
		found = d.callsBeneathMethod(g.Path[0].Function, makes)
	case slices.ContainsFunc(beneath, isCompiledExpression):
		// ASP.NET calls a handler from such code, into which the JIT may inline the whole of it.
		found = d.calls(func(call *program.Call) bool { return call.Hot && makes(call) })
	}
	site := found.prefer(func(call *program.Call) bool { return slices.Contains(beneath, call.Function()) }).site()
	if site.Group == nil {
		c.Site.Others = site.Others
		return c
	}
	if c.Main.Origin == frames.Program {
		site.Path = slices.Concat(site.Path, c.Main.Path)
	}
	c.Site, c.ID, c.Owner = site, detect.NewID(c.Kind.Name, c.Type, site.SiteName()), heap.ShortName(found[0].Disposable)
	return c
}

func isCompiledExpression(function string) bool {
	return strings.HasPrefix(function, "dynamicClass.lambda_method")
}

// makesOwner is true of a call into the framework for something disposable, from the namespace of the functions beneath a site.
func makesOwner(call *program.Call, beneath []string) bool {
	definition := typename.Definition(call.Disposable)
	namespace := strings.TrimSuffix(definition, typename.Unqualified(definition))
	inNamespace := func(function string) bool { return strings.HasPrefix(function, namespace) }
	if strings.Count(namespace, ".") < 2 || strings.HasPrefix(call.Name(), "get_") || !frameworkCall(call.Function()) {
		return false
	}
	return slices.ContainsFunc(beneath[max(0, slices.IndexFunc(beneath, isCompiledExpression)):], inNamespace)
}

func frameworkCall(function string) bool {
	return strings.HasPrefix(function, "System.") || strings.HasPrefix(function, "Microsoft.")
}

// callsBeneathMethod finds the nearest calls that match among the program's methods that one calls.
func (d detector) callsBeneathMethod(method string, match func(*program.Call) bool) calls {
	methods := []string{method}
	for range inlineDepth {
		var called []string
		for _, call := range d.calls(func(call *program.Call) bool {
			return slices.Contains(methods, call.Caller()) && !frameworkCall(call.Function())
		}) {
			called = append(called, call.Function())
		}
		methods = called
		if found := d.calls(func(call *program.Call) bool { return slices.Contains(methods, call.Caller()) && match(call) }); found != nil {
			return found
		}
	}
	return nil
}
