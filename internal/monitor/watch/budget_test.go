package watch

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"leaktrace/internal/analyze"
	"leaktrace/trace"
)

func TestTheBudgetTakesOnlyTheAgentsOwnTracesOldestFirst(t *testing.T) {
	const traceBytes = 1000
	dir := t.TempDir()
	book, err := openLedger(dir)
	if err != nil {
		t.Fatal(err)
	}
	defer book.close()
	for _, name := range []string{"a-unsent", "b-replaced", "c-old", "d-foreign", "e-old", "f-newest"} {
		manifest := fmt.Sprintf("%-*s", traceBytes, `{"id": "`+name+`"}`)
		err := errors.Join(os.Mkdir(filepath.Join(dir, name), 0o700), os.WriteFile(filepath.Join(dir, name, "manifest.json"), []byte(manifest), 0o600),
			os.WriteFile(filepath.Join(dir, name+".txt"), nil, 0o600))
		if name != "d-foreign" {
			err = errors.Join(err, book.put(capture{Folder: name, TraceID: strings.Replace(name, "replaced", "original", 1), Reported: true, Unsent: name == "a-unsent"}))
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	w := &watcher{ledger: book, Plan: Plan{
		Log: slog.New(slog.DiscardHandler), Reports: map[string]func(string, *analyze.Result) error{".txt": nil},
		Upload: func(context.Context, *trace.Reader) (string, error) { return "", nil },
	}}
	for _, c := range []struct {
		budget, wanted int64
		left           string
	}{{4000, 0, "aabbccddeeff"}, {4000, 1000, "aabbddeeff"}, {500, 0, "aabbddff"}, {500, 100, "aabbdd"}} {
		w.Budget = c.budget
		w.makeRoom(c.wanted)
		paths, _ := filepath.Glob(filepath.Join(dir, "?-*"))
		left := ""
		for _, path := range paths {
			left += filepath.Base(path)[:1]
		}
		if left != c.left {
			t.Errorf("with room for %d wanted of %d, %s are left, want %s", c.wanted, c.budget, left, c.left)
		}
	}
	if _, err := openLedger(dir); err == nil || !strings.Contains(err.Error(), "another leaktrace watch") {
		t.Errorf("a second agent got %v", err)
	}
}

func TestATraceWithAFindingOutlastsEmptyOnes(t *testing.T) {
	w := newWatcher(t)
	for _, c := range []capture{{Folder: "old-leak"}, {Folder: "empty", Empty: true}, {Folder: "new-leak"}} {
		w.ledger.add(t, c)
	}
	w.Budget = sizeOf([]string{w.Dir + "/old-leak", w.Dir + "/new-leak"})
	w.makeRoom(0)
	if left := w.ledger.all(); len(left) != 2 || left[0].Folder != "old-leak" || left[1].Folder != "new-leak" {
		t.Errorf("left are %+v", left)
	}
}
