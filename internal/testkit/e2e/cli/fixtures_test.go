package cli_test

import (
	"errors"
	"fmt"
	"path/filepath"
	"testing"

	"leaktrace/agent"
	"leaktrace/internal/table"
	"leaktrace/internal/testkit/testenv"
	"leaktrace/trace"
)

func count[T any, P interface {
	*T
	Table() string
}](r *trace.Reader, n *int) error {
	return trace.Scan[T, P](r, func(*T) { *n++ })
}

// These traces were stored in format version 1, and every later release must open them. They are never
// regenerated. One is a scripted ETL, one a recording of an example, and one the journal of a killed recorder.
func TestVersion1TracesOpenWhole(t *testing.T) {
	for name, want := range map[string]struct{ answer, line, rows string }{
		"v1-scripted.zip": {"leak File 40+0/40", "invoice.xml ×40", "[121 81 42 3 0 0 0 0]"},
		"v1-dotnet.zip":   {"leak EventHandlers.Page 282+0/", "Program.cs:28", "[98 74 58 760 1827 12198 1 0]"},
		"v1-crashed.zip":  {"leak strong 142+0/142 GCHandles.Downloader.Begin", "incomplete", "[216 109 212 741 877 0 0 0]"},
	} {
		path := filepath.Join(testenv.Root(), "trace", "testdata", name)
		contains(t, answers(reportOf(t, path)), want.answer)
		contains(t, leaktrace(t, 0, "report", path).Stdout, want.line)

		contains(t, leaktrace(t, 0, "report", path).Stdout, "Checked in ")

		opened, err := agent.Open(t.Context(), path, agent.Options{})
		must(t, err)
		r, rows := opened.Reader, make([]int, 8)
		must(t, errors.Join(
			count[table.HandleEvent](r, &rows[0]), count[table.StackCount](r, &rows[1]), count[table.Unclosed](r, &rows[2]),
			count[table.RawStack](r, &rows[3]), count[table.Method](r, &rows[4]), count[table.HeapObject](r, &rows[5]), count[table.Mark](r, &rows[6]),
			count[table.Capability](r, &rows[7])))
		opened.Close()
		contains(t, fmt.Sprint(rows), want.rows)
	}
}
