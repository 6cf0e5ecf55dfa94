package explain

import (
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"leaktrace/internal/analyze/judge"
	"leaktrace/internal/analyze/load"
	"leaktrace/internal/analyze/site"
	"leaktrace/internal/finding"
	"leaktrace/internal/resource"
	"leaktrace/internal/table"
)

// heapUnit is the growth of the managed heap that weighs as much as one handle.
const heapUnit = 128 << 10

// audit sets the findings against the process's own totals. Growth that none of them accounts for is a finding too.
func (f *Facts) audit(p *site.Process, found, unlisted []*item) (more []*item) {
	listed := filter(found, func(it *item) bool { return it.Verdict.NeedsAttention() })
	more = []*item{f.auditHandles(p, found, listed), f.auditHeap(p, listed), auditAssemblies(p, listed)}
	more = append(more, auditQuota(p, resource.GDI, listed), auditQuota(p, resource.User, listed))
	for _, kind := range resource.All {
		more = append(more, auditSites(p, kind, filter(unlisted, func(it *item) bool { return it.Resource == kind.Name && slices.Contains(found, it) })))
	}
	return slices.DeleteFunc(more, func(it *item) bool { return it == nil })
}

// keepsRising judges a total that was sampled along the clock, within the window.
func keepsRising(samples []judge.Span, w *load.Window) (rise int64) {
	samples = filter(samples, func(s judge.Span) bool { return w.Holds(s.End) })
	for i := 1; i < len(samples); i++ {
		samples[i].Work = float64(samples[i].End - samples[i-1].End)
	}
	rise, _ = judge.Total(samples)
	return rise
}

func sample(nanos, n int64) judge.Span { return judge.Span{End: nanos, Floor: n, Peak: n, Open: n} }

func totalItem(p *site.Process, kind *resource.Kind, typeName string, n int64, curve []judge.Span) *item {
	it := newItem(p, finding.Unclear, kind.Name, typeName)
	it.ID, it.Opened, it.Outstanding, it.Curve, it.Advice = hashID(kind.Name, typeName, strings.ToLower(p.Name)), n, n, points(curve), kind.FixUnplaced
	for _, s := range curve {
		it.Peak = max(it.Peak, s.Peak)
	}
	return it
}

// auditSites sums the sites that each keep too few to be listed.
func auditSites(p *site.Process, kind *resource.Kind, unlisted []*item) *item {
	all := &site.Cluster{Mixed: true}
	for _, it := range unlisted {
		if it.main.Held() && !it.RuntimeOwned && it.Outstanding > 0 && it.Outstanding < judge.Many && it.Finalized == 0 {
			all.Groups = append(all.Groups, it.cluster.Groups...)
		}
	}
	if len(unlisted) < 2 || all.Groups == nil || !p.Judge(all).Growing {
		return nil
	}
	it := totalItem(p, kind, "assorted", all.Outstanding, p.Spans(all.Groups))
	it.Evidence = fmt.Sprintf("their total keeps growing, %s, though no one site keeps enough to be listed", pace(all.Outstanding, all.Last-all.First))
	it.Advice = "Record for longer, so that start-up ends and the sites that go on stand out. --all lists them."
	return it
}

func osCount(p *site.Process) (samples []judge.Span) {
	for _, s := range p.OSHandles {
		samples = append(samples, sample(s.Nanos, s.Handles))
	}
	return samples
}

// auditHandles takes from the system's count what the events explain, and then what the findings hold.
func (f *Facts) auditHandles(p *site.Process, all, listed []*item) *item {
	samples := osCount(p)
	seen := p.Spans(filter(p.Groups, func(g *site.Group) bool { return g.Resource == resource.Handle.Name && g.Held() }))
	for i, s := range samples {
		if at := p.IntervalAt(s.End); at >= 0 {
			samples[i] = sample(s.End, max(0, s.Open-seen[at].Peak))
		}
	}
	rise := keepsRising(samples, p.Window)
	left := rise
	for _, it := range listed {
		if held := it.byTheEnd(it.unseenHandles()); held > 0 && rise > 0 {
			if left -= held; it.main == nil {
				it.Evidence, it.Advice = it.Evidence+"; the system's count of handles rose by "+count(rise), it.Advice+" Dispose each as well."
			}
		}
	}
	if left < max(judge.Few, rise/4) {
		return nil
	}
	it := totalItem(p, resource.Handle, "OS", left, osCount(p))
	it.Evidence = fmt.Sprintf("the system's count kept rising, by %s, and no other finding accounts for these", count(rise))
	switch {
	case p.Sees(resource.Handle):
		it.Advice = "They came with no event. Record again without --types; if that changes nothing, run `leaktrace doctor`."
	case f.comparedHeap(p.Process):
		it.Advice = "No growing SafeHandle in the heap holds them, so look at native code and raw handles. On Windows, an elevated recording names the site."
	default:
		it.Advice = "Record again with --snapshot-every: its collection finalizes what is merely undisposed, and the heap shows what keeps the rest."
	}
	// One site that made about as many SafeHandles, of which none was finalized, is the likely holder.
	candidates := filter(all, func(other *item) bool {
		return other.main != nil && other.main.Objects && other.main.Author == site.ByProgram && (other.Opened-other.Finalized)*2 >= left
	})
	for _, other := range candidates {
		other.ReleaseUnseen = true
		if len(candidates) == 1 && similar(other.Opened-other.Finalized, left) {
			other.Verdict, other.Outstanding, other.Peak, other.Curve, other.Advice = finding.Unclear, left, it.Peak, it.Curve, it.Advice
			other.Evidence = fmt.Sprintf("it made %s, and the system's count kept rising, by %s", count(other.Opened), count(rise))
			return nil
		}
		it.Caveats = append(it.Caveats, fmt.Sprintf("A candidate: %s made %s %s, disposed or not.", other.Site, count(other.Opened), other.Type))
	}
	return it
}

// auditQuota does the same with GetGuiResources' count.
func auditQuota(p *site.Process, kind *resource.Kind, listed []*item) *item {
	// An icon has up to three bitmaps, which are public but charged to its process.
	const bitmapsPerIcon = 3
	var counted, unseen []judge.Span
	seen := p.Spans(filter(p.Groups, func(g *site.Group) bool { return g.Resource == kind.Name && g.Held() }))
	for _, row := range filter(p.Quotas, func(row table.QuotaCount) bool { return row.Resource == kind.Name }) {
		counted = append(counted, sample(row.Nanos, row.Count))
		if at := p.IntervalAt(row.Nanos); at >= 0 {
			row.Count = max(0, row.Count-seen[at].Peak)
		}
		unseen = append(unseen, sample(row.Nanos, row.Count))
	}
	rise := keepsRising(unseen, p.Window)
	left := rise
	for _, it := range listed {
		if kind == resource.GDI && it.Resource == resource.User.Name && it.Type == "Icon" {
			left -= bitmapsPerIcon * it.Outstanding
		}
	}
	if left < max(judge.Few, rise/4) {
		return nil
	}
	it := totalItem(p, kind, "OS", left, counted)
	open, quota := p.Usage(kind)
	it.Limit, it.Evidence = quota, fmt.Sprintf("Windows' count kept rising, to %s of a quota of %s, and no other finding accounts for these", count(open), count(quota))
	return it
}

// unseenHandles is how many of the system's handles a finding can hold with no event for them, as of the last snapshot.
func (it *item) unseenHandles() (n int64) {
	if it.main != nil && it.main.Objects {
		// They are the sawtooth's last tooth.
		return max(it.Peak, (it.Opened-it.Finalized)*it.Finalized/it.Opened)
	}
	for _, part := range append([]finding.Part{it.asPart()}, it.Parts...) {
		if part.Resource == resource.Object.Name && load.HandleWrapper.MatchString(part.Type) {
			n += part.Count
		}
	}
	return n
}

// byTheEnd carries a count from the last snapshot on to the process's end, at the pace that the snapshots show.
func (it *item) byTheEnd(n int64) int64 {
	if len(it.Curve) == 0 {
		return n
	}
	first, last := it.Curve[0], it.Curve[len(it.Curve)-1]
	if last.Basis != finding.Snapshot || last.Value <= first.Value {
		return n
	}
	later := float64(max(0, it.process.End-last.Nanos)) / float64(max(1, last.Nanos-first.Nanos))
	return n + int64(later*float64(n)*float64(last.Value-first.Value)/float64(last.Value))
}

// auditHeap follows the heap's size after collections: the full ones if there are enough, since the rest leave old garbage.
func (f *Facts) auditHeap(p *site.Process, listed []*item) *item {
	gcs := filter(p.GCs, func(gc table.GC) bool { return gc.HeapBytes > 0 })
	if full := filter(gcs, func(gc table.GC) bool { return gc.Generation >= site.OldestGeneration }); len(full) >= judge.Few {
		gcs = full
	}
	var samples []judge.Span
	for _, gc := range gcs {
		samples = append(samples, sample(gc.Nanos, gc.HeapBytes/heapUnit))
	}
	// A snapshot counts what is alive, and not the gaps between.
	if h := f.heaps[p.Process.Process]; h != nil && len(h.Whole()) >= judge.Few {
		samples = nil
		for _, s := range h.Whole() {
			samples = append(samples, sample(s.Nanos, s.Bytes/heapUnit))
		}
	}
	rise := keepsRising(samples, p.Window) * heapUnit
	left, grew := rise, "the managed heap grew by "+humanize.IBytes(uint64(rise))
	for _, it := range listed {
		switch {
		case it.RetainedBytes != nil:
			left -= *it.RetainedBytes
		case it.Verdict == finding.Undisposed && f.comparedHeap(p.Process):
			return nil // what waits for the finalizer grows with the time between collections
		case rise > 0 && resource.Named(it.Resource).KeepsObjects:
			it.Caveats = append(it.Caveats, "Meanwhile "+grew+"; a heap snapshot would show how much of that these keep.")
			return nil
		}
	}
	if left < max(judge.Few*heapUnit, rise/2) {
		return nil
	}
	it := totalItem(p, resource.Object, finding.WholeHeap, 0, samples)
	it.RetainedBytes, it.Peak = &left, 0
	it.Evidence = fmt.Sprintf("%s over %s, and no other finding accounts for that", grew, plural(int64(len(gcs)), "collection"))
	if it.Advice = "Record again with `" + f.command(p.Process, f.snapshotFlag(p.Process)) + "` to learn which objects pile up."; f.comparedHeap(p.Process) {
		it.Advice = "`leaktrace heap types` shows which types grew."
	}
	return it
}

// auditAssemblies serves traces that were stored without the assemblies' stacks, and sums those that many sites load.
func auditAssemblies(p *site.Process, listed []*item) *item {
	if slices.ContainsFunc(listed, func(it *item) bool { return it.Resource == resource.Assembly.Name }) {
		return nil
	}
	samples := []judge.Span{sample(p.Sights[resource.Handle.Name].Nanos, 0)}
	for _, change := range append(p.Assemblies, load.Change{Nanos: p.End}) {
		samples = append(samples, sample(change.Nanos, max(0, samples[len(samples)-1].Open+int64(change.By))))
	}
	rise := keepsRising(samples, p.Window)
	if rise == 0 {
		return nil
	}
	it := totalItem(p, resource.Assembly, "Assembly", rise, samples)
	it.Evidence = fmt.Sprintf("%s were generated or loaded again, and never unloaded", count(rise))
	return it
}
