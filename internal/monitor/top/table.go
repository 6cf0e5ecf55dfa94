package top

import (
	"fmt"
	"io"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/rivo/uniseg"

	"leaktrace/internal/finding"
	"leaktrace/internal/monitor/counters"
	"leaktrace/internal/monitor/trend"
	"leaktrace/internal/safe/plain"
)

const (
	nameWidth, sparkWidth = 15, 10
	growthFormat          = "%-15s %-*s %12s %8s"
)

// columns leaves out the counters that this system does not have.
var columns = slices.DeleteFunc(slices.Clone(counters.All[:]), func(c counters.Counter) bool {
	return runtime.GOOS != "windows" && (c == counters.GDI || c == counters.User)
})

func heading() string {
	line := fmt.Sprintf("%7s %-*s "+growthFormat, "PID", nameWidth, "NAME", "TREND", sparkWidth, "HISTORY", "RATE", "LEFT")
	for _, c := range columns {
		line += fmt.Sprintf(" %8s", strings.ToUpper(c.String()))
	}
	return line
}

// lines is the process with its worst counter, and then any other that rises.
func (r *Row) lines() []string {
	first := fmt.Sprintf("%7d %s %s", r.PID, fit(plain.Text(r.Name), nameWidth), r.Gauges[0].growth())
	for _, c := range columns {
		text := "-"
		if r.Counts[c] != counters.Unknown {
			text = c.Format(r.Counts[c])
		}
		first += fmt.Sprintf(" %8s", text)
	}
	lines := []string{first}
	for _, g := range r.Gauges[1:] {
		if g.Trend > trend.Steady {
			lines = append(lines, strings.TrimRight(fmt.Sprintf("%*s %s", 8+nameWidth, "", g.growth()), " "))
		}
	}
	return lines
}

func (g Gauge) growth() string {
	words := g.Trend.String()
	if g.Trend > trend.Steady {
		words = g.Counter.String() + " " + words
	}
	return fmt.Sprintf(growthFormat, words, sparkWidth, sparkline(g.History(), sparkWidth), g.rate(), g.left())
}

// rate picks the shortest unit of time in which the count rises by a whole one.
func (g Gauge) rate() string {
	if g.Trend <= trend.Steady {
		return ""
	}
	rate, unit := g.PerSecond(), "s"
	for _, longer := range []string{"min", "h"} {
		if rate < 1 {
			rate, unit = 60*rate, longer
		}
	}
	if rate < 10 {
		return fmt.Sprintf("+%.2g/%s", rate, unit)
	}
	return "+" + g.Counter.Format(int64(rate+0.5)) + "/" + unit
}

func (g Gauge) left() string {
	const year = 365 * 24 * time.Hour
	switch {
	case g.Left == 0:
		return ""
	case g.Left > year.Seconds():
		return "years"
	}
	return finding.Span(int64(max(g.Left, 1) * float64(time.Second)))
}

// sparkline scales from the lowest reading to the highest, but never makes much of a few.
func sparkline(readings []int64, width int) string {
	bars := []rune("▁▂▃▄▅▆▇█")
	lowest, highest := slices.Min(readings), slices.Max(readings)
	height := max(highest-lowest, int64(len(bars)), highest/50)
	line := make([]rune, min(width, len(readings)))
	for i := range line {
		reading := readings[(i+1)*len(readings)/len(line)-1]
		line[i] = bars[((reading-lowest)*int64(len(bars)-1)+height/2)/height]
	}
	return string(line)
}

// fit pads or cuts text to a number of terminal cells.
func fit(text string, width int) string {
	if uniseg.StringWidth(text) > width {
		runes := []rune(text)
		for runes = runes[:min(len(runes), width-1)]; uniseg.StringWidth(string(runes)) >= width; {
			runes = runes[:len(runes)-1]
		}
		text = string(runes) + "…"
	}
	return text + strings.Repeat(" ", width-uniseg.StringWidth(text))
}

// Table writes every process that rises, and up to most of the others.
func Table(w io.Writer, rows []Row, most int) error {
	lines := []string{heading()}
	for i, r := range rows {
		if r.Gauges[0].Trend <= trend.Steady {
			if most--; most < 0 {
				lines = append(lines, fmt.Sprintf("and %d more that do not rise; --all lists them", len(rows)-i))
				break
			}
		}
		lines = append(lines, r.lines()...)
	}
	if len(rows) > 0 && rows[0].Gauges[0].Trend == trend.Growing {
		lines = append(lines, "", fmt.Sprintf("Growth alone does not prove a leak. To find the line, run:\n  leaktrace record --pid %d", rows[0].PID))
		if isDotNet(rows[0].PID) {
			lines = append(lines, "It runs .NET. To check its objects too, add heap snapshots, each of which pauses it:",
				"  leaktrace record "+strings.Join(Choice{rows[0].PID, true}.Arguments(), " "))
		}
	}
	_, err := fmt.Fprintln(w, strings.Join(lines, "\n"))
	return err
}

// JSON writes every process, worst first.
func JSON(w io.Writer, rows []Row) error {
	type gauge struct {
		Count     int64   `json:"count"`
		Trend     string  `json:"trend"`
		PerSecond float64 `json:"per_second,omitempty"`
		Limit     int64   `json:"limit,omitempty"`
		Left      float64 `json:"seconds_left,omitempty"`
		History   []int64 `json:"history"`
	}
	type process struct {
		PID      int32            `json:"pid"`
		Name     string           `json:"name"`
		Trend    string           `json:"trend"`
		Counters map[string]gauge `json:"counters"`
	}
	processes := make([]process, len(rows))
	for i, r := range rows {
		processes[i] = process{r.PID, r.Name, r.Gauges[0].Trend.String(), map[string]gauge{}}
		for _, g := range r.Gauges {
			processes[i].Counters[g.Counter.String()] = gauge{g.Count, g.Trend.String(), g.PerSecond(), g.Limit, g.Left, g.History()}
		}
	}
	return plain.JSON(w, map[string]any{"processes": processes})
}
