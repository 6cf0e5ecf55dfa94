package page

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"leaktrace/internal/finding"
	"leaktrace/internal/resource"
	"leaktrace/internal/safe/plain"
	"leaktrace/internal/table"
)

// maxPoints is about one for each pixel of a chart.
const maxPoints = 1200

// data is what the scripts read. Times are in seconds since the trace began.
type data struct {
	Duration  float64   `json:"duration"`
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
	Title    string  `json:"title"`
	Series   *series `json:"series"`
	resource string
}

type curve struct {
	Series  *series         `json:"series"`
	Verdict finding.Verdict `json:"verdict"`
	// Title is set if the curve should head its process's timeline, where no total shows it.
	Title string `json:"title,omitempty"`
	// Process indexes data.Processes, or is -1.
	Process int `json:"process"`
}

type series struct {
	Time  []float64 `json:"time"`
	Value []int64   `json:"value"`
	Floor []int64   `json:"floor"`
	Peak  []int64   `json:"peak"`
}

func seconds(nanos int64) float64 { return float64(nanos) / float64(time.Second) }

// newSeries merges neighbours down to maxPoints, keeping their extremes so that no spike is lost.
func newSeries(points []finding.Point) *series {
	if len(points) == 0 {
		return nil
	}
	s := &series{}
	for span := range slices.Chunk(points, (len(points)+maxPoints-1)/maxPoints) {
		merged := span[len(span)-1]
		for _, p := range span {
			merged.Floor, merged.Peak = min(merged.Floor, p.Floor), max(merged.Peak, p.Peak)
		}
		s.Time, s.Value = append(s.Time, seconds(merged.Nanos)), append(s.Value, merged.Value)
		s.Floor, s.Peak = append(s.Floor, merged.Floor), append(s.Peak, merged.Peak)
	}
	return s
}

func processName(name string, pid int32) string {
	return fmt.Sprintf("%s (%d)", cmp.Or(plain.Text(name), "process"), pid)
}

func newProcess(t finding.Timeline) process {
	p := process{Name: processName(t.Process, t.PID), Totals: []total{}}
	for _, kind := range resource.All {
		if s := newSeries(t.Totals[kind.Name]); s != nil {
			p.Totals = append(p.Totals, total{kind.Chart, s, kind.Name})
		}
	}
	if s := newSeries(t.OSHandles); s != nil {
		p.Totals = append(p.Totals, total{Title: "Handles, as the system counts them", Series: s})
	}
	for _, gc := range t.GCs {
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
func (s *series) holdUntil(end float64) {
	if last := len(s.Time) - 1; s.Time[last] < end {
		value := s.Value[last]
		s.Time, s.Value, s.Floor, s.Peak = append(s.Time, end), append(s.Value, value), append(s.Floor, value), append(s.Peak, value)
	}
}

func newData(report *finding.Report, cards []card) data {
	d := data{Duration: seconds(report.Trace.DurationNanos), Flame: newFlame(report.Findings)}
	for _, m := range report.Marks {
		d.Marks = append(d.Marks, mark{plain.Text(m.Name), seconds(m.Nanos)})
	}
	var keys []table.ProcessKey
	for _, t := range report.Timelines {
		keys, d.Processes = append(keys, t.ProcessKey), append(d.Processes, newProcess(t))
	}
	for _, c := range cards {
		shown := curve{Series: newSeries(c.Curve), Verdict: c.Verdict, Process: slices.Index(keys, c.ProcessKey)}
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
