package dotnet

import (
	"slices"
	"strings"

	"leaktrace/internal/analyze/detect"
	"leaktrace/internal/analyze/frames"
	"leaktrace/internal/analyze/heap"
	"leaktrace/internal/finding"
	"leaktrace/internal/symbolize/program"
	"leaktrace/internal/symbolize/typename"
)

// inlineDepth is through how many of the program's methods a call that the JIT inlined is looked for.
const inlineDepth = 3

// withDisposable names the public type that a site's line made. Where the JIT has blurred that line, or inlined its method, it moves the site there.
func (d detector) withDisposable(c detect.Candidate, beneath []string) detect.Candidate {
	makes := func(call *program.Call) bool { return !call.Disposed && makesOwner(call, beneath) }
	var found calls
	var callers []*finding.Frame
	switch g := c.Main; {
	case g.Origin == frames.Program:
		c.Owner = constructed(beneath)
		inMethod := d.calls(func(call *program.Call) bool {
			return call.Caller() == g.Path[0].Function && (makesOwner(call, beneath) || g.Recompiled && !frameworkCall(call.Function()))
		})
		onLine := calls(detect.Filter(inMethod, func(call *program.Call) bool { return lineOf(call) == g.Line() }))
		if made := detect.Filter(onLine, func(call *program.Call) bool { return frameworkCall(call.Function()) }); made != nil {
			c.Owner = heap.ShortName(made[len(made)-1].Disposable)
			return c
		}
		if !g.Recompiled || isLeftByLibrary(g, beneath, false) {
			return c
		}
		found, callers = d.inlinedInto(onLine, makes), g.Path
		if found == nil {
			found, callers = detect.Filter(inMethod, makes), g.Path[1:]
		}
		if found == nil {
			found, callers = d.inlinedInto(inMethod, makes), g.Path
		}
	case slices.ContainsFunc(beneath, isCompiledExpression):
		// ASP.NET calls a handler from such code, into which the JIT may inline the whole of it.
		found = d.Program().Calls(func(call *program.Call) bool { return (call.Hot || !call.Compiled) && makes(call) })
	}
	found = found.prefer(func(call *program.Call) bool { return slices.Contains(beneath, call.Function()) })
	site := found.site()
	if site.Group == nil {
		c.Site.Others = site.Others
		return c
	}
	site.Path = slices.Concat(site.Path, callers)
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

// inlinedInto finds the nearest calls that match in the program's methods that some calls lead to.
func (d detector) inlinedInto(outer calls, match func(*program.Call) bool) calls {
	for range inlineDepth {
		callees := map[string]bool{}
		for _, call := range outer {
			callees[call.Function()] = true
		}
		outer = d.calls(func(call *program.Call) bool {
			return callees[call.Caller()] && (match(call) || !frameworkCall(call.Function()))
		})
		if found := detect.Filter(outer, match); found != nil {
			return found
		}
	}
	return nil
}
