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
	it.Evidence, it.Advice = growthEvidence(g), growthAdvice(g)
	if g.Shape != heap.Buffer {
		it.Peak = slices.Max(g.Counts)
		for i, n := range g.Counts {
			it.Curve = append(it.Curve, finding.Point{Nanos: g.Snapshots[i].Nanos, Floor: n, Peak: n, Value: n})
		}
	}
	switch {
	case f.placeAllocations(it, g.Stacks):
	case f.placeAllocations(it, g.PartStacks):
		it.Inferred, it.Paths = true, nil
		it.Caveats = append(it.Caveats, "The site is inferred: it is where objects that grow with these were allocated.")
	case g.Verdict().NeedsAttention():
		it.Caveats = append(it.Caveats, "Their allocation was not recorded: `leaktrace record --allocations exact -- COMMAND` names the site.")
	}
	if g.Verdict() == finding.Leak && len(g.Snapshots) == 2 && g.Shape != heap.Event {
		it.Caveats = append(it.Caveats, "There are only two snapshots, between which a cache that is still filling looks the same.")
	}
	return it
}

// placeAllocations gives a finding the site that allocated the most of its objects, if any has one.
func (f *Facts) placeAllocations(it *item, stacks map[table.StackID]int64) bool {
	var paths []finding.Path
	bySite := map[string]int64{}
	for _, id := range slices.Sorted(maps.Keys(stacks)) {
		if g := site.Of(f.Stacks.Stack(id)); len(g.Path) > 0 {
			paths = append(paths, finding.Path{Stack: id, Frames: copyFrames(g.Path), Opened: stacks[id], Outstanding: stacks[id]})
			bySite[g.Site()] += stacks[id]
		}
	}
	if paths == nil {
		return false
	}
	main := slices.MaxFunc(paths, func(a, b finding.Path) int {
		return cmp.Or(cmp.Compare(bySite[a.Frames[0].String()], bySite[b.Frames[0].String()]), cmp.Compare(a.Opened, b.Opened))
	})
	it.Site, it.Stack, it.Paths = main.Frames[0].String(), main.Frames, paths
	return true
}

func growthEvidence(g heap.Growth) string {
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
	text := fmt.Sprintf("%s over snapshots %d to %d", strings.Join(figures, " → "), g.Snapshots[0].Number, g.Snapshots[len(g.Snapshots)-1].Number)
	return text + growthPlace(g) + reasons[g.Reason].because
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

func growthAdvice(g heap.Growth) string {
	name := heap.ShortName(g.Type)
	switch {
	case g.Verdict() == finding.Plateau:
		return "If the repro ran only once, repeat it with a snapshot after each time: a leak then keeps growing."
	case g.Verdict() == finding.Unclear && g.Shape != heap.Buffer:
		return "Repeat the repro several times with a snapshot after each: a leak keeps growing, and a cache levels off."
	case g.Shape == heap.Event:
		return fmt.Sprintf("Unsubscribe with -= when each %s is done: an event keeps its subscribers alive for as long as its publisher lives.", name)
	case g.Shape == heap.Timer:
		return "Dispose each timer when its owner is done: an armed timer keeps its callback's target alive."
	case g.Shape == heap.GCHandle:
		return "Call Free on the GCHandles that hold these."
	case g.Reason == judge.Outpaced:
		return fmt.Sprintf("Look for a path that skips the removal from the %s, or for a consumer that cannot keep up; bound its size.", g.Through)
	case g.Shape == heap.Collection || g.Shape == heap.Buffer:
		return fmt.Sprintf("Remove entries from the %s when they are done with, or bound its size.", g.Through)
	case g.Shape == heap.Chain:
		return fmt.Sprintf("Unlink, or dispose, each %s when it is done with.", g.Through)
	}
	return fmt.Sprintf("Clear the reference when each %s is done with: `leaktrace heap roots` shows every path.", name)
}
