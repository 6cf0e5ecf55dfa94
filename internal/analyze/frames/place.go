// Package frames says which frame of a stack is the site, and whose code that is.
package frames

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"leaktrace/internal/analyze/load"
	"leaktrace/internal/finding"
	"leaktrace/internal/resource"
	"leaktrace/internal/symbolize/stacks"
	"leaktrace/internal/table"
)

// Origin says how directly the program's own code is behind a group.
type Origin uint8

const (
	// Program means that the site is the program's code.
	Program Origin = iota
	// Library means that the OS, the runtime or a library did it, or that no stack says who did.
	Library
	// Bookkeeping is the runtime's bookkeeping, inheritance, or older than the trace. It is never a finding.
	Bookkeeping
)

// Group is a group and its place in the code, under the names known at the time.
type Group struct {
	*load.Group
	Calls *stacks.Stack
	// Path runs from the site outwards. It is empty if there is no site. inside is what the site called.
	Path, inside []*finding.Frame
	// at is the site's location, and Address its return address.
	at      *stacks.Location
	Address int64
	Origin  Origin
	// Label is the type as a finding names it.
	Label string
	// Managed is true if .NET code is at the site or inside it, and Unnamed if some of that has no name.
	Managed, Unnamed bool
	// RuntimeOwned is true of the handles that the .NET runtime keeps with a thread or a lock, until that object is collected.
	RuntimeOwned bool
	// Recompiled is true if the site's code was optimised, which blurs its lines.
	Recompiled bool
	// Interpreter is set if the site is in that runtime's code, or beneath it, and so says nothing of the program's.
	Interpreter *resource.Interpreter
	// Ordinal counts the earlier lines of the site's function that open the same type.
	Ordinal int
}

// systemPID holds the handles of drivers.
const systemPID = 4

var (
	// coreModule is on top of every stack, and so says nothing of who asked.
	coreModule = regexp.MustCompile(`(?i)^(ntoskrnl|ntkrnl\w+|hal|ntdll|kernelbase|kernel32|wow64\w*|win32u|advapi32|sechost|user32|gdi32\w*|gdiplus|libc|libpthread)\.`)
	fileAPI    = regexp.MustCompile(`^(System\.IO|Microsoft\.Win32\.SafeHandles)\.`)
	// gcHandleAPI is what lies between a program and a GC handle that it asked for.
	gcHandleAPI = regexp.MustCompile(`^System\.Runtime\.(InteropServices\.\w*GCHandle|DependentHandle)\b`)
	// runtimeChores make GC handles for type caches, event sources, statics, threads and load contexts.
	runtimeChores = regexp.MustCompile(`\.\.cctor$|^System\.(RuntimeType|ModuleHandle|Reflection\.|Diagnostics\.Tracing\.|Threading\.Thread(\.|$)|` +
		`Runtime\.CompilerServices\.(StaticsHelpers|InitHelpers)|Runtime\.Loader\.)|LoadContext$`)
	// sharedThreads starts the threads that serve the whole process.
	sharedThreads = regexp.MustCompile(`^System\.Threading\.(\w*ThreadPool(WorkQueue)?|Timer\w*)\.|\.\.cctor$`)
)

// Of finds the site of a stack that opened nothing, such as an allocation's.
func Of(stack *stacks.Stack) *Group {
	g := &Group{Group: new(load.Group), Calls: stack, Origin: Library}
	g.findSite()
	return g
}

// At is the site for a call that is known from its code, and from no stack.
func At(call *stacks.Location) *Group {
	return Of(&stacks.Stack{Addresses: []int64{0}, Locations: []*stacks.Location{call}})
}

// Place finds the sites of a process's groups.
func Place(p *load.Process, set *stacks.Set) (groups []*Group) {
	for _, g := range p.Groups {
		groups = append(groups, place(p, g, set.Stack(g.Stack)))
	}
	restoreSkipped(p, set, groups)
	Repair(groups)
	return groups
}

func place(p *load.Process, loaded *load.Group, stack *stacks.Stack) *Group {
	g := &Group{Group: loaded, Calls: stack, Label: loaded.Type, Origin: Library}
	inner := g.findSite()
	switch {
	case g.Attribution == table.FromListing, g.Attribution == table.LeftInChild:
	case g.Attribution == table.FromCache && overflowsCache(p):
	case g.Attribution == table.FromRuntime && g.callsGCHandleAPI(inner):
		// A program may make a handle empty too.
	case g.Attribution != table.FromEvent && g.Attribution != table.FromTarget:
		g.Origin = Bookkeeping
	case g.Resource == resource.Handle.Name && g.runtimeOpener() >= 0:
		g.placeRuntimeHandle(inner)
	case g.Resource == resource.GCHandle.Name:
		g.Origin = g.gcHandleOrigin(inner, p.Capabilities[g.Resource].Stacks == table.ManagedStacks)
	case g.Resource == resource.Thread.Name && (p.PoolStacks[g.Stack] || slices.ContainsFunc(inner, sharedThreads.MatchString)):
		// Whoever happened to queue work is on the stack of a new pool thread, and is not to blame.
		g.Origin, g.Path = Library, nil
	}
	g.Interpreter = g.interpreterIn(p)
	if g.isSocket() {
		g.Label = "Socket"
	} else if p.Capabilities[g.Resource].Method == table.SeenByBoth && g.Type == "File" && g.viaManagedFileAPI(inner) {
		// The same bug keeps its type, and so its id, whether or not the kernel's events were recorded too.
		g.Label = "SafeFileHandle"
	}
	return g
}

// overflowsCache is true if more GDI objects were parked than the cache holds, so that some must have been taken out and kept.
func overflowsCache(p *load.Process) bool {
	const capacity = 27
	parked := 0
	for _, g := range p.Groups {
		if g.Attribution == table.FromCache {
			parked += len(g.OpenTimes)
		}
	}
	return parked > capacity
}

// viaManagedFileAPI also goes by the runtime's native shim, since the frames above it have no names in a process that was killed.
func (g *Group) viaManagedFileAPI(inner []string) bool {
	return slices.ContainsFunc(inner, fileAPI.MatchString) || slices.ContainsFunc(g.inside, func(f *finding.Frame) bool { return f.Function == "SystemNative_Open" })
}

// findSite takes the first frame of the program's own, or failing that the best of a library's. It returns the names of the managed functions that the site called.
func (g *Group) findSite() (inner []string) {
	if g.Calls == nil {
		return nil
	}
	frames := make([]*finding.Frame, 0, len(g.Calls.Locations))
	site, best := -1, unfit
	entry := goEntryPackage(g.Calls)
	for i, l := range g.Calls.Locations {
		// A driver that a program's call passes through is not what asked for the handle.
		passedThrough := g.Calls.Addresses[i] < 0 && g.PID != systemPID
		for j := range l.Frames {
			frame := &l.Frames[j]
			if frames = append(frames, frame); g.Origin == Program || passedThrough {
				continue
			}
			g.noteManaged(l)
			// The compiler writes an event's accessor, and gives it no line.
			own := frame.Own && (frame.Line > 0 || !strings.Contains(l.Method, ".add_"))
			if fit := fitOf(l, frame, entry); own || fit > best {
				best = fit
				site, g.at, g.Address = len(frames)-1, l, g.Calls.Addresses[i]
				g.Recompiled = g.Calls.Recompiled>>i&1 != 0
			}
			if own {
				g.Origin = Program
			} else if l.Method != "" {
				inner = append(inner, frame.Function)
			}
		}
	}
	if site >= 0 {
		g.inside, g.Path = frames[:site], frames[site:]
	}
	return inner
}

// noteManaged takes a location at the site or inside it. Code in no image is taken for jitted if the runtime is on the stack.
func (g *Group) noteManaged(l *stacks.Location) {
	inRuntime := func(l *stacks.Location) bool {
		return l.Method != "" || l.Module != nil && l.Module.System && isRuntimeImage(l.Module)
	}
	if l.Module == nil && l.Method == "" && !g.Unnamed {
		g.Unnamed = slices.ContainsFunc(g.Calls.Locations, inRuntime)
	}
	g.Managed = g.Managed || g.Unnamed || inRuntime(l)
}

// Call is the library function that the site called, if that is known.
func (g *Group) Call() string {
	if len(g.Path) == 0 || !g.Path[0].Own {
		return ""
	}
	if len(g.at.Symbols) > 0 && g.at.Symbols[0].Callee != "" && g.Path[0] == &g.at.Frames[0] && g.callsNativeCode() {
		return g.at.Symbols[0].Callee
	}
	for _, f := range slices.Backward(g.inside) {
		if !isStub(f.Function) && !strings.HasPrefix(f.Function, "System.Diagnostics.Tracing.") {
			return f.Function
		}
	}
	return ""
}

// Beneath names the functions between the site and the open, outermost first. With no site of the program's own, that is all of them.
func (g *Group) Beneath() (names []string) {
	frames := g.inside
	if g.Origin != Program {
		frames = slices.Concat(frames, g.Path)
	}
	for _, f := range slices.Backward(frames) {
		if !isStub(f.Function) {
			names = append(names, f.Function)
		}
	}
	return names
}

// Line identifies a line of the program's own. Where lines are unknown, it is a whole function.
type Line struct {
	Function string
	Number   int
}

// Line is the site's, or the zero value if the site is not the program's.
func (g *Group) Line() Line {
	if g == nil || g.Origin != Program || len(g.Path) == 0 {
		return Line{}
	}
	return LineAt(g.Path[0])
}

// LineAt is the line that a frame is on.
func LineAt(f *finding.Frame) Line { return Line{Identity(f), f.Line} }

func allMatch(names []string, pattern *regexp.Regexp) bool {
	return !slices.ContainsFunc(names, func(name string) bool { return !pattern.MatchString(name) })
}

func (g *Group) callsGCHandleAPI(inner []string) bool {
	return g.Origin == Program && len(inner) > 0 && allMatch(inner, gcHandleAPI)
}

func (g *Group) gcHandleOrigin(inner []string, managedOnly bool) Origin {
	retains := g.Type == "strong" || g.Type == "pinned" || g.Type == "async pinned"
	inferred, asked := g.Attribution == table.FromTarget, len(inner) > 0 && gcHandleAPI.MatchString(inner[0])
	walked, weakTable := g.Calls != nil && !inferred, g.Type == "dependent" && inferred
	switch {
	case slices.ContainsFunc(inner, runtimeChores.MatchString) || runtimeChores.MatchString(g.TargetType):
		return Bookkeeping
	case walked && g.onlyRuntime():
		return Bookkeeping
	case walked && managedOnly && !asked:
		// Such a source walks from the last transition frame, so this stack is that of the runtime's own work.
		return Bookkeeping
	case g.Origin == Program && allMatch(inner, gcHandleAPI) && !weakTable:
		return Program
	case retains:
		return Library
	}
	// A weak handle that the program did not ask for belongs to an object that frees it when collected.
	return Bookkeeping
}

func (g *Group) isSocket() bool {
	if g.Type != "File" {
		return false
	}
	for name := range g.Names {
		if !strings.HasPrefix(name, `\Device\Afd`) {
			return false
		}
	}
	if len(g.Names) > 0 || g.Calls == nil {
		return len(g.Names) > 0
	}
	return slices.ContainsFunc(g.Calls.Locations, func(l *stacks.Location) bool {
		return l.Module != nil && strings.EqualFold(l.Module.Name, "mswsock.dll")
	})
}

// Identity names a frame in a way that survives a rebuild if it has a function.
func Identity(f *finding.Frame) string {
	named := *f
	named.Module = strings.ToLower(f.Module)
	return named.String()
}

// Site is the site as text, or empty.
func (g *Group) Site() string {
	if len(g.Path) == 0 {
		return ""
	}
	return g.Path[0].String()
}

// SiteName is the function, or for the system's code, which seldom has names, just the module.
func (g *Group) SiteName() string {
	switch {
	case len(g.Path) == 0:
		return ""
	case !g.Path[0].Own && !g.isLinkedIn():
		return strings.ToLower(g.Path[0].Module)
	}
	return Identity(g.Path[0])
}

// FrameAt is the frame so many calls out from the site, or nil.
func (g *Group) FrameAt(depth int) *finding.Frame {
	if depth < len(g.Path) {
		return g.Path[depth]
	}
	return nil
}

// Route names the calls from the site to the open. A library's site is its innermost frame, so there a few callers count too.
func (g *Group) Route() string {
	const libraryFrames = 8
	outwards := 1
	if g.Origin != Program {
		outwards = libraryFrames
	}
	var route strings.Builder
	for _, f := range slices.Concat(g.inside, g.Path[:min(outwards, len(g.Path))]) {
		// The system's core and its drivers take routes of their own choosing.
		if !coreModule.MatchString(f.Module) && !strings.HasSuffix(strings.ToLower(f.Module), ".sys") {
			fmt.Fprintln(&route, Identity(f), f.Line)
		}
	}
	return route.String()
}

// CutShort is true of a Windows stack that leaves the system and ends in nameless code of the executable, as a Go program's does.
// It may stand for any route.
func (g *Group) CutShort() bool {
	outermost := g.Path[len(g.Path)-1]
	return len(g.inside) > 0 && outermost.Function == "" && strings.HasSuffix(strings.ToLower(outermost.Module), ".exe")
}

// Lines identifies the stack by its lines of source, of which a compiler may make several calls.
func (g *Group) Lines() string {
	var lines strings.Builder
	for _, f := range slices.Concat(g.inside, g.Path) {
		at := f.AtLine()
		fmt.Fprintln(&lines, at.Module, at.Function, at.Line, at.Offset)
	}
	return lines.String()
}
