package etw_test

import (
	"archive/zip"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"leaktrace/etw"
	"leaktrace/event"
	"leaktrace/internal/testkit/etlscript"
	"leaktrace/internal/testkit/testenv"
)

// fileEvents are copies of what a File emitted.
type fileEvents struct {
	info      event.Info
	handles   []event.Handle
	processes []event.Process
	threads   []event.Thread
	modules   []event.Module
	losses    []event.Loss
	listed    int
}

// readETL reads the files, and fails the test if their events are out of order.
func readETL(t testing.TB, paths ...string) *fileEvents {
	t.Helper()
	got := &fileEvents{}
	got.info = eachEvent(t, paths, func(e event.Event) {
		switch e := e.(type) {
		case *event.Handle:
			h := *e
			h.Stack, h.Name = slices.Clone(h.Stack), slices.Clone(h.Name)
			got.handles = append(got.handles, h)
		case *event.Thread:
			thread := *e
			thread.Stack = slices.Clone(thread.Stack)
			got.threads = append(got.threads, thread)
		case *event.Process:
			got.processes = append(got.processes, *e)
		case *event.Module:
			got.modules = append(got.modules, *e)
		case *event.Loss:
			got.losses = append(got.losses, *e)
		case *event.HandlesListed:
			got.listed++
		}
	})
	return got
}

func eachEvent(t testing.TB, paths []string, sink event.Sink) event.Info {
	t.Helper()
	f, err := etw.Open(paths...)
	if err != nil {
		t.Fatal(err)
	}
	defer f.Close()
	var last event.Time
	err = f.Read(t.Context(), func(e event.Event) {
		if e.Head().Time < last {
			t.Errorf("%T at %d follows an event at %d", e, e.Head().Time, last)
		}
		last = e.Head().Time
		sink(e)
	})
	if err != nil {
		t.Fatal(err)
	}
	return f.Info()
}

func (e *fileEvents) inPhase(phase event.Phase) []event.Handle {
	return slices.DeleteFunc(slices.Clone(e.handles), func(h event.Handle) bool { return h.Phase != phase })
}

func (e *fileEvents) causes() (causes []event.LossCause) {
	for _, loss := range e.losses {
		causes = append(causes, loss.Cause)
	}
	return slices.Compact(causes)
}

// sharedETL returns the path of a shared trace, unpacked if it is a zip.
func sharedETL(t testing.TB, name string) string {
	t.Helper()
	path := testenv.Shared(t, "traces/"+name)
	if !strings.HasSuffix(path, ".zip") {
		return path
	}
	archive, err := zip.OpenReader(path)
	if err != nil {
		t.Fatal(err)
	}
	defer archive.Close()
	i := slices.IndexFunc(archive.File, func(f *zip.File) bool { return strings.HasSuffix(f.Name, ".etl") })
	data, err := fs.ReadFile(archive, strings.ReplaceAll(archive.File[i].Name, `\`, "/"))
	if err != nil {
		t.Fatal(err)
	}
	return saveETL(t, data)
}

func saveETL(t testing.TB, data []byte) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "trace.etl")
	if err := os.WriteFile(path, data, 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func loadETL(t testing.TB, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func addresses(halves ...etlscript.Stack) (stack []event.Address) {
	for _, address := range slices.Concat(halves...) {
		stack = append(stack, event.Address(address))
	}
	return stack
}
