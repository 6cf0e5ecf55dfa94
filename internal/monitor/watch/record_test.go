package watch

import (
	"log/slog"
	"os"
	"syscall"
	"testing"

	"leaktrace/internal/analyze"
	"leaktrace/internal/finding"
	"leaktrace/trace"
)

func newWatcher(t *testing.T) *watcher {
	dir := t.TempDir()
	book, err := openLedger(dir)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(book.close)
	return &watcher{ledger: book, Plan: Plan{
		Dir: dir, Budget: 1 << 30, Log: slog.New(slog.DiscardHandler), Suppress: func(*finding.Report) {},
		Diagnose: analyze.Run,
	}}
}

// add scripts a finished trace with no events.
func (l *ledger) add(t *testing.T, c capture) {
	writer, err := trace.Create(l.path(c), trace.Manifest{})
	if err == nil {
		err = writer.Close(trace.Manifest{})
	}
	if c.TraceID, c.Reported = l.traceID(c), true; err == nil {
		err = l.put(c)
	}
	if err != nil {
		t.Fatal(err)
	}
}

func TestReportsAreWrittenOnceTheDiskHasRoom(t *testing.T) {
	w, c, full := newWatcher(t), capture{Folder: "trace"}, true
	w.Reports = map[string]func(string, *analyze.Result) error{".txt": func(path string, _ *analyze.Result) error {
		if full {
			return syscall.ENOSPC
		}
		return os.WriteFile(path, nil, 0o600)
	}}
	w.ledger.add(t, c)
	w.conclude(t.Context(), c)
	full = false
	w.writeMissingReports(t.Context())
	if _, err := os.Stat(w.ledger.path(c) + ".txt"); err != nil || w.ledger.all()[0].Unwritten {
		t.Errorf("%v, %+v", err, w.ledger.all())
	}
}
