package query

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"leaktrace/internal/share/views"
	"leaktrace/internal/testkit/testenv"
	"leaktrace/trace"
)

// eachEngine runs test on this build's engine, which with cgo is the embedded one, and on the duckdb program.
func eachEngine(t *testing.T, test func(*testing.T, Engine)) {
	t.Run("default", func(t *testing.T) { test(t, defaultEngine(t)) })
	t.Run("program", func(t *testing.T) {
		testenv.Tool(t, "duckdb")
		engine, err := Program()
		check(t, err)
		test(t, engine)
	})
}

func defaultEngine(t testing.TB) Engine {
	t.Helper()
	engine, err := DefaultEngine()
	if err != nil {
		testenv.Tool(t, "duckdb")
		t.Fatal(err)
	}
	return engine
}

func output(t testing.TB, engine Engine, folders []string, format, sql string) string {
	t.Helper()
	var out strings.Builder
	if err := (Query{sql, fleetOf(t, folders), engine, Formats[format]}).Run(t.Context(), &out); err != nil {
		t.Fatalf("%s: %v", sql, err)
	}
	return out.String()
}

// expect compares the rows of sql, as CSV without the header.
func expect(t *testing.T, engine Engine, folders []string, sql string, want ...string) {
	t.Helper()
	lines := strings.Split(strings.TrimSuffix(output(t, engine, folders, "csv", sql), "\n"), "\n")
	if diff := cmp.Diff(want, lines[1:], cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("%s (-want +got):\n%s", sql, diff)
	}
}

func TestViews(t *testing.T) {
	fleet := scriptedFleet(t)
	eachEngine(t, func(t *testing.T, e Engine) {
		expect(t, e, fleet, "SELECT trace_id, host, started FROM traces ORDER BY 1",
			"a,web-1,2026-03-01 12:00:00.123456+00", "b,web-1,2026-03-01 12:00:00.123456+00", "c,web-2,2026-03-01 12:00:00.123456+00")
		expect(t, e, fleet, "SELECT pid, process, ended - started FROM process_instances WHERE trace_id = 'c' ORDER BY process_key",
			"40,orders.exe,00:00:08", "40,later.exe,")
		expect(t, e, fleet, "SELECT DISTINCT frame FROM frames WHERE NOT own ORDER BY 1",
			"0xfffffffffffffff0", "ntdll.dll+0x10", "ucrtbase.dll!qsort")
		expect(t, e, fleet, `SELECT host, process, type, socket, opened_by, site, line, caller, closed_by, closer_pid, closer_site, closed_at - opened_at, outstanding
			FROM handles WHERE trace_id = 'c' ORDER BY handle_id`,
			"web-2,orders.exe,File,false,create,orders.exe!new_event,9,orders.exe!await_reply,code,40,orders.exe+0x1a2b,00:00:01,false",
			"web-2,orders.exe,File,true,create,orders.exe+0x1a2b,,,exit,40,,00:00:05,true",
			"web-2,orders.exe,Key,false,create,,,,,,,,true",
			"web-2,orders.exe,Event,false,,,,,finalizer,40,,,false")
		expect(t, e, fleet, "SELECT trace_id, caller, opened, closed_finalizer, closed_exit, outstanding FROM sites WHERE type = 'Event' AND trace_id < 'c' ORDER BY 1, 2",
			"a,orders.exe!await_reply,13,7,0,0", "a,orders.exe!begin_session,100,0,100,100",
			"b,orders.exe!await_reply,13,7,0,0", "b,orders.exe!begin_session,20,0,20,20")
		expect(t, e, fleet, "SELECT interval_no, caller, outstanding, process_outstanding FROM outstanding WHERE trace_id = 'b' AND type = 'Event' ORDER BY 1, 2",
			"1,orders.exe!await_reply,6,26", "1,orders.exe!begin_session,20,26", "3,orders.exe!await_reply,3,23",
			"6,orders.exe!await_reply,0,20", "8,orders.exe!begin_session,20,20")
	})
}

func TestNamedQueries(t *testing.T) {
	fleet := scriptedFleet(t)
	eachEngine(t, func(t *testing.T, e Engine) {
		expect(t, e, fleet, views.NamedQueries["top-sites"].SQL,
			"orders.exe,handle,Event,orders.exe!new_event,orders.exe!begin_session,123,0,123",
			"orders.exe,thread,Thread,orders.exe+0x1a2b,,15,0,9",
			"orders.exe,handle,Event,orders.exe!new_event,orders.exe!await_reply,39,21,0")
		expect(t, e, fleet, "SELECT site, hosts, traces FROM leaking_sites", "orders.exe!new_event,2,3", hostileCSV+",1,1")
		expect(t, e, fleet, views.NamedQueries["thread-creators"].SQL, "orders.exe,orders.exe+0x1a2b,,15,9")
		expect(t, e, fleet, views.NamedQueries["heap-growth"].SQL,
			"a,40,orders.exe,Page,0,2,48", "b,40,orders.exe,Page,0,2,48", "c,40,orders.exe,Page,0,2,48")
		expect(t, e, fleet, "SELECT gc_number, generation, type, site, finalized FROM (\n"+views.NamedQueries["sawtooth"].SQL+") WHERE trace_id = 'b'",
			"1,0,Event,orders.exe!new_event,6", "2,0,SafeFileHandle,orders.exe+0x1a2b,9", "3,2,Event,orders.exe!new_event,1")
	})
}

func TestEveryStoredTableHasAView(t *testing.T) {
	stored, err := filepath.Glob(filepath.Join(writeScripted(t, t.TempDir(), "a", "", 1), "*", "part-000001.parquet"))
	check(t, err)
	var want, got []string
	for _, part := range stored {
		want = append(want, filepath.Base(filepath.Dir(part)))
	}
	for _, table := range trace.Tables() {
		got = append(got, table.Name)
	}
	slices.Sort(got)
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("-stored +known:\n%s", diff)
	}
}
