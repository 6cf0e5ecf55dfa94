package explain

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"leaktrace/internal/analyze/heap"
	"leaktrace/internal/analyze/judge"
	"leaktrace/internal/analyze/site"
	"leaktrace/internal/finding"
	"leaktrace/internal/resource"
	"leaktrace/internal/table"
)

// blameFinalizer makes a blocked finalizer the one finding for all that is queued behind it.
func (f *Facts) blameFinalizer(p *site.Process, items []*item) []*item {
	var queued []heap.Growth
	if h := f.heaps[p.Process.Process]; h != nil {
		// If any finalizer ran between the last two snapshots, the queue only holds what died meanwhile.
		queued = filter(h.growths, func(g heap.Growth) bool {
			from, to := g.Snapshots[len(g.Snapshots)-2].Nanos, g.Snapshots[len(g.Snapshots)-1].Nanos
			ran := slices.ContainsFunc(p.Finalizations, func(row table.Finalization) bool { return row.Nanos > from && row.Nanos < to })
			return g.Queued && !ran
		})
	}
	// One that came back while the program still worked was only slow.
	var stall table.FinalizerStall
	if n := len(p.Stalls); n > 0 && len(p.GCs) > 0 && p.Stalls[n-1].LastGC >= p.GCs[len(p.GCs)-1].Number {
		stall = p.Stalls[n-1]
	}
	if queued == nil && stall.LastGC <= stall.FirstGC {
		return items
	}
	it := newItem(p, finding.Unclear, resource.Object.Name, stall.Type)
	f.placeFinalizer(it, stall)
	var evidence []string
	if stall.Type != "" {
		collections := stall.LastGC - stall.FirstGC + 1
		evidence = append(evidence, fmt.Sprintf("the finalizer of one %s did not return through the last %s", heap.ShortName(it.Type), plural(int64(collections), "collection")))
		if collections >= judge.Few {
			it.Verdict = finding.Leak
		}
	}
	it.RetainedBytes = new(int64)
	for i, g := range queued {
		if i == 0 {
			evidence, it.RootPath, it.Curve = append(evidence, "the finalizer's queue grew, "+growthFigures(g)), g.Path, f.objectFinding(p, g).Curve
		}
		if g.Verdict() == finding.Leak || it.lead != nil {
			it.Verdict = finding.Leak
		}
		it.Outstanding, *it.RetainedBytes = it.Outstanding+g.Count, *it.RetainedBytes+g.RetainedBytes
		it.Parts = slices.Concat(it.Parts, []finding.Part{{Resource: it.Resource, Type: g.Type, Count: g.Count}}, g.Parts)
	}
	wrappers := it.byTheEnd(it.unseenHandles())
	items = slices.DeleteFunc(items, func(other *item) bool {
		waits := other.suspects(other.Resource) && resource.Named(other.Resource).Finalizable && other.main.Managed && other.RootPath == nil && (queued == nil || 2*wrappers >= other.Outstanding)
		if waits {
			it.Parts = append(it.Parts, other.asPart())
		}
		return waits
	})
	if it.Type = cmp.Or(it.Type, "unknown type"); queued == nil {
		it.RetainedBytes = nil
	}
	bug := resource.ObjectBug("finalizer", heap.ShortName(it.Type), "")
	it.ID, it.Shape, it.Thing, it.Advice = hashID(it.Resource, it.Type, "finalizer"), "finalizer", bug.Thing, bug.Fix
	it.Opened, it.Peak, it.Evidence = it.Outstanding, it.Outstanding, strings.Join(evidence, "; ")
	return append(items, it)
}

// placeFinalizer finds where the finalizer waits: in a sample of its thread, or failing that in the last stack that it gave by chance.
func (f *Facts) placeFinalizer(it *item, stall table.FinalizerStall) {
	var candidates []table.StackID
	for _, s := range f.Stacks.Stacks {
		if s.Owner.Process == it.ProcessKey && stall.Type != "" {
			candidates = append(candidates, s.ID)
		}
	}
	for _, sample := range it.process.Samples {
		candidates = append(candidates, sample.Stack)
	}
	for _, id := range slices.Backward(candidates) {
		stack := f.Stacks.Stack(id)
		for _, frame := range stack.Frames() {
			// A nested type's name lacks what encloses it.
			typeName, finalizes := strings.CutSuffix(frame.Function, ".Finalize")
			if wanted, _, _ := strings.Cut(stall.Type, "`"); finalizes && strings.HasSuffix(typeName, wanted) {
				g := site.Of(stack)
				it.leadWith(g)
				it.Type, it.Call, it.Paths = cmp.Or(it.Type, typeName), g.Call(), []finding.Path{{Stack: id, Frames: it.Stack}}
				return
			}
		}
	}
	if stall.Type != "" {
		it.Stack = []finding.Frame{{Function: stall.Type + ".Finalize"}}
		it.Site = it.Stack[0].String()
	}
	it.Caveats = append(it.Caveats, "The finalizer's stack was not recorded, so the line at which it waits is unknown.")
}
