package frames

import (
	"regexp"
	"slices"
	"strings"

	"leaktrace/internal/analyze/load"
	"leaktrace/internal/symbolize/stacks"
)

var makesAssembly = regexp.MustCompile(`^System\.(Reflection\.Emit|Runtime\.Loader)\.`)

// AsyncStart matches what lies between an async method and the stub of the same name that starts it.
var AsyncStart = regexp.MustCompile(`^System\.Runtime\.CompilerServices\.Async\w+\.(Start|MoveNext)$`)

func isRuntimeImage(m *stacks.Module) bool {
	return m != nil && (m.Runtime || load.RuntimeImage.MatchString(m.Name))
}

// isStub is true of the code that the runtime generates between managed and native functions.
func isStub(function string) bool { return strings.Contains(function, "IL_STUB") }

// runtimeOpener finds the innermost frame outside the operating system. It returns that frame's position if it is in the
// .NET runtime's native code, and otherwise -1. When a program or a library opens a handle, that frame is managed code.
func (g *Group) runtimeOpener() int {
	if g.Calls == nil {
		return -1
	}
	for i, l := range g.Calls.Locations {
		inKernel := g.Calls.Addresses[i] < 0
		inSystem := l.Module != nil && (l.Module.Hook || coreModule.MatchString(l.Module.Name))
		if inKernel || inSystem {
			continue
		}
		if isRuntimeImage(l.Module) && !isWrapper(g.Calls.Locations[i:]) {
			return i
		}
		break
	}
	return -1
}

// isWrapper reports whether a stack begins in a thin wrapper of a system call. A single-file program has those wrappers
// in the same image as the runtime. A wrapper takes one or two frames there, and the runtime's own work takes more.
func isWrapper(stack []*stacks.Location) bool {
	const mostFrames = 2
	image := stack[0].Module
	frames := slices.IndexFunc(stack, func(l *stacks.Location) bool { return l.Module != image })
	return image.Runtime && frames > 0 && frames <= mostFrames
}

// onlyRuntime is true of a stack on which the runtime works for no managed code, as when it starts.
func (g *Group) onlyRuntime() bool {
	for _, l := range g.Calls.Locations {
		if l.Module == nil || l.Method != "" {
			return false
		}
		host := l.Module.System && strings.HasSuffix(strings.ToLower(l.Module.Name), ".exe")
		if !host && !isRuntimeImage(l.Module) && !coreModule.MatchString(l.Module.Name) {
			return false
		}
	}
	// A stack that ends inside the runtime was cut short, and may have been the program's.
	n := len(g.Calls.Locations)
	return n > 0 && !isRuntimeImage(g.Calls.Locations[n-1].Module)
}

// placeRuntimeHandle keeps the line that happened to be running from being blamed for a handle of the runtime's own.
// The exception is a thread's handles, which stay with the line that started the thread.
func (g *Group) placeRuntimeHandle(inner []string) {
	// Most of these come with loading an assembly. Assemblies that pile up are judged as a resource of their own.
	if g.Type != "Event" && g.Type != "Thread" || slices.ContainsFunc(inner, makesAssembly.MatchString) {
		g.Origin = Bookkeeping
		return
	}
	g.RuntimeOwned = true
	startsThread := len(inner) > 0 && strings.HasPrefix(inner[0], "System.Threading.Thread.")
	if startsThread && !slices.ContainsFunc(inner, sharedThreads.MatchString) {
		return
	}
	opener := g.runtimeOpener()
	g.Origin, g.at, g.Address = Library, g.Calls.Locations[opener], g.Calls.Addresses[opener]
	frames := slices.Concat(g.inside, g.Path)
	site := slices.Index(frames, &g.at.Frames[0])
	g.inside, g.Path = frames[:site], frames[site:]
}

// callsNativeCode is true if no method, and no helper of the runtime's, lies between the site and the native function that it called.
func (g *Group) callsNativeCode() bool {
	if g.at.Method == "" {
		return true
	}
	site := slices.Index(g.Calls.Locations, g.at)
	for _, l := range slices.Backward(g.Calls.Locations[:max(0, site)]) {
		if !isStub(l.Method) {
			return l.Method == "" && !isRuntimeImage(l.Module)
		}
	}
	return false
}
