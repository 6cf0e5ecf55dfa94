package trend

import (
	"time"

	"leaktrace/internal/monitor/counters"
)

// memoryUnit is the growth of a process's memory that weighs as much as one handle.
const memoryUnit = 4 << 20

// Process is the latest reading of a process, and its history.
type Process struct {
	counters.Process
	// Series has nil for a counter that was never known.
	Series [len(counters.All)]*Series
}

// Tracker follows processes from one poll to the next. Its zero value is ready.
type Tracker struct {
	processes map[counters.Instance]*Process
}

// Add takes one poll's readings, and forgets every process that is not among them.
func (t *Tracker) Add(at time.Duration, readings []counters.Process) []*Process {
	running, all := make(map[counters.Instance]*Process, len(readings)), make([]*Process, len(readings))
	for i, reading := range readings {
		p := t.processes[reading.Instance]
		if p == nil {
			p = new(Process)
		}
		p.Process, running[reading.Instance], all[i] = reading, p, p
		for _, c := range counters.All {
			if reading.Counts[c] == counters.Unknown {
				continue
			}
			if p.Series[c] == nil {
				if p.Series[c] = new(Series); c == counters.Memory {
					p.Series[c].Unit = memoryUnit
				}
			}
			p.Series[c].Add(at, reading.Counts[c])
		}
	}
	t.processes = running
	return all
}

// Forecast is the trend of one count, and where that leads.
type Forecast struct {
	Judgement
	// Limit and Left, the seconds until then, are 0 unless it is growing towards a known limit.
	Limit int64
	Left  float64
}

// Forecast judges a count that is known.
func (p *Process) Forecast(c counters.Counter) Forecast {
	f := Forecast{Judgement: p.Series[c].Judge()}
	if f.Trend != Growing {
		return f
	}
	if f.Limit = p.Limit(c); f.Limit > 0 {
		f.Left = float64(max(f.Limit-p.Counts[c], 1)) / f.PerSecond()
	}
	return f
}
