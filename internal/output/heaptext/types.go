package heaptext

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"leaktrace/internal/analyze/heap"
	"leaktrace/internal/finding"
)

// What fits a screen.
const (
	maxColumns   = 5
	maxOwn       = 10
	maxFramework = 6
)

// TypesOptions chooses what Types shows.
type TypesOptions struct {
	// All lists every type and every snapshot.
	All bool
	// Bytes puts bytes in the snapshots' columns, in place of instances.
	Bytes bool
}

type typesTable struct {
	grid
	*heap.Types
	TypesOptions
	// columns are the positions of the snapshots shown, and to that of the one that changes run to.
	columns []int
	to      int
}

// Types writes a process's snapshots side by side.
func Types(w io.Writer, types *heap.Types, options TypesOptions) {
	t := &typesTable{Types: types, TypesOptions: options}
	t.chooseColumns()
	t.header()
	own := slices.IndexFunc(types.Types, func(y heap.Tally) bool { return !y.Own })
	if own < 0 {
		own = len(types.Types)
	}
	t.section("The program's types", types.Types[:own], maxOwn, typeName)
	t.section("The framework's types", types.Types[own:], maxFramework, typeName)
	t.section("Generations", types.Generations, len(types.Generations), generationName)
	t.section("GC handles", types.GCHandles, len(types.GCHandles), strings.Clone)

	var paused, longest int64
	for _, s := range types.Snapshots {
		paused, longest = paused+s.PauseNanos, max(longest, s.PauseNanos)
	}
	fmt.Fprintf(w, "%s: %s", process(types.Process), plural(int64(len(types.Snapshots)), "snapshot"))
	if paused > 0 {
		fmt.Fprintf(w, ", which paused it for %s", finding.Span(paused))
	}
	if paused > 0 && len(types.Snapshots) > 1 {
		fmt.Fprintf(w, " in all and %s at most", finding.Span(longest))
	}
	fmt.Fprint(w, "\n\n")
	t.write(w)
	t.notes(w)
}

// chooseColumns spreads the columns over the snapshots, and always has the two that are compared.
func (t *typesTable) chooseColumns() {
	position := func(number int32) int {
		return slices.IndexFunc(t.Snapshots, func(s heap.Snapshot) bool { return s.Number == number })
	}
	t.to = position(t.To)
	t.columns = []int{position(t.From), t.to}
	count := len(t.Snapshots)
	if !t.All {
		count = min(count, maxColumns)
	}
	for i := range count {
		t.columns = append(t.columns, i*(len(t.Snapshots)-1)/max(1, count-1))
	}
	slices.Sort(t.columns)
	t.columns = slices.Compact(t.columns)
}

func (t *typesTable) header() {
	var numbers, times []string
	for _, i := range t.columns {
		s := t.Snapshots[i]
		number := fmt.Sprintf("#%d", s.Number)
		if !s.Complete {
			number += "*"
		}
		numbers, times = append(numbers, number), append(times, "at "+finding.Span(s.Nanos))
	}
	other := "bytes"
	if t.Bytes {
		other = "objects"
	}
	if slices.ContainsFunc(t.Snapshots, heap.Snapshot.Timed) {
		t.add("", times...)
	}
	t.add("", append(numbers, t.withChanges("change", other, "change", "retained")...)...)
}

func (t *typesTable) withChanges(columnsChange, other, otherChange, retained string) []string {
	if t.From == t.To {
		return []string{other, retained}
	}
	return []string{columnsChange, other, otherChange, retained}
}

func (t *typesTable) section(title string, tallies []heap.Tally, limit int, name func(string) string) {
	if len(tallies) == 0 {
		return
	}
	if t.All || limit > len(tallies) {
		limit = len(tallies)
	}
	if limit < len(tallies) {
		title += fmt.Sprintf(" (%d of %s; --all lists the rest)", limit, humanize.Comma(int64(len(tallies))))
	}
	t.add(title)
	for _, y := range tallies[:limit] {
		t.add(name(y.Name), t.cells(y)...)
	}
}

func (t *typesTable) cells(y heap.Tally) []string {
	figures, format, figuresChange := y.Counts, humanize.Comma, y.CountChange
	var other, otherChange, retained string
	switch {
	case y.Bytes == nil:
	case t.Bytes:
		figures, format, figuresChange = y.Bytes, size, y.BytesChange
		other, otherChange = humanize.Comma(y.Counts[t.to]), change(y.CountChange, humanize.Comma)
	default:
		other, otherChange = size(y.Bytes[t.to]), change(y.BytesChange, size)
	}
	if y.RetainedBytes > 0 {
		retained = size(y.RetainedBytes)
	}
	var cells []string
	for _, i := range t.columns {
		cells = append(cells, format(figures[i]))
	}
	return append(cells, t.withChanges(change(figuresChange, format), other, otherChange, retained)...)
}

func generationName(name string) string {
	switch name {
	case "large":
		return "large-object heap"
	case "pinned":
		return "pinned heap"
	case "other":
		return "outside them (frozen, or not recorded)"
	}
	return strings.Replace(name, "gen", "generation ", 1)
}

func (t *typesTable) notes(w io.Writer) {
	if slices.ContainsFunc(t.Snapshots, func(s heap.Snapshot) bool { return !s.Complete }) {
		fmt.Fprint(w, "\n* Incomplete: pieces were lost, so its figures are too low and it is not compared.")
		if t.From != t.To {
			fmt.Fprintf(w, " Changes run from #%d to #%d.", t.From, t.To)
		}
		fmt.Fprintln(w)
	}
	if slices.ContainsFunc(t.Snapshots, func(s heap.Snapshot) bool { return s.Sampled }) {
		fmt.Fprintln(w, "\n"+sampledNote)
	}
	if t.From == t.To {
		fmt.Fprintln(w, "\nIt takes two complete snapshots to show growth. Record with --snapshot-every, or name several dumps.")
	}
}
