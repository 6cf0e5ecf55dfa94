package frames

import (
	"regexp"
	"slices"
	"strings"

	"leaktrace/internal/analyze/load"
	"leaktrace/internal/finding"
	"leaktrace/internal/resource"
	"leaktrace/internal/symbolize/stacks"
	"leaktrace/internal/table"
)

// fit is how well a frame serves as the site where the stack has none of the program's own. Of equals, the innermost is taken.
type fit uint8

const (
	unfit fit = iota
	outsideCore
	// inEntryPackage is in the package of Go's library that started the goroutine, such as net/http.
	inEntryPackage
	inDependency
)

func fitOf(l *stacks.Location, f *finding.Frame, entryPackage string) fit {
	switch {
	case l.Module == nil || l.Module.Hook || coreModule.MatchString(f.Module):
		return unfit
	case f.Dependency:
		return inDependency
	case entryPackage != "" && goPackage(f) == entryPackage:
		return inEntryPackage
	}
	return outsideCore
}

// goPackage is empty for a frame that is not Go's.
func goPackage(f *finding.Frame) string {
	if !strings.HasSuffix(f.File, ".go") {
		return ""
	}
	name, _, _ := strings.Cut(f.Function, ".")
	return name
}

// goEntryPackage is that of the outermost function that is not the runtime's.
func goEntryPackage(stack *stacks.Stack) string {
	for _, l := range slices.Backward(stack.Locations) {
		for i := range slices.Backward(l.Frames) {
			if name := goPackage(&l.Frames[i]); name != "" && name != "runtime" {
				return name
			}
		}
	}
	return ""
}

// isLinkedIn is true of a site in a library that is part of the program's own file, where the module's name tells nothing.
func (g *Group) isLinkedIn() bool {
	m := g.at.Module
	return m != nil && m.BuildID != "" && !m.System && !m.Installed && g.Path[0].Line > 0
}

// interpreterIn returns the process's interpreter, unless native code of the program's own opened these by itself.
func (g *Group) interpreterIn(p *load.Process) *resource.Interpreter {
	if p.Interpreter == nil || g.Calls == nil || g.Managed {
		return nil
	}
	upToSite := g.Calls.Locations[:slices.Index(g.Calls.Locations, g.at)+1]
	inRuntime := func(l *stacks.Location) bool {
		return l.Module != nil && p.Interpreter.Has(l.Module.Name, l.Module.Path)
	}
	if g.Origin == Program && !slices.ContainsFunc(upToSite, inRuntime) {
		return nil
	}
	return p.Interpreter
}

var (
	// keptForGood matches the code with which a runtime or a framework usually opens something for its own use.
	keptForGood = regexp.MustCompile(`^runtime\.netpoll\w*[iI]nit$|\.\.cctor$|^Microsoft\.(AspNetCore|Extensions)\.|` +
		`^System\.(Console(Pal)?|Guid|Security\.Cryptography\.RandomNumberGenerator|Threading\.\w*ThreadPool|Net\.Http|Windows)\.`)
	// shellOrMake matches the programs that only start the one under test.
	shellOrMake = regexp.MustCompile(`^((ba|da|k|z)?sh|g?make)$`)
)

// ProgramMustClose is true of handles that the program's own code asked for.
func (g *Group) ProgramMustClose() bool {
	if g.Origin != Program || g.Attribution != table.FromEvent || g.Objects || g.RuntimeOwned || g.Interpreter != nil {
		return false
	}
	if shellOrMake.MatchString(g.Path[0].Module) {
		return false
	}
	return !slices.ContainsFunc(g.inside, func(f *finding.Frame) bool { return keptForGood.MatchString(f.Function) })
}
