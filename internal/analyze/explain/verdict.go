package explain

import (
	"cmp"
	"fmt"
	"slices"

	"leaktrace/internal/finding"
	"leaktrace/internal/resource"
	"leaktrace/internal/table"
)

// eventsPerBuffer stands in for the unknown contents of a lost buffer. A 64 KB buffer holds about this many handle events.
const eventsPerBuffer = 1600

// ruling is a verdict, with the reason for it where the counts do not speak for themselves.
type ruling struct {
	verdict        finding.Verdict
	reason, advice string
}

func unclear(reason, advice string) ruling { return ruling{finding.Unclear, reason, advice} }

const recordLonger = "Record for longer, and repeat the repro several times."

// rule judges a cluster by its shape, then looks for any other explanation of what seems a fault.
func (f *Facts) rule(p *process, c *cluster) ruling {
	r := f.ruleByShape(c)
	if r.verdict == finding.Leak {
		for _, doubt := range []func(*process, *cluster) *ruling{doubtFirstUse, f.doubtLoss, doubtPool, doubtTurnover, doubtLongLives, doubtUncollected} {
			if other := doubt(p, c); other != nil {
				r = *other
				break
			}
		}
	}
	switch g := c.groups[0]; {
	case r.verdict != finding.Leak && c.finalized >= g.enough():
		return ruling{verdict: finding.Undisposed}
	case !r.verdict.NeedsAttention() && f.window != nil && c.outstanding > 0 && g.author == byProgram:
		return unclear("one window cannot tell a leak from first use", "Repeat the repro between two more marks: a leak shows up each time.")
	}
	return r
}

func (f *Facts) ruleByShape(c *cluster) ruling {
	g := c.groups[0]
	plenty := c.outstanding >= g.enough()
	switch {
	case c.shape == growing && plenty:
		return ruling{verdict: finding.Leak}
	case c.shape == growing && c.outstanding*2 >= g.enough():
		return unclear("with no site of the program's own, so few may be start-up or a pool", recordLonger)
	case c.shape == late && plenty:
		return unclear("they piled up only at the end, and may have been in use", recordLonger)
	case c.shape == once && plenty:
		return unclear("they came in one stretch and then stopped, as a pool or a single repro would", recordLonger)
	case c.shape == slowing && plenty:
		return unclear("the count still grows, but ever more slowly, as a cache would", recordLonger)
	case c.shape == trickling && g.author == byProgram:
		return unclear("the count grows throughout, but these are too few to be sure", recordLonger)
	case c.disproved >= enoughSurvivors && c.disproved > f.lostEstimate() && c.disproved*2 > c.opened:
		return unclear(fmt.Sprintf("%s more were gone with no close logged, which the reported loss does not explain", count(c.disproved)),
			"Record again.")
	case c.shape != level:
		return ruling{verdict: finding.Plateau}
	}
	return ruling{verdict: finding.Balanced}
}

// lostEstimate is the most events that may be missing from within the trace.
func (f *Facts) lostEstimate() int64 {
	var lost int64
	for _, l := range f.losses {
		// What precedes or follows the trace takes no close from an open within it.
		if l.Cause != "overwritten" && l.Cause != "truncated" {
			lost += max(1, l.Events+l.Buffers*eventsPerBuffer)
		}
	}
	return lost
}

// doubtLoss supposes that every lost event was a close at this site.
func (f *Facts) doubtLoss(_ *process, c *cluster) *ruling {
	doubtful := min(c.outstanding-c.confirmed, c.afterCut+f.lostEstimate())
	// A pool or handles in flight can be most of the count. The verdict rests on its later rise.
	_, second, third := c.growth.thirds()
	if c.outstanding-doubtful >= max(c.groups[0].enough(), c.outstanding/2) && float64(doubtful) <= (second+third)*3/4 {
		return nil
	}
	r := unclear("lost events could be their closes", "Record again with less load, or narrow the recording with --types or --allocations.")
	return &r
}

// doubtPool recognises start-up in a process whose later work opens nothing.
func doubtPool(p *process, c *cluster) *ruling {
	const realWork = 1 << 20
	var before, after int64
	for _, a := range p.allocations {
		// A row's time is its interval's end, so the first ones after the last survivor may still cover it.
		if a.Nanos > c.last+max(c.last/8, 250e6) {
			after += a.Bytes
		} else {
			before += a.Bytes
		}
	}
	if after > max(2*before, realWork) {
		return &ruling{verdict: finding.Plateau}
	}
	if c.groups[0].Resource == resource.Thread.Name && (c.last-c.first)*10 < p.end-c.first {
		r := unclear("they were all started together, as a pool would be", recordLonger)
		return &r
	}
	return nil
}

// conclude turns a cluster into a finding, or nil if there is nothing to say of it.
func (f *Facts) conclude(p *process, c *cluster) *item {
	// The stack shown is the one that was recorded whole and did the most harm.
	main := slices.MaxFunc(c.groups, func(a, b *group) int {
		return cmp.Or(cmp.Compare(a.outstanding+a.finalized, b.outstanding+b.finalized), cmp.Compare(a.opened, b.opened))
	})
	r := f.rule(p, c)
	if main.objects && r.verdict != finding.Undisposed && !p.collectedAfter(main) {
		return nil
	}
	it := &item{process: p, groups: c.groups, main: main, Finding: finding.Finding{
		Verdict: r.verdict, Resource: main.Resource, Type: main.label, PID: p.PID, Process: p.name, ProcessKey: p.Process,
		Opened: c.opened, Outstanding: c.outstanding, Finalized: c.finalized,
		Inferred: main.Attribution == table.FromTarget && len(main.path) > 0, TargetType: main.TargetType,
	}}
	if len(main.path) > 0 {
		it.Site = main.path[0].String()
	}
	if caller := main.frameAt(c.blame); c.blame > 0 && caller != nil && r.verdict.NeedsAttention() {
		it.Caller = caller.String()
	}
	it.ID = findingID(p, c, main)
	if r.verdict != finding.Balanced {
		it.Peak, it.Names = it.peak(), topNames(c.groups)
		it.Caveats = f.caveats(it, c)
	}
	it.Evidence, it.Advice = f.evidence(it, c, r), cmp.Or(r.advice, advice(it))
	return it
}
