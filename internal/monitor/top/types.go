package top

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"leaktrace/internal/monitor/counters"
	"leaktrace/internal/monitor/trend"
	"leaktrace/internal/safe/plain"
)

// breakdown follows one process's handles by type. Listing them costs more than counting, so it runs only while it is shown.
type breakdown struct {
	of     counters.Instance
	began  time.Time
	series map[string]*trend.Series
	err    error
}

func newBreakdown(of counters.Instance) *breakdown {
	b := &breakdown{of: of, began: time.Now(), series: map[string]*trend.Series{}}
	b.poll()
	return b
}

func (b *breakdown) poll() {
	var counts map[string]int64
	if counts, b.err = counters.Types(b.of.PID); b.err != nil {
		return
	}
	for name := range counts {
		b.series[name] = cmp.Or(b.series[name], new(trend.Series))
	}
	for name, series := range b.series {
		series.Add(time.Since(b.began), counts[name])
	}
}

func (b *breakdown) lines() (lines []string) {
	if b.err != nil {
		return []string{" Its handles cannot be listed: " + plain.Text(b.err.Error())}
	}
	gauges := map[string]*Gauge{}
	for name, series := range b.series {
		gauges[name] = &Gauge{Forecast: trend.Forecast{Judgement: series.Judge()}, Count: series.Last(), series: series}
	}
	for _, name := range slices.SortedFunc(maps.Keys(gauges), func(x, y string) int {
		return cmp.Or(byConcern(gauges[x], gauges[y]), cmp.Compare(gauges[y].Count, gauges[x].Count), cmp.Compare(x, y))
	}) {
		lines = append(lines, gauges[name].detail(name))
	}
	return lines
}

// detail is a gauge on a line of its own.
func (g Gauge) detail(label string) string {
	const labelWidth, width = 14, 20
	line := fmt.Sprintf(" %s %9s  %-7s %-*s %12s", fit(plain.Text(label), labelWidth), g.Counter.Format(g.Count), g.Trend, width, sparkline(g.History(), width), g.rate())
	if g.Left > 0 {
		line += fmt.Sprintf("  %s to %s", g.left(), g.Counter.Format(g.Limit))
	}
	return line
}
