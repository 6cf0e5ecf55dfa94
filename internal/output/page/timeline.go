package page

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"leaktrace/internal/finding"
	"leaktrace/internal/resource"
	"leaktrace/internal/safe/plain"
	"leaktrace/internal/table"
)

// process is the timeline of one process.
type process struct {
	Name string `json:"name"`
	// Address names it in the page's URL. It includes the pid, since another report may use the same key for another process.
	Address string           `json:"address"`
	Key     table.ProcessKey `json:"-"`
	// Verdict is its worst, if it has a card.
	Verdict finding.Verdict `json:"verdict,omitempty"`
	// First and Last bound the process's activity.
	First float64 `json:"first"`
	Last  float64 `json:"last"`
	// The first of the Totals is drawn tallest.
	Totals []total `json:"totals"`
	// GCs and Snapshots are the times of ordinary collections and of those that a heap snapshot forced.
	GCs       []float64 `json:"gcs,omitempty"`
	Snapshots []float64 `json:"snapshots,omitempty"`
}

// total is one chart of a timeline.
type total struct {
	Title  string `json:"title"`
	Series *chart `json:"series"`
	// Split says how much of the last count is in findings.
	Split string `json:"split,omitempty"`
	// Verdict is set if the chart is one finding's own curve.
	Verdict  finding.Verdict `json:"verdict,omitempty"`
	resource string
	sampled  bool
}

func processName(name string, pid int32) string { return plain.Text(finding.ProcessName(name, pid)) }

func newProcess(report *finding.Report, t finding.Timeline) process {
	p := process{Name: processName(t.Process, t.PID), Key: t.ProcessKey, Totals: totalsOf(report, t)}
	p.Address = fmt.Sprintf("%d.%d", t.PID, t.ProcessKey)
	for _, gc := range t.GCs {
		if w := report.Trace; w.Window != "" && (gc.Nanos < w.FromNanos || gc.Nanos > w.ToNanos) {
			continue
		}
		if gc.Snapshot {
			p.Snapshots = append(p.Snapshots, seconds(gc.Nanos))
		} else {
			p.GCs = append(p.GCs, seconds(gc.Nanos))
		}
	}
	times := slices.Concat(p.GCs, p.Snapshots)
	for _, each := range p.Totals {
		times = append(times, each.Series.Time[0], each.Series.Time[len(each.Series.Time)-1])
	}
	if len(times) > 0 {
		p.First, p.Last = slices.Min(times), slices.Max(times)
	}
	for _, each := range p.Totals {
		if !each.sampled {
			each.Series.holdUntil(p.Last)
		}
	}
	return p
}

func totalsOf(report *finding.Report, t finding.Timeline) []total {
	totals := []total{}
	for _, kind := range resource.All {
		counts := t.Totals[kind.Name]
		if s := newChart(within(report.Trace, counts.Traced, false), counts.Limit); s != nil {
			traced := total{Title: kind.Chart, Series: s, resource: kind.Name}
			if report.Trace.Window == "" && report.Suppressed == 0 {
				traced.Split = split(report.Findings, t.ProcessKey, kind.Name, s.Value[len(s.Value)-1])
			}
			totals = append(totals, traced)
		}
		if s := newChart(within(report.Trace, counts.System, false), counts.Limit); s != nil {
			totals = append(totals, total{Title: kind.SystemChart, Series: s, resource: kind.Name, sampled: true})
		}
	}
	return totals
}

// add takes the process's findings, worst first, each with its curve if it has one.
func (p *process) add(c card, curve *chart) {
	if curve != nil {
		curve.holdUntil(p.Last)
	}
	if p.Verdict != "" {
		return
	}
	p.Verdict = c.Verdict
	if c.Listed() {
		p.leadWith(c, curve)
	}
}

// leadWith puts first the chart that shows a finding. That is its resource's total, unless the finding is no part of that total or has another limit.
func (p *process) leadWith(c card, curve *chart) {
	shows := func(t total) bool {
		sameLimit := c.LimitOf == "" || c.LimitOf == c.Resource
		return t.resource == c.Resource && sameLimit && (curve == nil || slices.Max(t.Series.Peak) >= slices.Max(curve.Peak))
	}
	if i := slices.IndexFunc(p.Totals, shows); i >= 0 {
		lead := p.Totals[i]
		p.Totals = slices.Insert(slices.Delete(p.Totals, i, i+1), 0, lead)
	} else if curve != nil {
		title := plain.Text(c.Noun(2) + " from " + cmp.Or(c.Site, "an unknown site"))
		p.Totals = slices.Insert(p.Totals, 0, total{Title: title, Series: curve, Verdict: c.Verdict})
	}
}

// split says where a total's last count is, since findings are only a part of it.
func split(findings []finding.Finding, key table.ProcessKey, kind string, last int64) string {
	var listed, others int64
	for _, f := range findings {
		if f.ProcessKey != key {
			continue
		}
		held := &others
		if hasCard(&f) {
			held = &listed
		}
		for _, part := range append([]finding.Part{{Resource: f.Resource, Count: f.Outstanding}}, f.Parts...) {
			if part.Resource == kind {
				*held += part.Count
			}
		}
	}
	// A finding that was counted from the heap, or by the system, is no part of this total.
	if last == 0 || listed+others > last {
		return ""
	}
	var shares []string
	add := func(n int64, where string) {
		if n > 0 {
			shares = append(shares, humanize.Comma(n)+" "+where)
		}
	}
	add(listed, "in findings")
	add(others, "at other sites")
	add(last-listed-others, "kept by the runtime or the system")
	return "At the end: " + english.WordSeries(shares, "and") + "."
}
