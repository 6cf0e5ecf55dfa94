package trace

import (
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gofrs/flock"
	"github.com/google/go-cmp/cmp"
	"go.uber.org/goleak"

	"leaktrace/internal/table"
	"leaktrace/trace/internal/layout"
)

func TestMain(m *testing.M) {
	if dir := os.Getenv(victimVariable); dir != "" {
		writeUntilKilled(dir)
		os.Exit(1)
	}
	goleak.VerifyTestMain(m)
}

var start = time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)

func create(t *testing.T) (*Writer, string) {
	t.Helper()
	dir := filepath.Join(t.TempDir(), "a [trace] é")
	w, err := Create(dir, Manifest{ID: "t1", Start: start})
	must(t, err)
	return w, dir
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, dir string) *Reader {
	t.Helper()
	r, err := Open(dir)
	must(t, err)
	return r
}

func marks(t *testing.T, r *Reader) string {
	t.Helper()
	var names []string
	must(t, Scan(r, func(m *table.Mark) { names = append(names, m.Name) }))
	return strings.Join(names, " ")
}

// checkpoint adds one final mark and one provisional one, and waits for the disk.
func checkpoint(w *Writer, final, provisional string) {
	w.Append(&table.Mark{Name: final})
	w.Checkpoint(Manifest{}, func(add func(Row)) { add(&table.Mark{Name: provisional}) })
	written := make(chan struct{})
	w.jobs <- func() error { close(written); return w.Err() }
	<-written
}

// crash leaves the files as a killed process would.
func crash(t *testing.T, w *Writer) {
	t.Helper()
	close(w.jobs)
	<-w.done
	must(t, w.lock.Close())
}

func TestRowsComeBackAsWritten(t *testing.T) {
	w, dir := create(t)
	var events []table.HandleEvent
	var stacks []table.RawStack
	for i := range int64(3 * batchRows) {
		at := table.At{Nanos: i * 1500, Micros: start.UnixMicro() + i*1500/1000}
		id := table.InTrace{TraceID: "t1"}
		events = append(events, table.HandleEvent{InTrace: id, At: at, Op: "close", Object: -i, Stack: table.StackID(i % 3), ClosedBy: []string{"", "code"}[i%2]})
		stacks = append(stacks, table.RawStack{InTrace: id, At: at, Addresses: []int64{i, -1, 0, 7}[:1+i%4], Borrowed: i%5 == 0})
		e, s := events[i], stacks[i]
		e.TraceID, e.Micros = "", 0
		w.Append(&e)
		w.Append(&s)
	}
	must(t, w.Close(Manifest{Complete: true}))

	r := open(t, dir)
	var gotEvents []table.HandleEvent
	var gotStacks []table.RawStack
	must(t, Scan(r, func(e *table.HandleEvent) { gotEvents = append(gotEvents, *e) }))
	must(t, Scan(r, func(s *table.RawStack) { gotStacks = append(gotStacks, *s) }))
	if !slices.Equal(events, gotEvents) || !cmp.Equal(stacks, gotStacks) {
		t.Error(cmp.Diff(events, gotEvents), cmp.Diff(stacks, gotStacks))
	}
	for _, table := range recordedTables {
		if len(r.Files(table.name)) != 1 {
			t.Errorf("%s has parts %v, want one", table.name, r.Files(table.name))
		}
	}
	if m := r.Manifest(); !m.Complete || m.ID != "t1" || !m.Start.Equal(start) {
		t.Errorf("manifest = %+v", m)
	}
	if info, _ := os.Stat(dir); runtime.GOOS != "windows" && info.Mode().Perm() != 0o700 {
		t.Errorf("folder mode = %v, want it private", info.Mode())
	}
}

func TestRunningTraceShowsTheLastCheckpoint(t *testing.T) {
	w, dir := create(t)
	checkpoint(w, "a", "maybe1")
	checkpoint(w, "b", "maybe2")
	w.Append(&table.Mark{Name: "c"})
	r := open(t, dir)
	must(t, w.Close(Manifest{}))
	if got := marks(t, r); got != "a b maybe2" || !r.Recording() {
		t.Errorf("while running: %q, recording %v", got, r.Recording())
	}
	if got := marks(t, open(t, dir)); got != "a b c" {
		t.Errorf("once closed: %q", got)
	}
}

func TestCrashKeepsTheLastCheckpoint(t *testing.T) {
	w, dir := create(t)
	checkpoint(w, "a", "maybe1")
	checkpoint(w, "b", "maybe2")
	crash(t, w)
	must(t, os.WriteFile(filepath.Join(dir, "_journal", "marks.000001.000000003.segment"), []byte("PAR1 cut"), 0o600))
	r := open(t, dir)
	if got := marks(t, r); got != "a b maybe2" || r.Recording() || r.Manifest().Complete {
		t.Errorf("got %q, recording %v, manifest %+v", got, r.Recording(), r.Manifest())
	}
	if _, err := os.Stat(filepath.Join(dir, "_journal")); err == nil {
		t.Error("the journal was not turned into parts")
	}
}

func TestLockThatOutlivesItsRecorderIsNoRecording(t *testing.T) {
	w, dir := create(t)
	checkpoint(w, "a", "maybe")
	crash(t, w)
	inherited := flock.New(layout.Folder(dir).Lock())
	must(t, inherited.Lock())
	synctest.Test(t, func(t *testing.T) {
		time.AfterFunc(100*time.Millisecond, func() { _ = inherited.Close() })
		if open(t, dir).Recording() {
			t.Error("a crashed trace reads as still being recorded")
		}
	})
}

func TestPartsCloseBySizeAndAge(t *testing.T) {
	for name, shrink := range map[string]func(){"size": func() { partBytes = 1 }, "age": func() { partAge = 0 }} {
		t.Run(name, func(t *testing.T) {
			defer func(size int64, age time.Duration) { partBytes, partAge = size, age }(partBytes, partAge)
			w, dir := create(t)
			checkpoint(w, "a", "-")
			segment := filepath.Join(dir, "_journal", "marks.000001.000000001.segment")
			data, err := os.ReadFile(segment)
			must(t, err)
			shrink()
			checkpoint(w, "b", "-")
			checkpoint(w, "c", "maybe")
			if parts := open(t, dir).Files("marks"); len(parts) != 2 {
				t.Errorf("parts = %v, want two", parts)
			}
			// A crash between making a part and removing its segments must not double them.
			crash(t, w)
			must(t, os.WriteFile(segment, data, 0o600))
			if got := marks(t, open(t, dir)); got != "a b c maybe" {
				t.Errorf("got %q", got)
			}
		})
	}
}

func TestRefusals(t *testing.T) {
	manifest := func(text string) func(string) error {
		return func(dir string) error { return os.WriteFile(filepath.Join(dir, "manifest.json"), []byte(text), 0o600) }
	}
	for want, damage := range map[string]func(dir string) error{
		"format version 2":       manifest(`{"id": 7, "format_version": 2}`),
		"no format_version":      manifest(`{"name": "a web app"}`),
		"is damaged":             manifest(`{"format_ver`),
		"no manifest.json":       func(dir string) error { return os.Remove(filepath.Join(dir, "manifest.json")) },
		"copy the whole trace":   func(dir string) error { return os.RemoveAll(filepath.Join(dir, "unclosed")) },
		"parquet cannot be read": func(dir string) error { return os.Truncate(filepath.Join(dir, "marks", "part-000001.parquet"), 40) },
	} {
		w, dir := create(t)
		must(t, w.Close(Manifest{}))
		if _, err := Create(dir, Manifest{}); err == nil {
			t.Fatal("a trace was overwritten")
		}
		must(t, damage(dir))
		r, err := Open(dir)
		if err == nil {
			err = Scan(r, func(*table.Mark) {})
		}
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("error = %v, want it to say %q", err, want)
		}
	}
}

func TestTextIsStoredAsUTF8(t *testing.T) {
	w, dir := create(t)
	w.Append(&table.Mark{Name: "caf\xe9"})
	must(t, w.Close(Manifest{}))
	if got := marks(t, open(t, dir)); got != "caf\uFFFD" {
		t.Errorf("got %q", got)
	}
}

type markName struct {
	Name string `parquet:"name"`
}

func (*markName) Table() string { return "marks" }

func TestScanTakesAnySubsetOfColumns(t *testing.T) {
	w, dir := create(t)
	w.Append(&table.Mark{Name: "a"})
	must(t, w.Close(Manifest{}))
	var got []markName
	must(t, Scan(open(t, dir), func(m *markName) { got = append(got, *m) }))
	if !slices.Equal(got, []markName{{Name: "a"}}) {
		t.Errorf("got %v", got)
	}
}

func TestReplaceRewritesOnlyDerivedTables(t *testing.T) {
	w, dir := create(t)
	must(t, w.Close(Manifest{}))
	r := open(t, dir)
	for _, site := range []string{"old", "new"} {
		must(t, Replace(r, slices.Values([]*table.Finding{{Site: site, RootPath: []string{"a", "b"}}})))
	}
	var got []table.Finding
	must(t, Scan(r, func(f *table.Finding) { got = append(got, *f) }))
	want := []table.Finding{{InTrace: table.InTrace{TraceID: "t1"}, Site: "new", RootPath: []string{"a", "b"}}}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
	if err := Replace(r, slices.Values([]*table.Mark{})); err == nil {
		t.Error("a recorded table was replaced")
	}
}
