package load

import (
	"cmp"
	"regexp"

	"leaktrace/internal/resource"
	"leaktrace/internal/table"
)

// HandleWrapper picks out the types whose finalizer releases something of the system's. The runtime
// does not say what a type derives from, so this goes by name. A TimerHolder is a dropped timer.
var HandleWrapper = regexp.MustCompile(`(?:^|[.+])(Safe\w+|\w*SafeHandle\w*|\w+Handle|TimerHolder)$`)

// descriptorWrapper picks out those whose descriptors tell more, where they are seen.
var descriptorWrapper = regexp.MustCompile(`Safe(File|Socket|Pipe)Handle$`)

// countSafeHandles makes groups of SafeHandles, for a source that cannot see the handles in them.
// Dispose suppresses the finalizer, so each finalization is an object that nobody disposed.
func (p *Process) countSafeHandles() {
	wrappers := map[string][]string{}
	groupOf := func(typeName string, stack table.StackID, nanos int64) *Group {
		match, known := wrappers[typeName]
		if !known {
			if !p.Sees(resource.Handle) || !descriptorWrapper.MatchString(typeName) {
				match = HandleWrapper.FindStringSubmatch(typeName)
			}
			wrappers[typeName] = match
		}
		if match == nil || !p.Window.Holds(nanos) {
			return nil
		}
		g := p.Group(table.Group{Owner: p.Owner, Resource: resource.Handle.Name, Type: match[1], Stack: stack, Attribution: table.FromEvent})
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
	for _, row := range p.finalizations {
		if g := groupOf(row.Type, row.Stack, row.Nanos); g != nil {
			g.finalize(Change{row.Nanos, int32(row.Count)})
		}
	}
	p.adoptStrays()
}

func (g *Group) finalize(passes ...Change) {
	for _, pass := range passes {
		g.Finalized, g.Passes = g.Finalized+int64(pass.By), append(g.Passes, pass)
	}
	g.Opened = max(g.Opened, g.Finalized)
}

// adoptStrays folds the few objects whose allocation the runtime did not log into their type's main group.
func (p *Process) adoptStrays() {
	const loggedPerStray = 4
	for _, stray := range p.Groups {
		if !stray.Objects || stray.Stack != 0 {
			continue
		}
		main := stray
		for _, g := range p.Groups {
			if g.Objects && g.Type == stray.Type && g.Finalized > max(main.Finalized, loggedPerStray*stray.Finalized) {
				main = g
			}
		}
		if main != stray {
			main.finalize(stray.Passes...)
			stray.Opened, stray.Finalized, stray.Passes = 0, 0, nil
		}
	}
}
