package explain

import (
	"regexp"
	"slices"
	"strings"

	"leaktrace/internal/finding"
	"leaktrace/internal/resource"
	"leaktrace/internal/symbolize/stacks"
	"leaktrace/internal/table"
)

// author says how directly the program's own code is behind a group.
type author uint8

const (
	// byProgram: the site is the program's code.
	byProgram author = iota
	// byLibrary: the OS, the runtime or a library did it, or no stack says who did.
	// That takes more evidence, since start-up and pools look like this.
	byLibrary
	// byNoise: the runtime's bookkeeping, inheritance, or older than the trace. Never a finding.
	byNoise
)

// placement is where a group stands in the code, under the names known at the time.
type placement struct {
	stack *stacks.Stack
	// path runs from the site outwards. It is empty if there is no site. inside is what the site called.
	path, inside []*finding.Frame
	// at is the site's location, and address its return address.
	at      *stacks.Location
	address int64
	author  author
	// label is the type as a finding names it.
	label string
	// managed is true if .NET code is at the site or inside it, and unnamed if some of that has no name.
	managed, unnamed bool
}

// systemPID holds the handles of drivers.
const systemPID = 4

var (
	// coreModule is on top of every stack, and so says nothing of who asked.
	coreModule   = regexp.MustCompile(`(?i)^(ntoskrnl|ntkrnl\w+|hal|ntdll|kernelbase|kernel32|wow64\w*|win32u|advapi32|sechost)\.`)
	runtimeImage = regexp.MustCompile(`(?i)^(clr|coreclr|mscorwks)\.dll$`)
	// gcHandleAPI is what lies between a program and a GC handle that it asked for.
	gcHandleAPI = regexp.MustCompile(`^System\.Runtime\.(InteropServices\.\w*GCHandle|DependentHandle)\b`)
	// bookkeeping makes GC handles for type caches, event sources, statics and threads.
	bookkeeping = regexp.MustCompile(`\.\.cctor$|^System\.(RuntimeType|ModuleHandle|Reflection\.|Diagnostics\.Tracing\.|Threading\.Thread(\.|$)|` +
		`Runtime\.CompilerServices\.(StaticsHelpers|InitHelpers))`)
	// threadAPI is what lies between a program and a thread that it asked for.
	threadAPI = regexp.MustCompile(`^System\.Threading\.(Thread\.|Tasks\.(Task|TaskFactory|TaskScheduler|ThreadPoolTaskScheduler)\.)`)
)

func (f *Facts) placeSites(p *process) {
	for _, g := range p.groups {
		g.placement = placement{stack: f.stacks.Stack(g.Stack), label: g.Type, author: byLibrary}
		inner := g.findSite()
		switch {
		case g.Attribution != table.FromEvent && g.Attribution != table.FromTarget:
			g.author = byNoise
		case g.Resource == resource.GCHandle.Name:
			g.author = g.gcHandleAuthor(inner, f.overEventPipe())
		case g.Resource == resource.Thread.Name && (p.poolStacks[g.Stack] || !allMatch(inner, threadAPI)):
			// Whoever happened to queue work is on the stack of a new pool thread, and is not to blame.
			g.author, g.path = byLibrary, nil
		}
		if g.isSocket() {
			g.label = "Socket"
		}
	}
	restoreInlined(p.groups)
}

// findSite takes the first frame of the program's own, or failing that the first outside the
// system's core. It returns the names of the managed functions that the site called.
func (g *group) findSite() (inner []string) {
	if g.stack == nil {
		return nil
	}
	frames := make([]*finding.Frame, 0, len(g.stack.Locations))
	site := -1
	for i, l := range g.stack.Locations {
		// A driver that a program's call passes through is not what asked for the handle.
		passedThrough := g.stack.Addresses[i] < 0 && g.PID != systemPID
		for j := range l.Frames {
			frame := &l.Frames[j]
			if frames = append(frames, frame); g.author == byProgram || passedThrough {
				continue
			}
			g.noteManaged(l)
			if frame.Own || site < 0 && l.Module != nil && !coreModule.MatchString(frame.Module) {
				site, g.at, g.address = len(frames)-1, l, g.stack.Addresses[i]
			}
			if frame.Own {
				g.author = byProgram
			} else if l.Method != "" {
				inner = append(inner, frame.Function)
			}
		}
	}
	if site >= 0 {
		g.inside, g.path = frames[:site], frames[site:]
	}
	return inner
}

// noteManaged takes a location at the site or inside it. Code in no image is taken for jitted if the runtime is on the stack.
func (g *group) noteManaged(l *stacks.Location) {
	inRuntime := func(l *stacks.Location) bool {
		return l.Method != "" || l.Module != nil && l.Module.System && runtimeImage.MatchString(l.Module.Name)
	}
	if l.Module == nil && l.Method == "" && !g.unnamed {
		g.unnamed = slices.ContainsFunc(g.stack.Locations, inRuntime)
	}
	g.managed = g.managed || g.unnamed || inRuntime(l)
}

func allMatch(names []string, pattern *regexp.Regexp) bool {
	for _, name := range names {
		if !pattern.MatchString(name) {
			return false
		}
	}
	return true
}

func (g *group) gcHandleAuthor(inner []string, eventPipe bool) author {
	retains := g.Type == "strong" || g.Type == "pinned" || g.Type == "async pinned"
	inferred := g.Attribution == table.FromTarget
	switch {
	case slices.ContainsFunc(inner, bookkeeping.MatchString) || bookkeeping.MatchString(g.TargetType):
		return byNoise
	case g.stack != nil && !inferred && eventPipe && (len(inner) == 0 || !gcHandleAPI.MatchString(inner[0])):
		// EventPipe walks from the last transition frame, so such a stack is that of the runtime's own work.
		return byNoise
	case g.author == byProgram && allMatch(inner, gcHandleAPI) && (retains || g.Type != "dependent" || !inferred):
		return byProgram
	case retains:
		return byLibrary
	}
	// A weak handle that the program did not ask for belongs to an object that frees it when collected.
	return byNoise
}

func (g *group) isSocket() bool {
	if g.Type != "File" {
		return false
	}
	for name := range g.names {
		if !strings.HasPrefix(name, `\Device\Afd`) {
			return false
		}
	}
	if len(g.names) > 0 || g.stack == nil {
		return len(g.names) > 0
	}
	for _, l := range g.stack.Locations {
		if l.Module != nil && strings.EqualFold(l.Module.Name, "mswsock.dll") {
			return true
		}
	}
	return false
}

// identity names a frame in a way that survives a rebuild if it has a function.
func identity(f *finding.Frame) string {
	named := *f
	named.Module = strings.ToLower(f.Module)
	return named.String()
}

// sites gathers the groups that share a type and a function.
func (p *process) sites() []*cluster {
	type siteKey struct {
		resource, label, site string
		author                author
		inferred, pool        bool
	}
	byKey := map[siteKey]*cluster{}
	var sites []*cluster
	for _, g := range p.groups {
		if g.author == byNoise || g.opened == 0 {
			continue
		}
		key := siteKey{g.Resource, g.label, g.siteName(), g.author, g.Attribution == table.FromTarget, g.Resource == resource.Thread.Name && p.poolStacks[g.Stack]}
		if byKey[key] == nil {
			byKey[key] = new(cluster)
			sites = append(sites, byKey[key])
		}
		byKey[key].groups = append(byKey[key].groups, g)
	}
	return sites
}

// siteName is the function, or for the system's code, which seldom has names, just the module.
func (g *group) siteName() string {
	switch {
	case len(g.path) == 0:
		return ""
	case !g.path[0].Own:
		return strings.ToLower(g.path[0].Module)
	}
	return identity(g.path[0])
}

func (g *group) frameAt(depth int) *finding.Frame {
	if depth < len(g.path) {
		return g.path[depth]
	}
	return nil
}
