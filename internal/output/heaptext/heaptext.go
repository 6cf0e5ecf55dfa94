// Package heaptext writes the answers of the heap command for a terminal.
package heaptext

import (
	"cmp"
	"fmt"
	"io"
	"strings"

	"github.com/dustin/go-humanize"

	"leaktrace/internal/analyze/heap"
	"leaktrace/internal/finding"
	"leaktrace/internal/safe/plain"
)

func typeName(name string) string { return plain.Text(heap.ShortName(name)) }

func process(p heap.Process) string {
	return finding.ProcessName(plain.Text(cmp.Or(p.Name, "process")), p.PID)
}

func size(bytes int64) string { return humanize.IBytes(uint64(bytes)) }

// change gives a difference its sign, and leaves 0 blank so that the others stand out.
func change(difference int64, format func(int64) string) string {
	switch {
	case difference > 0:
		return "+" + format(difference)
	case difference < 0:
		return "-" + format(-difference)
	}
	return ""
}

func plural(count int64, noun string) string {
	if count != 1 {
		noun += "s"
	}
	return humanize.Comma(count) + " " + noun
}

const sampledNote = "The heap is sampled, so counts and sizes are estimates."

// subject opens the answer to a question about some objects.
func subject(w io.Writer, s heap.Subject) {
	what := humanize.Comma(s.Count) + " × " + plain.Text(s.Type)
	if s.Address != 0 {
		what = plain.Text(s.Type) + " at " + s.Address.String()
	}
	fmt.Fprintf(w, "%s, in snapshot %d of %s\n", what, s.Snapshot.Number, process(s.Process))
	if !s.Snapshot.Complete {
		fmt.Fprintln(w, "This snapshot is incomplete: objects, references and roots may be missing.")
	}
	if s.Snapshot.Sampled {
		fmt.Fprintln(w, sampledNote)
	}
}

// grid is a table of figures, aligned right, with a name after each row's last. Names can be of any length.
type grid struct{ rows []gridRow }

type gridRow struct {
	cells []string
	name  string
}

func (g *grid) add(name string, cells ...string) { g.rows = append(g.rows, gridRow{cells, name}) }

func (g *grid) write(w io.Writer) {
	var widths []int
	for _, row := range g.rows {
		for i, cell := range row.cells {
			if i == len(widths) {
				widths = append(widths, 0)
			}
			widths[i] = max(widths[i], len([]rune(cell)))
		}
	}
	for _, row := range g.rows {
		var line strings.Builder
		for i, cell := range row.cells {
			fmt.Fprintf(&line, "  %*s", widths[i], cell)
		}
		if row.cells != nil {
			line.WriteString("  ")
		}
		fmt.Fprintln(w, strings.TrimRight(line.String()+row.name, " "))
	}
}
