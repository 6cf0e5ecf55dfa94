package query_test

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"leaktrace/internal/share/fleet"
	"leaktrace/internal/testkit/testenv"
	"leaktrace/trace"
)

// largeStore scripts the summaries of 10,000 traces from 500 hosts over 100 days, with 5 of 200 leaks in each.
// The traces' own files are links to those of one real trace.
func largeStore(b *testing.B) (store string) {
	model, store := filepath.Join(b.TempDir(), "model"), b.TempDir()
	succeed(b, leaktrace, "import", filepath.Join(testenv.Root(), "examples", "sawtooth.nettrace.zip"), "-o", model)
	r, err := trace.Open(model)
	check(b, err)
	var one fleet.Summary
	check(b, one.Add(b.Context(), r, r.Manifest()))
	for i := range 10_000 {
		began := time.Date(2026, 1, 1+i/100, 0, i%100, 0, 0, time.UTC)
		row := one.Traces[0]
		row.TraceID, row.Host = fmt.Sprintf("%032x", i), fmt.Sprint("web-", i%500)
		row.Common = fleet.Common{StartedMicros: began.UnixMicro(), Labels: map[string]string{"service": fmt.Sprint("service-", i%20), "version": fmt.Sprint("1.", i/700)}}
		summary := fleet.Summary{Traces: []fleet.Trace{row}}
		for n := range 5 {
			f := one.Findings[0]
			f.InTrace, f.Common, f.Host, f.PID, f.Micros = row.InTrace, row.Common, row.Host, int32(i), row.StartedMicros
			f.ID, f.Verdict, f.Outstanding, f.PerHour = fmt.Sprintf("%012x", (i+40*n)%200), "leak", int64(i%997), float64(i%991)
			f.Limit, f.SecondsToLimit, f.LimitMicros = 10_000, 3600, began.Add(time.Hour).UnixMicro()
			summary.Findings = append(summary.Findings, f)
		}
		files, err := summary.Files(began, fleet.OwnPart(row.TraceID))
		check(b, err)
		for _, file := range files {
			check(b, os.MkdirAll(filepath.Dir(filepath.Join(store, file.Name)), 0o700))
			check(b, os.WriteFile(filepath.Join(store, file.Name), file.Data, 0o600))
		}
		check(b, fs.WalkDir(os.DirFS(model), ".", func(name string, entry fs.DirEntry, _ error) error {
			if entry.IsDir() {
				return os.Mkdir(filepath.Join(store, row.TraceID, name), 0o700)
			}
			return os.Link(filepath.Join(model, name), filepath.Join(store, row.TraceID, name))
		}))
	}
	return store
}

// measure reports the peak memory of a program, or of its child if that is larger.
func measure(b *testing.B, name string, command ...string) {
	b.Run(name, func(b *testing.B) {
		for b.Loop() {
			cmd := exec.Command(command[0], command[1:]...)
			if result := testenv.Run(b, cmd); result.Status != 0 {
				b.Fatal(result.Stderr)
			}
			b.ReportMetric(float64(cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss)/1024, "MiB")
		}
	})
}

func BenchmarkFleet(b *testing.B) {
	store, duckdb := largeStore(b), testenv.Tool(b, "duckdb")
	names := []string{"leaking-sites", "leak-versions", "leak-rates", "hosts-at-risk"}
	for _, name := range names {
		measure(b, "as uploaded/"+name, leaktrace, "query", store, "--name", name)
	}
	measure(b, "index", leaktrace, "index", store)
	for _, name := range names {
		measure(b, "indexed/"+name, leaktrace, "query", store, "--name", name)
		measure(b, "plain DuckDB/"+name, duckdb, "-init", filepath.Join(store, "views.sql"), "-c", "FROM "+strings.ReplaceAll(name, "-", "_"))
	}
}
