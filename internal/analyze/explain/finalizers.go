package explain

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"

	"leaktrace/internal/finding"
	"leaktrace/internal/resource"
	"leaktrace/internal/table"
)

// handleWrapper picks out the types whose finalizer releases something of the system's. The runtime
// does not say what a type derives from, so this goes by name. A TimerHolder is a dropped timer.
var handleWrapper = regexp.MustCompile(`(?:^|[.+])(Safe\w+|\w*SafeHandle\w*|\w+Handle|TimerHolder)$`)

// countSafeHandles makes groups of SafeHandles, for traces that cannot see the handles in them.
// Dispose suppresses the finalizer, so each finalization is an object that nobody disposed.
func (p *process) countSafeHandles(w *window) {
	wrappers := map[string]string{}
	groupOf := func(typeName string, stack table.StackID) *group {
		short, known := wrappers[typeName]
		if !known {
			if m := handleWrapper.FindStringSubmatch(typeName); m != nil {
				short = m[1]
			}
			wrappers[typeName] = short
		}
		if short == "" {
			return nil
		}
		g := p.group(table.Group{Owner: p.Owner, Resource: resource.Handle.Name, Type: short, Stack: stack, Attribution: table.FromEvent})
		g.objects = true
		return g
	}
	for _, a := range p.allocations {
		if a.Sampled || !w.holds(a.Nanos) {
			continue
		}
		if g := groupOf(a.Type, a.Stack); g != nil {
			if g.opened == 0 {
				g.first = a.Nanos
			}
			g.opened += a.Count
		}
	}
	for i := range p.finalizations {
		row := &p.finalizations[i]
		if g := groupOf(row.Type, row.Stack); g != nil && w.holds(row.Nanos) {
			g.finalized += row.Count
			g.opened = max(g.opened, g.finalized)
			g.passes = append(g.passes, row)
		}
	}
	p.adoptStrays()
}

// adoptStrays folds the few objects whose allocation the runtime did not log into their type's main group.
func (p *process) adoptStrays() {
	for _, stray := range p.groups {
		if !stray.objects || stray.Stack != 0 {
			continue
		}
		var main *group
		for _, g := range p.groups {
			if g.objects && g.Type == stray.Type && g.finalized > 4*stray.finalized && (main == nil || g.finalized > main.finalized) {
				main = g
			}
		}
		if main != nil {
			main.finalized += stray.finalized
			main.opened = max(main.opened, main.finalized)
			main.passes = append(main.passes, stray.passes...)
			stray.opened, stray.finalized, stray.passes = 0, 0, nil
		}
	}
}

// collectedAfter is true if a collection has had the chance to finalize a group's objects.
func (p *process) collectedAfter(g *group) bool {
	return len(p.gcs) > 0 && p.gcs[len(p.gcs)-1].Nanos > g.first
}

// uncollectedNotes warn that with no collection, objects that nobody disposed look like those that somebody did.
func (p *process) uncollectedNotes() []string {
	var made int64
	for _, g := range p.groups {
		if g.objects && g.author == byProgram {
			made += g.opened
		}
	}
	counted := slices.ContainsFunc(p.allocations, func(a table.Allocation) bool { return !a.Sampled })
	if len(p.gcs) > 0 || len(p.groups) == 0 || counted && made < enoughSurvivors {
		return nil
	}
	return []string{fmt.Sprintf("No garbage collection ran in %s, so undisposed handles could not show. Record for longer, or force one with `leaktrace snapshot`.", p)}
}

// finalizerTeeth draws the sawtooth of SafeHandles from what each collection released.
func (p *process) finalizerTeeth(groups []*group) []finding.Point {
	released := map[int32]int64{}
	for _, g := range groups {
		for _, pass := range g.passes {
			released[pass.GC] += pass.Count
		}
	}
	var points []finding.Point
	var from int64
	for _, gc := range p.gcs {
		n := released[gc.Number]
		if n == 0 {
			continue
		}
		const slope = 8
		for i := int64(1); i <= slope; i++ {
			value := n * i / slope
			points = append(points, finding.Point{Nanos: from + (gc.Nanos-from)*i/slope, Floor: n * (i - 1) / slope, Peak: value, Value: value})
		}
		from = gc.Nanos + gc.DurationNanos
		points = append(points, finding.Point{Nanos: from, Peak: n})
	}
	return points
}

// releasingGCs counts the collections after which the finalizer closed some of a finding's handles.
func (it *item) releasingGCs() int64 {
	p := it.process
	gcs := map[int32]bool{}
	for _, g := range it.groups {
		for _, pass := range g.passes {
			gcs[pass.GC] = true
		}
		for _, nanos := range g.finalizedAt {
			if i, _ := slices.BinarySearchFunc(p.gcs, nanos, func(gc table.GC, t int64) int { return cmp.Compare(gc.Nanos, t) }); i > 0 {
				gcs[p.gcs[i-1].Number] = true
			}
		}
	}
	return int64(len(gcs))
}
