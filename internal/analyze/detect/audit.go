package detect

import (
	"math"
	"strings"

	"leaktrace/internal/analyze/frames"
	"leaktrace/internal/analyze/judge"
	"leaktrace/internal/analyze/series"
	"leaktrace/internal/finding"
	"leaktrace/internal/resource"
	"leaktrace/internal/table"
)

// Total is a count of the whole process's that keeps rising.
type Total struct {
	Counts series.Series
	// Rise is by how much it rose beyond what its events show.
	Rise int64
	// Sites is set if it is the sum of sites that each keep too few to be listed.
	Sites *Cluster
}

// heapUnit is the growth of the managed heap that weighs as much as one handle.
const heapUnit = 128 << 10

// all is what a candidate explains of a total if it could hold any amount.
const all = math.MaxInt32

// audit is one total, and how much of it a candidate explains.
type audit struct {
	kind     *resource.Kind
	typeName string
	// counts are as they were read, and seen is the part that events account for.
	counts, seen series.Series
	explains     func(*Candidate) int64
	// Growth that is left over matters from this share of the rise.
	share float64
}

// Audit sets the candidates against the process's own totals. Growth that none of them accounts for is a candidate too.
func Audit(p *Process, found []Candidate) (more []Candidate) {
	listed := Filter(found, func(c Candidate) bool { return c.Decision().Listed() })
	for _, a := range []audit{
		{resource.Handle, "OS", p.SystemCount(resource.Handle), p.TotalOf(resource.Handle), p.explainsHandles, 0.25},
		{resource.Object, finding.WholeHeap, p.heapSizes(), nil, p.explainsHeap, 0.5},
		{resource.Assembly, "Assembly", p.assemblyCount(), nil, explainsAssemblies, 0},
		{resource.GDI, "OS", p.SystemCount(resource.GDI), p.TotalOf(resource.GDI), explainsBitmaps, 0.25},
		{resource.User, "OS", p.SystemCount(resource.User), p.TotalOf(resource.User), func(*Candidate) int64 { return 0 }, 0.25},
	} {
		more = append(more, p.run(a, listed, found)...)
	}
	for _, kind := range resource.All {
		more = append(more, p.sumSmallSites(kind, found)...)
	}
	return more
}

func (p *Process) run(a audit, listed, found []Candidate) []Candidate {
	unseen := a.counts.Within(p.Window)
	for i, s := range unseen {
		if len(a.seen) > 0 {
			unseen[i] = series.Sample(s.End, max(0, s.Open-a.seen[p.Intervals.At(s.End)].Peak))
		}
	}
	rise, evidence := judge.AssessTotal(unseen)
	// Where snapshots were compared, what came in one stretch has been looked at.
	if rise == 0 || a.kind == resource.Object && p.ComparedHeap() && !evidence.Growing() {
		return nil
	}
	c := p.totalCandidate(a.kind, a.typeName, rise, &Total{Counts: a.counts, Rise: rise}, evidence)
	for _, other := range listed {
		explained := a.explains(&other)
		c.Outstanding -= explained
		if explained == all && c.Repeats == nil {
			c.Repeats = other.Cluster
		}
	}
	switch {
	case c.Repeats != nil:
		c.Evidence = nil
	case float64(c.Outstanding) < max(judge.MinForSite/2, a.share*float64(rise)):
		return nil
	case a.kind == resource.Object:
		c.Held.Bytes, c.Outstanding = new(c.Outstanding*heapUnit), 0
	case a.kind == resource.Handle:
		c.Site.Others, c.Repeats = likelyHolders(c.Outstanding, found)
	}
	if a.kind == resource.Object {
		c.Total.Rise *= heapUnit
	}
	c.Opened = c.Outstanding
	return []Candidate{c}
}

func (p *Process) totalCandidate(kind *resource.Kind, typeName string, n int64, total *Total, e judge.Evidence) Candidate {
	e.Source = judge.Total
	return Candidate{
		Kind: kind, Type: typeName, ID: NewID(kind.Name, typeName, strings.ToLower(p.Name)),
		Evidence: []judge.Evidence{e.With(judge.OnlyATotal, true)}, Opened: n, Outstanding: n, Total: total,
	}
}

// likelyHolders lists the sites that made enough SafeHandles, and left none to the finalizer. The only one, if it made about as many, holds them.
func likelyHolders(handles int64, found []Candidate) (makers []Maker, only *Cluster) {
	sites := Filter(found, func(c Candidate) bool {
		return c.IsWrappers() && c.Main.Origin == frames.Program && (c.Opened-c.Finalized)*2 >= handles
	})
	if len(sites) == 1 && Similar(sites[0].Opened-sites[0].Finalized, handles) {
		return nil, sites[0].Cluster
	}
	for _, c := range sites {
		makers = append(makers, Maker{c.Main, c.Opened})
	}
	return makers, nil
}

// sumSmallSites adds up the sites that each keep too few to be listed.
func (p *Process) sumSmallSites(kind *resource.Kind, found []Candidate) []Candidate {
	var groups []*frames.Group
	for i := range found {
		c := &found[i]
		small := c.Kind == kind && c.Cluster != nil && c.Outstanding > 0 && c.Outstanding < judge.MinForMixed
		if small && c.Main.Held() && !c.Main.RuntimeOwned && c.Finalized == 0 && !c.Decision().Listed() {
			groups = append(groups, c.Cluster.Groups...)
		}
	}
	if groups == nil {
		return nil
	}
	sum := p.assess(groups, judge.MinForMixed)
	if !sum.Trend.Growing() {
		return nil
	}
	return []Candidate{p.totalCandidate(kind, "assorted", sum.Outstanding, &Total{Counts: p.Series(groups), Sites: sum}, sum.Trend)}
}

// SystemCount is the system's own count of a kind, if that was sampled.
func (p *Process) SystemCount(kind *resource.Kind) (counts series.Series) {
	for _, row := range p.Quotas {
		if row.Resource == kind.Name {
			counts = append(counts, series.Sample(row.Nanos, row.Count))
		}
	}
	for _, row := range p.OSHandles {
		if kind == resource.Handle {
			counts = append(counts, series.Sample(row.Nanos, row.Handles))
		}
	}
	return counts
}

func (p *Process) explainsHandles(c *Candidate) int64 {
	if c.IsWrappers() {
		// They are the sawtooth's last tooth.
		return max(p.Sawtooth(c.Cluster).Peak(), (c.Opened-c.Finalized)*c.Finalized/c.Opened)
	}
	return c.HandlesInObjects(p.End)
}

// explainsBitmaps allows for an icon's, which are public but charged to its process.
func explainsBitmaps(c *Candidate) int64 {
	const bitmapsPerIcon = 3
	if c.Kind == resource.User && c.Type == "Icon" {
		return bitmapsPerIcon * c.Outstanding
	}
	return 0
}

// heapSizes takes snapshots if there are enough, since they count what is alive and not the gaps between.
// Failing that it takes full collections, since the rest leave old garbage.
func (p *Process) heapSizes() series.Series {
	var snapshots, full, every series.Series
	for _, s := range p.Snapshots() {
		snapshots = append(snapshots, series.Sample(s.Nanos, s.Bytes/heapUnit))
	}
	for _, gc := range Filter(p.GCs, func(gc table.GC) bool { return gc.HeapBytes > 0 }) {
		every = append(every, series.Sample(gc.Nanos, gc.HeapBytes/heapUnit))
		if gc.Generation >= OldestGeneration {
			full = append(full, every.Last())
		}
	}
	const enough = 4
	for _, sizes := range []series.Series{snapshots, full} {
		if len(sizes) >= enough {
			return sizes
		}
	}
	// Where collections have ceased, so has growth.
	if every != nil {
		every = append(every, series.Sample(p.End, every.Last().Open))
	}
	return every
}

func (p *Process) explainsHeap(c *Candidate) int64 {
	switch {
	// A heap in which something may be warming up has to be recorded again in any case.
	case c.Growth != nil && c.Decision().Verdict() == judge.Unclear:
		return all
	case c.Held.Bytes != nil:
		// The links and arrays that hold the objects are not among their bytes.
		return min(*c.Held.Bytes*3/2/heapUnit, all-1)
	// What waits for the finalizer grows with the time between collections.
	case c.Kind.KeepsObjects, c.Decision().Reason() == judge.Finalized && p.ComparedHeap():
		return all
	}
	return 0
}

// assemblyCount serves traces that were stored without the assemblies' stacks, and sums those that many sites load.
func (p *Process) assemblyCount() series.Series {
	counts := series.Series{series.Sample(p.Began(), 0)}
	for _, change := range p.Assemblies {
		counts = append(counts, series.Sample(change.Nanos, max(0, counts.Last().Open+int64(change.By))))
	}
	return append(counts, series.Sample(p.End, counts.Last().Open))
}

func explainsAssemblies(c *Candidate) int64 {
	if c.Kind == resource.Assembly {
		return all
	}
	return 0
}
