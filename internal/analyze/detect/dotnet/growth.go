package dotnet

import (
	"slices"
	"sort"
	"time"

	"leaktrace/internal/analyze/frames"
	"leaktrace/internal/analyze/heap"
	"leaktrace/internal/analyze/judge"
	"leaktrace/internal/analyze/load"
	"leaktrace/internal/analyze/series"
	"leaktrace/internal/symbolize/stacks"
	"leaktrace/internal/table"
)

// comparison is a process's snapshots side by side.
type comparison struct {
	*heap.Comparison
	// work is what the process allocated before each snapshot, since the one before.
	work []float64
	// joinedLate is true if what the first snapshot holds is older than the report.
	joinedLate bool
	// startUpEnds is the middle of a launched program's life, or else 0.
	startUpEnds int64
}

// shutdownTime is how long before its exit a program may begin to let go of what it holds.
const shutdownTime = int64(5 * time.Second)

// compareUntilShutdown leaves out the snapshots in which the program was releasing, on its way out, what it had piled up.
func compareUntilShutdown(p *load.Process) (*heap.Comparison, error) {
	for snapshots := p.Snapshots(); ; snapshots = snapshots[:len(snapshots)-1] {
		c, err := p.Heap.Compare(snapshots)
		exiting := p.Exited && p.End-snapshots[len(snapshots)-1].Nanos < shutdownTime
		shrank := slices.ContainsFunc(snapshots, func(s heap.Snapshot) bool { return s.Objects > snapshots[len(snapshots)-1].Objects })
		if err != nil || !exiting || !shrank || len(snapshots) == 2 || !anyReleased(c) {
			return c, err
		}
	}
}

// anyReleased is true if the last snapshot lacks most of some objects that had been piling up, or that had stayed until then.
func anyReleased(c *heap.Comparison) bool {
	for id := range c.Len() {
		if c.IsRoot(id) {
			continue
		}
		counts := c.Series(id)
		earlier, previous := counts[:len(counts)-1], counts[len(counts)-2]
		gained := earlier.Peak() - counts[0].Open
		piledUp := len(earlier.Rises()) >= 2 && gained >= judge.MinForSite && 2*c.TypeGrowth(id) < gained
		old := previous.Open - previous.Opened
		// If the type is still there, they only moved to another path.
		stayed := c.Tracked() && old >= judge.MinForSite && 2*c.TypeLoss(id) > old
		if (piledUp || stayed) && 4*counts.Last().Open < earlier.Peak() {
			return true
		}
	}
	return false
}

// compare measures work in bytes allocated, so that an idle spell does not pass for a plateau. Without those, every interval counts the same.
func compare(p *load.Process, set *stacks.Set) (*comparison, error) {
	compared, err := compareUntilShutdown(p)
	if err != nil {
		return nil, err
	}
	c := &comparison{Comparison: compared, work: make([]float64, len(compared.Snapshots))}
	c.joinedLate = p.Attached || p.Window != nil
	if !c.joinedLate && !p.Dumped() {
		c.startUpEnds = (p.Began() + p.End) / 2
	}
	intervalOf := func(nanos int64) int {
		return sort.Search(len(c.Snapshots), func(i int) bool { return c.Snapshots[i].Nanos >= nanos })
	}
	all, own := make([]int64, len(c.work)+1), make([]int64, len(c.work)+1)
	measured := slices.ContainsFunc(p.Heap.Snapshots, func(s heap.Snapshot) bool { return s.Allocated > 0 })
	for _, s := range p.Heap.Snapshots {
		i := sort.Search(len(c.Snapshots), func(i int) bool { return c.Snapshots[i].Number >= s.Number })
		if measured {
			all[i] += max(0, s.Allocated-heap.TracingBytes)
		} else {
			all[i] += heap.TracingBytes
		}
	}
	isOwn := map[table.StackID]bool{}
	for _, a := range p.Allocations {
		if _, known := isOwn[a.Stack]; !known {
			isOwn[a.Stack] = frames.Of(set.Stack(a.Stack)).Origin == frames.Program
		}
		if isOwn[a.Stack] && !a.Sampled {
			own[intervalOf(a.Nanos)] += a.Bytes
		}
	}
	for i := 1; i < len(c.work); i++ {
		// The program's own allocations only measure what tracing drowns. Busy types are reported in batches, long after the work.
		c.work[i] = float64(max(all[i], min(own[i], heap.TracingBytes)))
	}
	return c, nil
}

func (c *comparison) assess(counts series.Series, levelsOnly bool) judge.Evidence {
	spans := slices.Clone(counts)
	for i := range spans {
		spans[i].Work = c.work[i]
		// An interval in which a count rose was not idle, however little it allocated.
		if i > 0 && spans[i].Open > spans[i-1].Open {
			spans[i].Work = max(c.work[i], heap.TracingBytes)
		}
	}
	return judge.Assess(judge.Snapshots, judge.History{Spans: spans, MinCount: judge.MinForSnapshots, LevelsOnly: levelsOnly})
}

// growing is a node whose count rose.
type growing struct {
	id       heap.Node
	counts   series.Series
	evidence judge.Evidence
	// top is the highest node on its path that explains its growth.
	top heap.Node
}

func (g *growing) severity() int { return judge.Decide(g.evidence).Verdict().Severity() }

// growingNodes returns each after those above it.
func (c *comparison) growingNodes() (all []*growing) {
	byID := map[heap.Node]*growing{}
	for id := range c.Len() {
		if c.Latest(id).Count < judge.MinForSnapshots {
			continue
		}
		g := &growing{id: id, counts: c.Series(id)}
		// If the type did not grow with the node, the objects only came from elsewhere.
		if rise := g.counts.Rise(); rise < judge.MinForSnapshots || 2*c.TypeGrowth(id) < rise {
			continue
		}
		g.evidence = c.assess(g.counts, !c.Tracked())
		if judge.Decide(g.evidence).Reason() != judge.Released {
			g.top = c.topOf(g, byID)
			all, byID[id] = append(all, g), g
		}
	}
	return all
}

// topOf climbs for as long as every holder multiplies too. A holder explains the growth if its verdict is as
// bad, or if it is the framework's wrapping around each object, which may be replaced while the object stays.
func (c *comparison) topOf(g *growing, above map[heap.Node]*growing) heap.Node {
	top, narrowest := g.id, g.counts.Rise()
	for id := c.Parent(top); !c.IsRoot(id) && c.Latest(id).Count > 1; id = c.Parent(id) {
		rise := c.Series(id).Rise()
		if rise <= 0 {
			break
		}
		// More threads explain only as many more thread statics.
		perThread := c.MayStoreThreadStatics(id)
		if perThread {
			rise = min(rise, c.Latest(id).Rooted)
		}
		// A holder cannot explain more growth than the steps between it and the objects show.
		narrowest = min(narrowest, rise)
		wraps := !c.TypeOf(id).Own && narrowest >= max(judge.MinForSnapshots, g.counts.Rise()/2)
		if wraps || !perThread && above[id] != nil && above[id].severity() >= g.severity() {
			top = id
		}
	}
	return top
}
