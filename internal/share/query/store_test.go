package query

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"leaktrace/agent"
	"leaktrace/internal/share/fleet"
	"leaktrace/internal/share/upload"
	"leaktrace/internal/share/views"
	"leaktrace/internal/table"
	"leaktrace/trace"
)

func march(day, hour int) time.Time { return time.Date(2026, 3, day, hour, 0, 0, 0, time.UTC) }

// sighting is a scripted trace of one process with one leak.
type sighting struct {
	trace, host, service, version string
	began                         time.Time
	pid, line                     int32
	// launched is false for an attach, which does not see the process start.
	launched               bool
	outstanding, hoursLeft int64
}

// In the fleet of sightings, one process on web-1 is attached to twice, and its pid is then used again. The leak moves to another line.
var sightings = []sighting{
	{"a", "web-1", "orders", "1.9.0", march(1, 10), 40, 9, false, 100, 9},
	{"b", "web-1", "orders", "1.9.0", march(1, 23), 40, 9, false, 150, 8},
	{"c", "web-1", "orders", "1.10.0", march(2, 1), 40, 12, true, 20, 70},
	{"d", "web-2", "orders", "1.2.0", march(3, 12), 40, 9, false, 7, 1},
	{"e", "web-3", "billing", "3", march(3, 12), 41, 30, false, 5000, 0},
}

func (s sighting) write(t *testing.T) *trace.Reader {
	dir := t.TempDir()
	m := trace.Manifest{ID: s.trace, Host: s.host, Source: "etl", Complete: true, Start: s.began, Labels: map[string]string{"service": s.service, "version": s.version}}
	w, err := trace.Create(dir, m)
	check(t, err)
	w.Append(&table.Mark{Name: "in " + s.trace})
	check(t, w.Close(m))
	leak := &table.Finding{
		Owner: table.Owner{Process: 1, PID: s.pid}, ID: "id-" + s.service, Verdict: "leak", Resource: "handle", Type: "Event", Host: s.host,
		ProcessName: s.service, Site: s.service + "!open", Line: s.line, Outstanding: s.outstanding,
		Outlook: table.Outlook{Micros: s.began.UnixMicro(), PerHour: float64(s.outstanding)},
	}
	if s.launched {
		leak.ProcessStarted = s.began.UnixMicro()
	}
	if left := time.Duration(s.hoursLeft) * time.Hour; left > 0 {
		leak.Limit, leak.SecondsToLimit, leak.LimitMicros = 1024, left.Seconds(), s.began.Add(left).UnixMicro()
	}
	pool := *leak
	pool.ID, pool.Verdict = "id-pool", "plateau"
	r, err := trace.Open(dir)
	check(t, err)
	check(t, errors.Join(
		trace.Replace(r, slices.Values([]*table.Frame{})), trace.Replace(r, slices.Values([]*table.Symbol{})),
		trace.Replace(r, slices.Values([]*table.Finding{leak, &pool}))))
	return r
}

func send(t *testing.T, r *trace.Reader, store string) {
	t.Helper()
	at, err := upload.Parse(store)
	check(t, err)
	_, err = upload.Upload(t.Context(), r, at, upload.Options{})
	check(t, err)
}

func index(t *testing.T, store string) upload.Indexed {
	t.Helper()
	at, err := upload.Parse(store)
	check(t, err)
	done, err := upload.Index(t.Context(), at, upload.Options{})
	check(t, err)
	return done
}

// scriptedStore has a name that means something to SQL, to Spark's settings and to a pattern.
func scriptedStore(t *testing.T) (store string, traces []string) {
	store = filepath.Join(t.TempDir(), "it's [a] {b,c} ${d} -- é;")
	for _, s := range sightings {
		r := s.write(t)
		send(t, r, store)
		traces = append(traces, r.Dir())
	}
	return store, traces
}

func expectFleetAnswers(t *testing.T, e Engine, paths ...string) {
	t.Helper()
	expect(t, e, paths, views.NamedQueries["leaking-sites"].SQL,
		"orders,orders!open,handle,Event,2,4,177,,3,9,id-orders", "billing,billing!open,handle,Event,1,1,5000,,1,30,id-billing")
	expect(t, e, paths, "SELECT process, first_version, last_version, versions, first_seen FROM leak_versions",
		"billing,3,3,1,2026-03-03 12:00:00+00", "orders,1.2.0,1.10.0,3,2026-03-01 10:00:00+00")
	expect(t, e, paths, "SELECT process, processes, median_per_hour, highest_per_hour FROM leak_rates", "billing,1,5000,5000", "orders,3,20,150")
	expect(t, e, paths, "SELECT host, trace_id, seconds_to_limit, limit_at FROM hosts_at_risk",
		"web-1,b,28800,2026-03-02 07:00:00+00", "web-2,d,3600,2026-03-03 13:00:00+00", "web-1,c,252000,2026-03-04 23:00:00+00")
	expect(t, e, paths, "SELECT count(*), (SELECT count(*) FROM fleet_findings) FROM fleet_traces", "5,10")
}

func TestAFleetGivesTheSameAnswersHoweverItIsKept(t *testing.T) {
	store, traces := scriptedStore(t)
	eachEngine(t, func(t *testing.T, e Engine) {
		expectFleetAnswers(t, e, store)
		expectFleetAnswers(t, e, traces...)
		expectFleetAnswers(t, e, store, traces[0])
	})
	if done := index(t, store); done != (upload.Indexed{Traces: 5, Merged: 8}) {
		t.Errorf("index did %+v", done)
	}
	expectFleetAnswers(t, defaultEngine(t), store)
	send(t, sightings[0].write(t), store)
	expectFleetAnswers(t, defaultEngine(t), store)
}

func TestATraceThatIsSentAgainReplacesItsMergedRows(t *testing.T) {
	store, _ := scriptedStore(t)
	index(t, store)
	changed := sightings[0]
	changed.line = 77
	send(t, changed.write(t), store)
	for range 2 {
		expect(t, defaultEngine(t), []string{store}, "SELECT line FROM leaks WHERE trace_id = 'a'", "77")
		index(t, store)
	}
}

func answer(t *testing.T, store string, filter fleet.Filter, sql string) (string, error) {
	traces, _ := openFleet(t)
	traces.Filter = filter
	var out strings.Builder
	if err := traces.Add([]string{store}); err != nil {
		return "", err
	}
	err := Query{sql, traces, defaultEngine(t), writeCSV}.Run(t.Context(), &out)
	return strings.Join(strings.Fields(out.String())[min(1, out.Len()):], " "), err
}

func TestAQueryOpensOnlyWhatItNeeds(t *testing.T) {
	store, _ := scriptedStore(t)
	damage := func(name string) { check(t, os.WriteFile(filepath.Join(store, name), []byte("damaged"), 0o600)) }
	damage("a/manifest.json")
	damage("d/gcs/part-000001.parquet")
	orders := map[string]string{"service": "orders"}
	for _, merged := range []bool{false, true} {
		for _, c := range []struct {
			filter fleet.Filter
			want   string
		}{
			{fleet.Filter{Since: march(1, 11)}, "b c d e"},
			{fleet.Filter{Since: march(2, 0), Labels: orders}, "c d"},
			{fleet.Filter{Labels: map[string]string{"service": "orders", "version": "1.2.0"}}, "d"},
		} {
			for _, view := range []string{"marks", "leaks", "fleet_traces"} {
				if got, err := answer(t, store, c.filter, "SELECT trace_id FROM "+view+" ORDER BY 1"); got != c.want || err != nil {
					t.Errorf("%s with %s, merged %t: got %q and %v, want %q", view, c.filter, merged, got, err, c.want)
				}
			}
		}
		expectFleetAnswers(t, defaultEngine(t), store)
		index(t, store)
	}
	if _, err := answer(t, store, fleet.Filter{}, "FROM marks"); err == nil {
		t.Error("a query of every trace did not read the damaged one")
	}
}

func TestAMistypedLabelDoesNotReadAsAHealthyFleet(t *testing.T) {
	store, _ := scriptedStore(t)
	for _, sql := range []string{"FROM leaking_sites", "FROM marks"} {
		_, err := answer(t, store, fleet.Filter{Labels: map[string]string{"service": "order's"}}, sql)
		if err == nil || !strings.Contains(err.Error(), "no trace matches --label service=order's") {
			t.Errorf("%s gave %v", sql, err)
		}
	}
}

// An older release's upload copied a trace's files as they were, and wrote no summaries or views.
func TestAnOlderStoreAnswersBeforeAndAfterItIsIndexed(t *testing.T) {
	store := t.TempDir()
	old, err := trace.Open(version1(t))
	check(t, err)
	check(t, os.CopyFS(filepath.Join(store, old.Manifest().ID), os.DirFS(old.Dir())))
	const sql = "SELECT type, event_type, outstanding, per_hour > 0 FROM fleet_findings WHERE verdict = 'leak'"
	before := output(t, defaultEngine(t), []string{store}, "csv", sql)
	if done := index(t, store); done.Added != 1 || !holds(store, "views.sql") {
		t.Errorf("index did %+v", done)
	}
	check(t, os.RemoveAll(filepath.Join(store, old.Manifest().ID)))
	if after := output(t, defaultEngine(t), []string{store}, "csv", sql); after != before || !strings.HasSuffix(after, ",true\n") {
		t.Errorf("the trace gave %q, and its summary %q", before, after)
	}
	err = Query{"FROM marks", fleetOf(t, []string{store}), defaultEngine(t), writeCSV}.Run(t.Context(), io.Discard)
	if err == nil || !strings.Contains(err.Error(), "only summaries") {
		t.Errorf("a query of the deleted trace gave %v", err)
	}
}

func TestEveryColumnIsDescribedInItsFile(t *testing.T) {
	store := t.TempDir()
	r, err := trace.Open(imported(t, scriptedETL(t), agent.Options{}))
	check(t, err)
	send(t, r, store)
	files := views.DuckDBText(filepath.ToSlash(store) + "/**/*.parquet")
	const undescribed = `SELECT file_name, 'column.' || name FROM columns
		EXCEPT SELECT file_name, decode(key) FROM parquet_kv_metadata(FILES) WHERE octet_length(value) > 8`
	const columns = `WITH columns AS (SELECT file_name, name FROM parquet_schema(FILES)
		WHERE column_id > 0 AND name NOT IN ('list', 'element', 'key_value', 'key', 'value')) `
	expect(t, defaultEngine(t), []string{store}, strings.ReplaceAll(columns+undescribed, "FILES", files))
	expect(t, defaultEngine(t), []string{store}, strings.ReplaceAll(columns+"SELECT count(*) > 300 FROM columns", "FILES", files), "true")
}
