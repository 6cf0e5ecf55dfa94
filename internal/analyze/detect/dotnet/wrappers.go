package dotnet

import (
	"cmp"
	"regexp"

	"leaktrace/internal/analyze/detect"
	"leaktrace/internal/analyze/load"
	"leaktrace/internal/analyze/series"
	"leaktrace/internal/resource"
	"leaktrace/internal/symbolize/typename"
	"leaktrace/internal/table"
)

// handleWrapper picks out the types whose finalizer releases something of the system's. The runtime
// does not say what a type derives from, so this goes by name. A TimerHolder is a dropped timer.
var handleWrapper = regexp.MustCompile(`(?:^|[.+])(Safe\w+|\w*SafeHandle\w*|\w+Handle|TimerHolder)$`)

// handleOwners has the full names of the types whose finalizers dispose their SafeHandles, so that those are never finalized themselves.
var handleOwners = map[string]string{"FileSystemWatcher": "System.IO.FileSystemWatcher", "Socket": "System.Net.Sockets.Socket"}

// descriptorWrapper picks out those whose descriptors tell more, where they are seen.
var descriptorWrapper = regexp.MustCompile(`Safe(File|Socket|Pipe)Handle$`)

// mereValue picks out boxed values that are named like wrappers.
var mereValue = regexp.MustCompile(`^System\.Runtime\w+Handle$`)

// drawingWrapper picks out the types around GDI+ objects, most of which Win32k never sees.
var drawingWrapper = regexp.MustCompile(`^System\.Drawing\.(?:\w+\.)?(Font|Pen|\w*Brush|Bitmap|Metafile|Icon|Region|Graphics|GraphicsPath)$`)

// wrapperGroup says which group a type's objects belong to, if the source cannot see what is in them.
func wrapperGroup(p *load.Process, typeName string) *table.Group {
	kind, match := resource.GDI, drawingWrapper.FindStringSubmatch(typeName)
	method := p.Capabilities[resource.Handle.Name].Method
	unseen := method == table.SeenByFinalizers || method == table.SeenByBoth && !descriptorWrapper.MatchString(typeName)
	if match == nil && unseen && !mereValue.MatchString(typeName) {
		kind, match = resource.Handle, handleWrapper.FindStringSubmatch(typeName)
	}
	if name := typename.Unqualified(typeName); handleOwners[name] == typeName && method == table.SeenByFinalizers {
		match = []string{typeName, name}
	}
	if match == nil {
		return nil
	}
	// An object is known by its allocation, which sets it apart from a GDI object of the same name.
	attribution := table.FromEvent
	if kind == resource.GDI {
		attribution = table.FromTarget
	}
	return &table.Group{Owner: p.Owner, Resource: kind.Name, Type: match[1], Attribution: attribution}
}

// countWrappers makes groups of SafeHandles and their like. Dispose suppresses the finalizer, so each finalization is an object that nobody disposed.
func countWrappers(p *load.Process) {
	wrappers := map[string]*table.Group{}
	groupOf := func(typeName string, stack table.StackID, nanos int64) *load.Group {
		key, known := wrappers[typeName]
		if !known {
			key = wrapperGroup(p, typeName)
			wrappers[typeName] = key
		}
		if key == nil || !p.Window.Holds(nanos) {
			return nil
		}
		key.Stack = stack
		g := p.Group(*key)
		g.Objects = true
		return g
	}
	for _, a := range p.Allocations {
		if a.Sampled {
			continue
		}
		if g := groupOf(a.Type, a.Stack, a.Nanos); g != nil {
			g.FirstMade, g.Opened = cmp.Or(g.FirstMade, a.Nanos), g.Opened+a.Count
		}
	}
	for _, row := range p.Finalizations {
		if g := groupOf(row.Type, row.Stack, row.Nanos); g != nil {
			finalize(g, series.Change{Nanos: row.Nanos, By: int32(row.Count)})
		}
	}
	shareOutUnlogged(p)
}

func finalize(g *load.Group, passes ...series.Change) {
	for _, pass := range passes {
		g.Finalized, g.Passes = g.Finalized+int64(pass.By), append(g.Passes, pass)
	}
	g.Opened = max(g.Opened, g.Finalized)
}

// shareOutUnlogged shares out the objects whose allocation the runtime did not log, as those that it did log fell.
// Past its limit for a type it logs only some, but still counts the rest.
func shareOutUnlogged(p *load.Process) {
	for _, unlogged := range p.Groups {
		if !unlogged.Objects || unlogged.Stack != 0 {
			continue
		}
		var logged, made int64
		placed := detect.Filter(p.Groups, func(g *load.Group) bool {
			return g.Objects && g != unlogged && g.Type == unlogged.Type && g.Finalized != 0
		})
		for _, g := range placed {
			logged, made = logged+g.Finalized, made+g.Opened
		}
		// Those sites must have made enough to account for them. A few more may be older than the log.
		if logged == 0 || unlogged.Finalized > 2*(made-logged)+logged/4 {
			continue
		}
		passes := make([][]series.Change, len(placed))
		for _, pass := range unlogged.Passes {
			var share, given int64
			for i, g := range placed {
				share += g.Finalized
				n := share*int64(pass.By)/logged - given
				passes[i], given = append(passes[i], series.Change{Nanos: pass.Nanos, By: int32(n)}), given+n
			}
		}
		for i, g := range placed {
			finalize(g, passes[i]...)
		}
		unlogged.Opened, unlogged.Finalized, unlogged.Passes = 0, 0, nil
	}
}
