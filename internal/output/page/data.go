package page

import (
	"slices"

	"leaktrace/internal/finding"
	"leaktrace/internal/safe/plain"
	"leaktrace/internal/table"
)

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

type curve struct {
	Series  *chart          `json:"series"`
	Verdict finding.Verdict `json:"verdict"`
	// Process indexes data.Processes, or is -1.
	Process int `json:"process"`
}

func newData(report *finding.Report, cards []card) data {
	d := data{Duration: seconds(report.Trace.DurationNanos), Dumps: report.Trace.Dumps > 0, Flame: newFlame(report.Findings)}
	if report.Trace.Window != "" {
		d.Window = []float64{seconds(report.Trace.FromNanos), seconds(report.Trace.ToNanos)}
	}
	for _, m := range report.Marks {
		d.Marks = append(d.Marks, mark{plain.Text(m.Name), seconds(m.Nanos)})
	}
	for _, t := range byConcern(report, report.Timelines, func(t finding.Timeline) table.ProcessKey { return t.ProcessKey }) {
		d.Processes = append(d.Processes, newProcess(report, t))
	}
	for _, c := range cards {
		shown := curve{Series: newChart(within(report.Trace, c.Curve, true), c.Limit), Verdict: c.Verdict}
		shown.Process = slices.IndexFunc(d.Processes, func(p process) bool { return p.Key == c.ProcessKey })
		if shown.Process >= 0 {
			d.Processes[shown.Process].add(c, shown.Series)
		}
		d.Curves = append(d.Curves, shown)
	}
	return d
}
