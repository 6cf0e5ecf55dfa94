package explain

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"leaktrace/internal/analyze/heap"
	"leaktrace/internal/analyze/judge"
	"leaktrace/internal/analyze/site"
	"leaktrace/internal/finding"
	"leaktrace/internal/resource"
	"leaktrace/internal/table"
)

func (f *Facts) objectFinding(p *site.Process, g heap.Growth) *item {
	it := newItem(p, g.Verdict(), resource.Object.Name, g.Type)
	it.ID, it.Opened, it.Outstanding, it.Peak = hashID(it.Resource, g.Type, g.Owner, g.Through), g.Count, g.Count, g.Count
	it.RetainedBytes, it.RootPath, it.Shape, it.Parts = &g.RetainedBytes, g.Path, string(g.Shape), g.Parts
	name := heap.ShortName(g.Type)
	bug := resource.ObjectBug(string(g.Shape), name, g.Through)
	it.Thing, it.Evidence, it.Advice = cmp.Or(bug.Thing, name+" objects"), growthEvidence(g), cmp.Or(growthDoubt(g), bug.Fix)
	if g.Shape != heap.Buffer {
		it.Peak = slices.Max(g.Counts)
		if bytes := heap.Allocated(f.heaps[it.ProcessKey].Whole()); bytes > 0 {
			it.PerByte = float64(g.Growth()) / float64(bytes)
		}
		for i, n := range g.Counts {
			it.Curve = append(it.Curve, finding.Point{Nanos: g.Snapshots[i].Nanos, Floor: n, Peak: n, Value: n, Basis: finding.Snapshot})
		}
	}
	switch {
	case f.placeAllocations(it, g.Stacks):
	case f.placeAllocations(it, g.PartStacks):
		it.Inferred, it.Paths = true, nil
		it.Caveats = append(it.Caveats, "The site is inferred: it is where objects that grow with these were allocated.")
	}
	f.placeKeeper(it, g)
	if it.Site == "" && g.Verdict().NeedsAttention() {
		it.Caveats = append(it.Caveats, "Their allocation was not recorded: a launch, `leaktrace record -- COMMAND`, names the site.")
	} else if keeperUnlogged(g) && g.Verdict().NeedsAttention() {
		it.Caveats = append(it.Caveats, "The line that keeps them was not recorded: `leaktrace record --allocations exact -- COMMAND` logs every allocation.")
	}
	if g.Verdict() == finding.Leak && len(g.Snapshots) == 2 && g.Shape != heap.Event {
		it.Caveats = append(it.Caveats, "There are only two snapshots, between which a cache that is still filling looks the same.")
	}
	return it
}

// placeAllocations gives a finding the site that allocated the most of its objects, if any has one.
func (f *Facts) placeAllocations(it *item, stacks map[table.StackID]int64) bool {
	var paths []finding.Path
	for _, id := range slices.Sorted(maps.Keys(stacks)) {
		if g := site.Of(f.Stacks.Stack(id)); len(g.Path) > 0 {
			paths = append(paths, finding.Path{Stack: id, Frames: copyFrames(g.Path), Opened: stacks[id], Outstanding: stacks[id]})
		}
	}
	if paths == nil {
		return false
	}
	it.Paths = paths
	if makers := it.process.Makers(stacks); makers != nil {
		it.leadWith(makers[0].Group)
	} else {
		it.Stack = slices.MaxFunc(paths, func(a, b finding.Path) int { return cmp.Compare(a.Opened, b.Opened) }).Frames
		it.Site = it.Stack[0].String()
	}
	return true
}

func (it *item) leadWith(g *site.Group) {
	it.lead, it.Site, it.Stack, it.made = g, g.Site(), copyFrames(g.Path), append(it.made, g.Line())
}

// keeperUnlogged is true if the runtime's sampling passed over every node and array that holds the objects.
func keeperUnlogged(g heap.Growth) bool {
	return len(g.Keepers) > 0 && !slices.ContainsFunc(g.Keepers, func(stacks map[table.StackID]int64) bool { return len(stacks) > 0 })
}

// placeKeeper leads with the line that keeps the objects, such as the += or the Add, if that was recorded.
func (f *Facts) placeKeeper(it *item, g heap.Growth) {
	for _, stacks := range g.Keepers {
		// A collection that was made large enough has never grown since.
		keepers := filter(it.process.Makers(stacks), func(m site.Maker) bool {
			return m.Count > 1 || !strings.HasSuffix(m.Call(), "..ctor")
		})
		if len(keepers) == 0 {
			continue
		}
		if it.lead != nil && it.lead.Line() != keepers[0].Line() && !it.Inferred {
			it.MadeAt = it.lead.Path[0]
		}
		it.leadWith(keepers[0].Group)
		it.Call, it.Inferred, it.Caveats = keepers[0].Call(), false, nil
		break
	}
	if makers := it.process.Makers(g.PartStacks); makers != nil {
		it.made = append(it.made, makers[0].Line())
	}
}

func growthEvidence(g heap.Growth) string {
	return growthFigures(g) + growthPlace(g) + reasons[g.Reason].because
}

func growthFigures(g heap.Growth) string {
	figures := make([]string, len(g.Counts))
	for i, n := range g.Counts {
		if figures[i] = count(n); g.Shape == heap.Buffer {
			figures[i] = humanize.IBytes(uint64(n))
		}
	}
	const shown = 4
	if len(figures) > shown {
		figures = slices.Replace(figures, 2, len(figures)-2, "…")
	}
	return fmt.Sprintf("%s over snapshots %d to %d", strings.Join(figures, " → "), g.Snapshots[0].Number, g.Snapshots[len(g.Snapshots)-1].Number)
}

func growthPlace(g heap.Growth) string {
	switch g.Shape {
	case heap.Event:
		return fmt.Sprintf(", each subscribed to an event of %s (%s)", g.Owner, g.Through)
	case heap.Collection, heap.Buffer:
		return fmt.Sprintf(", in a %s held by %s", g.Through, g.Owner)
	case heap.Chain:
		return fmt.Sprintf(", in a chain of %s held by %s", g.Through, g.Owner)
	case heap.Timer:
		return ", each kept by a timer that is still armed"
	case heap.GCHandle:
		return ", each held by a " + g.Path[0]
	}
	return ", held by " + g.Owner
}

// growthDoubt is the next step where the growth alone does not settle the cause.
func growthDoubt(g heap.Growth) string {
	switch {
	case g.Verdict() == finding.Plateau:
		return "If the repro ran only once, repeat it with a snapshot after each time: a leak then keeps growing."
	case g.Verdict() == finding.Unclear && g.Shape != heap.Buffer:
		return "Repeat the repro several times with a snapshot after each: a leak keeps growing, and a cache levels off."
	case g.Reason == judge.Outpaced && g.Shape == heap.Collection:
		return fmt.Sprintf("Look for a path that skips the removal from the %s, or for a consumer that cannot keep up; bound its size.", g.Through)
	}
	return ""
}
