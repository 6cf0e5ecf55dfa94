package page

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/dustin/go-humanize"

	"leaktrace/internal/analyze/series"
	"leaktrace/internal/finding"
	"leaktrace/internal/resource"
	"leaktrace/internal/safe/plain"
	"leaktrace/internal/table"
)

// maxPoints is about one for each pixel of a chart.
const maxPoints = 1200

// data is what the scripts read. Times are in seconds since the trace began.
type data struct {
	Duration float64 `json:"duration"`
	// Window is the time that the report keeps to, if that is not all of it.
	Window []float64 `json:"window,omitempty"`
	// Dumps is true if the times only give the order of saved heaps.
	Dumps     bool      `json:"dumps,omitempty"`
	Marks     []mark    `json:"marks,omitempty"`
	Processes []process `json:"processes,omitempty"`
	// Curves has one entry for each card.
	Curves []curve `json:"curves,omitempty"`
	Flame  flame   `json:"flame"`
}

type mark struct {
	Name string  `json:"name"`
	Time float64 `json:"time"`
}

type process struct {
	Name string `json:"name"`
	// Key stands for it in the address, and Verdict is its worst, if it has a card.
	Key     table.ProcessKey `json:"key"`
	Verdict finding.Verdict  `json:"verdict,omitempty"`
	// First and Last bound the process's activity.
	First  float64 `json:"first"`
	Last   float64 `json:"last"`
	Totals []total `json:"totals"`
	// GCs and Snapshots are the times of ordinary collections and of those that a heap snapshot forced.
	GCs       []float64 `json:"gcs,omitempty"`
	Snapshots []float64 `json:"snapshots,omitempty"`
}

// total is one chart of a process's timeline. The system's own count has no resource.
type total struct {
	Title  string `json:"title"`
	Series *chart `json:"series"`
	// Split squares the last count with the findings.
	Split    string `json:"split,omitempty"`
	resource string
}

type curve struct {
	Series  *chart          `json:"series"`
	Verdict finding.Verdict `json:"verdict"`
	// Title is set if the curve should head its process's timeline, where no total shows it.
	Title string `json:"title,omitempty"`
	// Process indexes data.Processes, or is -1.
	Process int `json:"process"`
}

type chart struct {
	Time  []float64 `json:"time"`
	Value []int64   `json:"value"`
	Floor []int64   `json:"floor"`
	Peak  []int64   `json:"peak"`
	// Style is "dots" or "bars" if nothing is known of the time between the points.
	Style string `json:"style,omitempty"`
}

func seconds(nanos int64) float64 { return float64(nanos) / float64(time.Second) }

// newChart merges neighbours down to maxPoints, keeping their extremes so that no spike is lost.
func newChart(points series.Series) *chart {
	points = slices.DeleteFunc(slices.Clone(points), func(p series.Span) bool { return p.Basis == series.Assumed })
	if len(points) == 0 {
		return nil
	}
	s := &chart{Style: map[series.Basis]string{series.Snapshot: "dots", series.Released: "bars"}[points[0].Basis]}
	for span := range slices.Chunk(points, (len(points)+maxPoints-1)/maxPoints) {
		merged := span[len(span)-1]
		for _, p := range span {
			merged.Floor, merged.Peak = min(merged.Floor, p.Floor), max(merged.Peak, p.Peak)
		}
		s.Time, s.Value = append(s.Time, seconds(merged.End)), append(s.Value, merged.Open)
		s.Floor, s.Peak = append(s.Floor, merged.Floor), append(s.Peak, merged.Peak)
	}
	return s
}

// within keeps the points of a report's window. A finding's curve has only what was opened there, so its next point is its count at the end.
func within(t finding.Trace, points series.Series, isFinding bool) (kept series.Series) {
	if t.Window == "" {
		return points
	}
	for _, p := range points {
		if p.End > t.ToNanos {
			if p.End = t.ToNanos; isFinding && p.Basis == series.Counted {
				kept = append(kept, p)
			}
			break
		} else if p.End >= t.FromNanos {
			kept = append(kept, p)
		}
	}
	return kept
}

// split says where a total's last count is, since findings are only a part of it.
func split(findings []finding.Finding, key table.ProcessKey, kind string, last int64) string {
	var listed, others int64
	for _, f := range findings {
		if f.ProcessKey != key {
			continue
		}
		held := map[bool]*int64{true: &listed, false: &others}[f.Noteworthy()]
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
	return fmt.Sprintf("%s at the end: %s in findings, %s at other sites, %s that the runtime or the system keeps for itself",
		humanize.Comma(last), humanize.Comma(listed), humanize.Comma(others), humanize.Comma(last-listed-others))
}

func processName(name string, pid int32) string {
	if pid < 0 {
		return plain.Text(name)
	}
	return fmt.Sprintf("%s (%d)", cmp.Or(plain.Text(name), "process"), pid)
}

func newProcess(report *finding.Report, t finding.Timeline) process {
	p := process{Name: processName(t.Process, t.PID), Key: t.ProcessKey, Totals: []total{}}
	for _, kind := range resource.All {
		if s := newChart(within(report.Trace, t.Totals[kind.Name], false)); s != nil {
			chart := total{Title: kind.Chart, Series: s, resource: kind.Name}
			if report.Trace.Window == "" && report.Suppressed == 0 {
				chart.Split = split(report.Findings, t.ProcessKey, kind.Name, s.Value[len(s.Value)-1])
			}
			p.Totals = append(p.Totals, chart)
		}
	}
	if s := newChart(within(report.Trace, t.OSHandles, false)); s != nil {
		p.Totals = append(p.Totals, total{Title: "Handles, as the system counts them", Series: s})
	}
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
		if each.resource != "" {
			each.Series.holdUntil(p.Last)
		}
	}
	return p
}

// holdUntil continues a count that was kept from events, and so did not change after its last one.
func (s *chart) holdUntil(end float64) {
	if last := len(s.Time) - 1; s.Time[last] < end {
		value := s.Value[last]
		s.Time, s.Value, s.Floor, s.Peak = append(s.Time, end), append(s.Value, value), append(s.Floor, value), append(s.Peak, value)
	}
}

func newData(report *finding.Report, cards []card) data {
	d := data{Duration: seconds(report.Trace.DurationNanos), Flame: newFlame(report.Findings)}
	if d.Dumps = report.Trace.Dumps > 0; report.Trace.Window != "" {
		d.Window = []float64{seconds(report.Trace.FromNanos), seconds(report.Trace.ToNanos)}
	}
	for _, m := range report.Marks {
		d.Marks = append(d.Marks, mark{plain.Text(m.Name), seconds(m.Nanos)})
	}
	var keys []table.ProcessKey
	for _, t := range byConcern(report, report.Timelines, func(t finding.Timeline) table.ProcessKey { return t.ProcessKey }) {
		keys, d.Processes = append(keys, t.ProcessKey), append(d.Processes, newProcess(report, t))
	}
	for _, c := range cards {
		shown := curve{Series: newChart(within(report.Trace, c.Curve, true)), Verdict: c.Verdict, Process: slices.Index(keys, c.ProcessKey)}
		if shown.Process >= 0 {
			d.Processes[shown.Process].Verdict = cmp.Or(d.Processes[shown.Process].Verdict, c.Verdict)
		}
		if c.Verdict.NeedsAttention() && shown.Series != nil && shown.Process >= 0 && !d.Processes[shown.Process].totals(c.Resource) {
			shown.Title = plain.Text(c.Kind() + " from " + cmp.Or(c.Site, "an unknown site"))
		}
		d.Curves = append(d.Curves, shown)
	}
	return d
}

// totals is false for timers and objects, and for handles in a trace without the kernel's events.
func (p process) totals(kind string) bool {
	return slices.ContainsFunc(p.Totals, func(t total) bool { return t.resource == kind })
}
