package query

import (
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"leaktrace/agent"
	"leaktrace/internal/share/views"
	"leaktrace/internal/table"
	"leaktrace/trace"
)

func openFleet(t testing.TB, paths ...string) (fleet *Fleet, warnings *strings.Builder) {
	t.Helper()
	warnings = new(strings.Builder)
	fleet = &Fleet{
		Open: func(path string) (Opened, error) {
			o, err := agent.Open(t.Context(), path, agent.Options{})
			if err != nil {
				return Opened{}, err
			}
			return Opened{o.Reader, o.Temporary(), o.Close}, nil
		},
		Warn: func(message string) { warnings.WriteString(message + "\n") },
	}
	t.Cleanup(fleet.Close)
	check(t, fleet.Add(paths))
	return fleet, warnings
}

func fleetOf(t testing.TB, paths []string) *Fleet {
	t.Helper()
	fleet, _ := openFleet(t, paths...)
	return fleet
}

func foldersOf(t *testing.T, paths ...string) []string {
	t.Helper()
	fleet, _ := openFleet(t, paths...)
	folders, err := fleet.wholeFolders(t.Context())
	check(t, err)
	return folders
}

// recordingTrace has all its rows in the journal, one of them provisional, and a recorder that holds it until the test ends.
func recordingTrace(t *testing.T) string {
	t.Helper()
	dir, m := t.TempDir(), trace.Manifest{ID: "unfinished", Host: "web-3", HandleTracing: true, Start: time.Unix(1e9, 0)}
	w, err := trace.Create(dir, m)
	check(t, err)
	t.Cleanup(func() { check(t, w.Close(m)) })
	for _, row := range scriptedRows(7) {
		w.Append(row)
	}
	owner := table.Owner{Process: 1, PID: 40}
	w.Append(&table.Module{Owner: owner, Op: table.OpSeen, Name: "orders.exe", Path: `C:\orders.exe`, Base: 0x10000, Size: 0x1000})
	w.Append(&table.RawStack{At: at(1), Owner: owner, Stack: 2, Addresses: []int64{0x10020, 0x10040}})
	w.Checkpoint(m, func(add func(trace.Row)) { add(&table.Mark{Name: "provisional"}) })
	for w.Err() == nil {
		r, err := trace.Open(dir)
		check(t, err)
		if r.Manifest().Checkpoint > 0 {
			break
		}
		time.Sleep(10 * time.Millisecond)
	}
	return dir
}

// crashedTrace holds the files that a killed recorder leaves.
func crashedTrace(t *testing.T) string {
	t.Helper()
	dir := t.TempDir()
	check(t, os.CopyFS(dir, os.DirFS(recordingTrace(t))))
	return dir
}

func expectJournalRows(t *testing.T, folders []string) {
	t.Helper()
	expect(t, defaultEngine(t), folders,
		"SELECT trace_id, complete, site, outstanding, (SELECT count(*) FROM marks), (SELECT count(*) FROM handles) FROM sites JOIN traces USING (trace_id) WHERE site IS NOT NULL",
		"unfinished,false,orders.exe+0x20,7,2,4")
}

func TestARunningRecordingIsReadThroughACopy(t *testing.T) {
	dir := recordingTrace(t)
	fleet, warnings := openFleet(t, dir)
	files, err := fleet.filesFor(t.Context(), views.All())
	check(t, err)
	folders := files.Traces
	expectJournalRows(t, folders)
	if !strings.Contains(warnings.String(), "incomplete") {
		t.Errorf("the warnings are %q", warnings)
	}
	if _, err := fleet.LastingFolders(); err == nil || !strings.Contains(err.Error(), "still being recorded") {
		t.Errorf("views for other tools gave %v", err)
	}
	if fleet.Close(); holds(folders[0]) || holds(dir, "findings") {
		t.Error("the copy is still there, or the recording was changed")
	}
}

func TestACrashedTraceIsRecoveredInPlace(t *testing.T) {
	fleet, _ := openFleet(t, crashedTrace(t))
	folders, err := fleet.LastingFolders()
	check(t, err)
	expectJournalRows(t, folders)
}

func TestAFolderOfTracesCountsEachOnce(t *testing.T) {
	dir := t.TempDir()
	first := writeScripted(t, filepath.Join(dir, "web-1", "monday"), "a", "web-1", 100)
	writeScripted(t, filepath.Join(dir, "web-2"), "b", "web-2", 20)
	check(t, os.CopyFS(filepath.Join(dir, "z-copy"), os.DirFS(first)))
	check(t, os.Remove(filepath.Join(writeScripted(t, filepath.Join(dir, "uploading"), "c", "web-3", 3), "manifest.json")))
	check(t, os.WriteFile(filepath.Join(dir, "raw.ETL"), nil, 0o600))
	if runtime.GOOS != "windows" {
		check(t, os.Symlink(dir, filepath.Join(dir, "loop")))
	}
	t.Chdir(dir)

	fleet, warnings := openFleet(t, ".", dir, first)
	folders, err := fleet.wholeFolders(t.Context())
	check(t, err)
	expect(t, defaultEngine(t), folders, "SELECT host, sum(outstanding) FROM sites WHERE type = 'Event' GROUP BY 1 ORDER BY 1", "web-1,100", "web-2,20")
	for _, want := range []string{"z-copy is the same trace", "uploading is left out", "raw.ETL is left out"} {
		if !strings.Contains(warnings.String(), want) {
			t.Errorf("no %q in the warnings:\n%s", want, warnings)
		}
	}
	if err := fleet.Add([]string{t.TempDir()}); err == nil || !strings.Contains(err.Error(), "holds no trace") {
		t.Errorf("an empty folder gave %v", err)
	}
}

func TestOddFolderNames(t *testing.T) {
	names := []string{"~", "a b'c", "[x]", "%20 #1", "trace_id=7"}
	if runtime.GOOS != "windows" {
		names = append(names, `back\slash`, `back\slash[1]`, "a:b", "cr\r\nlf", "line\n.quit\n", "*")
	}
	dir := t.TempDir()
	var want []string
	for i, name := range names {
		want = append(want, string(rune('a'+i)))
		writeScripted(t, filepath.Join(dir, name), want[i], "", 1)
	}
	eachEngine(t, func(t *testing.T, e Engine) {
		expect(t, e, foldersOf(t, dir), "SELECT trace_id FROM traces JOIN gcs USING (trace_id) WHERE gc_number = 1 ORDER BY 1", want...)
	})
}
