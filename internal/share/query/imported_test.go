package query

import (
	"archive/zip"
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/parquet-go/parquet-go"

	"leaktrace/agent"
	"leaktrace/internal/share/views"
	"leaktrace/internal/testkit/etlscript"
	"leaktrace/internal/testkit/testenv"
	"leaktrace/trace"
)

func imported(t *testing.T, file string, options agent.Options) string {
	t.Helper()
	options.Dir = t.TempDir()
	check(t, agent.Import(t.Context(), []string{file}, options))
	return options.Dir
}

// readEveryTable has DuckDB decode every value, and find as many rows as were written.
func readEveryTable(t *testing.T, e Engine, dir string) {
	t.Helper()
	r, err := trace.Open(dir)
	check(t, err)
	var queries, want []string
	for _, table := range trace.Tables() {
		rows := int64(0)
		for _, part := range r.Files(table.Name) {
			data, err := os.ReadFile(part)
			check(t, err)
			file, err := parquet.OpenFile(bytes.NewReader(data), int64(len(data)))
			check(t, err)
			rows += file.NumRows()
		}
		queries = append(queries, fmt.Sprintf("SELECT '%s', count(*) FROM %[1]s t WHERE trace_id = '%s' AND length(t::VARCHAR) > 0", table.Name, r.Manifest().ID))
		want = append(want, table.Name+","+strconv.FormatInt(rows, 10))
	}
	expect(t, e, []string{dir}, strings.Join(queries, " UNION ALL "), want...)
}

const leaksSQL = "SELECT process, pid, type, outstanding, opened FROM findings WHERE verdict = 'leak' ORDER BY outstanding DESC"

func TestKnownCountsOfTheSharedTraces(t *testing.T) {
	for name, answers := range map[string]map[string][]string{
		"runner": {
			"SELECT records FROM traces":                                   {"33477"},
			"SELECT op, count(*) FROM handle_events GROUP BY 1 ORDER BY 1": {"close,16739", "create,16323"},
			`SELECT count_if(opened_by IS NOT NULL AND closed_by IS NOT NULL), count_if(opened_by IS NOT NULL AND closed_by = 'exit'),
				count_if(closed_by IS NULL), count_if(opened_by IS NULL) FROM handles`: {"16220,159,103,519"},
			"SELECT sum(opened), sum(closed_exit), sum(outstanding - closed_exit) FROM sites WHERE resource = 'handle'": {"16323,159,103"},
		},
		"server": {
			"SELECT records FROM traces": {"32012"},
			leaksSQL:                     {"orders.exe,4312,Event,900,900", "orders.exe,4312,File,45,900"},
			"SELECT type, outstanding, opened FROM sites WHERE pid = 4312 AND resource = 'handle' AND outstanding > 0 ORDER BY 2 DESC": {
				"Event,900,900", "Semaphore,64,64", "File,45,900", "Key,1,1"},
			"SELECT count(name) FROM handles WHERE pid = 4312 AND type = 'File' AND outstanding AND site IS NOT NULL":                   {"45"},
			"SELECT pid, creator_pid, closer_pid, count(*) FROM handles WHERE type = 'Section' AND site IS NOT NULL GROUP BY ALL":       {"4,4312,4,900"},
			"SELECT count(*) FROM handles WHERE process = 'svchost.exe' AND closed_by = 'code' AND opened_by IS DISTINCT FROM 'create'": {"150"},
		},
		"cross-process": {
			"SELECT records FROM traces": {"7396"},
			leaksSQL:                     {"broker.exe,5120,Section,120,120", "orders.exe,4312,Process,45,60"},
			"SELECT process, creator_pid, split_part(site, '+', 1), count(*) FROM handles WHERE opened_by = 'duplicate' AND outstanding GROUP BY ALL": {
				"broker.exe,4312,orders.exe,120"},
			`SELECT p.process, count(p.ended) FROM unclosed u
				JOIN process_instances p ON (p.trace_id, p.process_key) = (u.trace_id, u.keeps_process_key) GROUP BY 1`: {"worker.exe,45"},
			"SELECT opened_by, count(*) / count(DISTINCT process_key) FROM handles WHERE process = 'worker.exe' GROUP BY 1 ORDER BY 1": {
				"create,2.0", "inherit,3.0"},
			"SELECT count(*) FROM process_instances WHERE pid = 7000": {"15"},
		},
		"sawtooth": {
			"SELECT count(*), sum(finalized), max(site) FROM (\n" + views.NamedQueries["sawtooth"].SQL + ") WHERE resource = 'handle'": {
				"6,2400,OpsConsole.exe!Ops.StatusPoller.Poll"},
			"SELECT arg_max(outstanding, interval_no) FROM outstanding WHERE site LIKE '%.Poll'": {"200"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			dir, e := imported(t, testenv.Shared(t, "traces/handles/"+name+".etl.zip"), agent.Options{}), defaultEngine(t)
			readEveryTable(t, e, dir)
			for sql, want := range answers {
				expect(t, e, []string{dir}, sql, want...)
			}
		})
	}
}

func TestARealETLGivesEachModulesVersion(t *testing.T) {
	dir := imported(t, testenv.Shared(t, "traces/windows/net.4.5.2.x64.etl.zip"), agent.Options{})
	expect(t, defaultEngine(t), []string{dir}, "SELECT name, max(version) FROM modules WHERE name IN ('clr.dll', 'ntdll.dll') GROUP BY 1 ORDER BY 1",
		"clr.dll,4.0.30319.34209", "ntdll.dll,6.2.9200.16384")
}

// scriptedETL leaks 90 sockets and 9 threads, beside events that it closes and a handle older than the trace.
func scriptedETL(t *testing.T) string {
	return etlscript.File(t, etlscript.Options{}, func(s *etlscript.Script) {
		app := s.Running("app.exe", 100)
		app.Main.Close(app.Holds("Key"))
		for i := range 90 {
			app.Main.Open("File", app.Stack(0x1010, 0x3030)).Named(`\Device\Afd\Endpoint`)
			app.Main.CloseAt(app.Main.Open("Event", app.Stack(0x2020)), app.Stack(0x2040))
			if i%10 == 0 {
				app.Main.StartThread(app.Stack(0x4040))
			}
			s.Sleep(time.Second)
		}
	})
}

func TestKnownCountsOfAScriptedTrace(t *testing.T) {
	file, e := scriptedETL(t), defaultEngine(t)
	all, survivors := imported(t, file, agent.Options{}), imported(t, file, agent.Options{KeepSurvivors: true})
	for _, dir := range []string{all, survivors} {
		readEveryTable(t, e, dir)
		expect(t, e, []string{dir}, "SELECT type, site, caller, opened, outstanding FROM sites ORDER BY 1",
			"Event,app.exe+0x2020,,90,0", "File,app.exe+0x1010,app.exe+0x3030,90,90", "Thread,app.exe+0x4040,,9,9")
		expect(t, e, []string{dir}, "SELECT count(*) FROM handles WHERE socket AND outstanding", "90")
		expect(t, e, []string{dir}, views.NamedQueries["thread-creators"].SQL, "app.exe,app.exe+0x4040,,9,9")
	}
	const closedEvents = "SELECT count(*) FROM handles WHERE closer_site = 'app.exe+0x2040'"
	expect(t, e, []string{all}, closedEvents, "90")
	expect(t, e, []string{survivors}, closedEvents, "0")
	expect(t, e, foldersOf(t, file, file, all), "SELECT traces, outstanding FROM leaking_sites WHERE site = 'app.exe+0x1010'", "2,180")
}

// version1 unpacks a trace that lacks every table and column that came later.
func version1(t *testing.T) string {
	archive, err := zip.OpenReader(filepath.Join(testenv.Root(), "trace", "testdata", "v1-scripted.zip"))
	check(t, err)
	defer archive.Close()
	dir := t.TempDir()
	check(t, os.CopyFS(dir, archive))
	return dir
}

const additionsSQL = "SELECT (SELECT count(*) FROM process_sights WHERE method = 'events') > 0 AS sights, (SELECT count(stream_no) FROM losses) AS streams"

func TestLaterTablesAndColumnsReadAsEmptyInAnOlderTrace(t *testing.T) {
	engine, old := defaultEngine(t), version1(t)
	expect(t, engine, foldersOf(t, old), additionsSQL, "false,0")
	expect(t, engine, foldersOf(t, old), "SELECT count(*) FROM process_sights", "0")
	expect(t, engine, foldersOf(t, old, scriptedETL(t)), additionsSQL, "true,0")
}
