package explain

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"leaktrace/internal/finding"
	"leaktrace/internal/resource"
)

// steadyRise returns how far the floor of a series rose, or 0 unless it rose in both of the last two thirds.
func steadyRise(values []int64) int64 {
	n := len(values)
	if n < 3 {
		return 0
	}
	first, second, third := slices.Min(values[:n/3]), slices.Min(values[n/3:2*n/3]), slices.Min(values[2*n/3:])
	if third-second < enoughSurvivors || second-first < enoughSurvivors || (third-second)*4 < second-first {
		return 0
	}
	return max(values[n-1], third) - first
}

func (p *process) osCounts() []int64 {
	values := make([]int64, len(p.osHandles))
	for i, s := range p.osHandles {
		values[i] = s.Handles
	}
	return values
}

// descriptorGrowth reports a rise in the system's own count that the runtime's events do not explain.
// EventPipe sees a handle only when its finalizer runs, and a handle that is kept never has that.
func (f *Facts) descriptorGrowth(p *process, items []*item) *item {
	rise := steadyRise(p.osCounts())
	if !f.overEventPipe() || rise == 0 {
		return nil
	}
	for _, it := range items {
		switch {
		case !it.Verdict.NeedsAttention() || it.Resource == resource.GCHandle.Name:
		case it.Resource != resource.Object.Name:
			return nil
		case it.safeHandles()*2 >= rise:
			it.Evidence += "; the system's count of handles rose by " + count(rise)
			it.Advice += " Dispose each as well."
			return nil
		}
	}
	it := &item{process: p, Finding: finding.Finding{
		ID: hashID(resource.Handle.Name, "OS", strings.ToLower(p.name)), Verdict: finding.Unclear,
		Resource: resource.Handle.Name, Type: "OS", PID: p.PID, Process: p.name, ProcessKey: p.Process,
		Opened: rise, Outstanding: rise, Peak: slices.Max(p.osCounts()), Curve: p.timeline().OSHandles,
		Evidence: fmt.Sprintf("the system's count rose steadily by %s, and no finalizer has closed them", count(rise)),
		Advice:   "Record again with --snapshot-every: its collection finalizes what is merely undisposed, and the heap shows what keeps the rest.",
	}}
	if h := f.heaps[p.Process]; h != nil && len(h.Whole()) > 1 {
		it.Advice = "No growing SafeHandle in the heap holds them, so look at native code and raw handles. On Windows, an elevated recording names the site."
	}
	for _, site := range p.sites() {
		if g := site.groups[0]; g.objects && g.author == byProgram && p.measure(site).opened*2 >= rise {
			it.Caveats = append(it.Caveats, fmt.Sprintf("A candidate: %s made %s %s, disposed or not.", g.path[0], count(site.opened), g.Type))
		}
	}
	return it
}

// safeHandles counts those among a finding's objects and the objects that they hold.
func (it *item) safeHandles() (n int64) {
	for _, part := range append([]finding.Part{it.asPart()}, it.Parts...) {
		if handleWrapper.MatchString(part.Type) {
			n += part.Count
		}
	}
	return n
}

// silentTracing is true if the system's count of a target's handles moved while no handle event came.
func (f *Facts) silentTracing(p *process) bool {
	const stray = 4
	values := p.osCounts()
	return !f.overEventPipe() && f.manifest.Settings["types"] == "" && len(values) > 0 && slices.Max(values)-slices.Min(values) > stray &&
		!slices.ContainsFunc(p.groups, func(g *group) bool { return g.Resource == resource.Handle.Name && len(g.steps) > 0 })
}

// bystanderNotes name the processes that were not targets and gained handles all along.
func (p *process) bystanderNotes() []string {
	net := map[string][]int64{}
	for _, row := range p.typeCounts {
		series := net[row.Type]
		if series == nil {
			series = []int64{0}
		}
		net[row.Type] = append(series, series[len(series)-1]+row.Opened-row.Closed)
	}
	var notes []string
	for _, name := range slices.Sorted(maps.Keys(net)) {
		if rise := steadyRise(net[name]); rise >= 2*enoughWithoutSite && !p.exited {
			notes = append(notes, fmt.Sprintf("%s was not a target, but gained %s %s handles: record it with --pid %d.", p, count(rise), name, p.PID))
		}
	}
	return notes
}
