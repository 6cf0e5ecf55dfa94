// Package top ranks running processes by growth, on a live screen or as a table.
package top

import (
	"cmp"
	"math"
	"slices"
	"time"

	"leaktrace/internal/monitor/counters"
	"leaktrace/internal/monitor/trend"
)

// Row is one process.
type Row struct {
	counters.Process
	// Gauges has one entry for each known counter, worst first.
	Gauges []Gauge
}

// Gauge is one counter of one process.
type Gauge struct {
	trend.Forecast
	Counter counters.Counter
	Count   int64
	series  *trend.Series
}

// History is the readings that the trend rests on.
func (g Gauge) History() []int64 { return g.series.Readings(g.Judgement) }

// Board polls processes. Its zero value shows them all.
type Board struct {
	// Names, if any, are the only programs shown.
	Names   []string
	reader  counters.Reader
	tracker trend.Tracker
	began   time.Time
	latest  []*trend.Process
}

// Poll takes one more reading.
func (b *Board) Poll() error {
	if b.began.IsZero() {
		b.began = time.Now()
	}
	readings, err := b.reader.Read()
	if len(b.Names) > 0 {
		readings = slices.DeleteFunc(readings, func(p counters.Process) bool { return !slices.ContainsFunc(b.Names, p.Is) })
	}
	b.latest = b.tracker.Add(time.Since(b.began), readings)
	return err
}

// Rank judges every process, and puts the one that will fail first at the top.
func (b *Board) Rank() []Row {
	rows := make([]Row, len(b.latest))
	for i, p := range b.latest {
		rows[i] = Row{p.Process, gaugesOf(p)}
	}
	rows = slices.DeleteFunc(rows, func(r Row) bool { return len(r.Gauges) == 0 })
	slices.SortFunc(rows, func(a, b Row) int {
		return cmp.Or(byConcern(&a.Gauges[0], &b.Gauges[0]), cmp.Compare(b.Counts[counters.Handles], a.Counts[counters.Handles]), cmp.Compare(a.PID, b.PID))
	})
	return rows
}

func gaugesOf(p *trend.Process) []Gauge {
	gauges := make([]Gauge, 0, len(counters.All))
	for _, c := range counters.All {
		if p.Counts[c] == counters.Unknown {
			continue
		}
		gauges = append(gauges, Gauge{Forecast: p.Forecast(c), Counter: c, Count: p.Counts[c], series: p.Series[c]})
	}
	slices.SortStableFunc(gauges, func(a, b Gauge) int { return byConcern(&a, &b) })
	return gauges
}

// byConcern puts memory after the counts: a heap grows between collections with nothing leaked.
func byConcern(a, b *Gauge) int {
	if a.Trend <= trend.Steady && b.Trend <= trend.Steady {
		return 0
	}
	isMemory := func(g *Gauge) int { return int(g.Counter / counters.Memory) }
	return cmp.Or(cmp.Compare(b.Trend, a.Trend), cmp.Compare(isMemory(a), isMemory(b)),
		cmp.Compare(cmp.Or(a.Left, math.Inf(1)), cmp.Or(b.Left, math.Inf(1))), cmp.Compare(b.PerSecond(), a.PerSecond()))
}
