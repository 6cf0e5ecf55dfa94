package watch

import (
	"log/slog"
	"testing"

	"leaktrace/internal/finding"
	"leaktrace/internal/monitor/notify"
)

func TestAnUnclearFindingIsPostedOnlyIfNoneIsWorse(t *testing.T) {
	book, err := openLedger(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	defer book.close()
	w, c := &watcher{Plan: Plan{Webhook: new(notify.Webhook), Log: slog.New(slog.DiscardHandler)}, ledger: book}, capture{Folder: "trace"}
	if err := book.put(c); err != nil {
		t.Fatal(err)
	}
	listed := []finding.Finding{{Verdict: finding.Leak}, {Verdict: finding.Undisposed}, {Verdict: finding.Unclear}, {Verdict: finding.Unclear}}
	for from, want := range []int{2, 1, 1, 1, 0} {
		w.announce(c, finding.Trace{}, listed[from:])
		if got := book.all()[0].Untold; got != want {
			t.Errorf("of the last %d findings, %d are to be posted, want %d", len(listed)-from, got, want)
		}
	}
}
