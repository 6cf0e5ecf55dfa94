package upload

import (
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"leaktrace/internal/share/fleet"
	"leaktrace/trace"
)

func summarized(t *testing.T, at Location) []string {
	return must(fleet.OpenCatalog(summaryReader{t.Context(), must(open(t.Context(), at, Options{}))})).IDs()
}

func TestUploadsAndIndexingAtOnceLoseNoSummary(t *testing.T) {
	first, at, _ := uploaded(t)
	want := []string{first.Manifest().ID}
	var hosts sync.WaitGroup
	for range 12 {
		r := newTrace(t)
		want = append(want, r.Manifest().ID)
		hosts.Go(func() { must(Upload(t.Context(), r, at, Options{})) })
	}
	hosts.Go(func() {
		for range 10 {
			must(Index(t.Context(), at, Options{}))
		}
	})
	hosts.Wait()
	slices.Sort(want)
	if got := summarized(t, at); !slices.Equal(got, want) {
		t.Errorf("the store has summaries of %v, want %v", got, want)
	}
}

func TestTheRightToWriteIsEnoughForASummary(t *testing.T) {
	g, at := startGoogle(t, denyReads)
	first, second := newTrace(t), newTrace(t)
	must(Upload(t.Context(), first, at, Options{}))
	must(Upload(t.Context(), second, at, Options{}))
	for _, name := range []string{"views.sql", "fleet/findings/date=2001-09-09/trace-" + second.Manifest().ID + ".parquet"} {
		if written := slices.DeleteFunc(g.writes(), func(other string) bool { return other != "team/"+name }); len(written) != 1 {
			t.Errorf("%s was written %d times", name, len(written))
		}
	}
}

func TestARefusedSummaryLeavesTheTraceWholeForIndex(t *testing.T) {
	refusing := true
	_, at := startGoogle(t, func(w http.ResponseWriter, r *http.Request) bool {
		refused := refusing && strings.Contains(r.URL.Query().Get("name"), "/fleet/")
		if refused {
			w.WriteHeader(http.StatusForbidden)
		}
		return refused
	})
	var warning string
	sent := must(Upload(t.Context(), newTrace(t), at, Options{Warn: func(s string) { warning = s }}))
	refusing = false
	if done := must(Index(t.Context(), at, Options{})); !sent.Whole || !strings.Contains(warning, "leaktrace index") || done.Added != 1 {
		t.Errorf("got %+v with the warning %q, and then %+v", sent, warning, done)
	}
}

func TestARedactedSummaryHasLabelsAndNoNames(t *testing.T) {
	at := Location{folder: filepath.Join(t.TempDir(), "secret")}
	must(Upload(t.Context(), newTrace(t), at, redacting(t)))
	var all string
	for name := range contents(at.folder) {
		if strings.HasPrefix(name, "fleet/") || strings.HasPrefix(name, "views") {
			all += string(must(os.ReadFile(filepath.Join(at.folder, name))))
		}
	}
	if strings.Contains(all, "secret") || !strings.Contains(all, "orders") {
		t.Error("the summaries name the host or the store's folder, or lack the label")
	}
}

func TestADamagedTraceKeepsNoOtherFromItsSummary(t *testing.T) {
	good, at, _ := uploaded(t)
	damaged := must(Upload(t.Context(), newTrace(t), at, Options{})).Path
	write(filepath.Join(damaged, somePart), "damaged")
	check(os.RemoveAll(filepath.Join(at.folder, fleet.Folder)))
	_, err := Index(t.Context(), at, Options{})
	wantError(t, err, filepath.Base(damaged)+" has no summary")
	if got := summarized(t, at); !slices.Equal(got, []string{good.Manifest().ID}) {
		t.Errorf("the store has summaries of %v", got)
	}
	_, err = Index(t.Context(), Location{folder: damaged}, Options{})
	wantError(t, err, "is one trace")
}

func TestDownloadTakesOnlyTheChosenTraces(t *testing.T) {
	_, at, _ := uploaded(t)
	dir, m := oddFolder(t), trace.Manifest{Complete: true, Start: time.Unix(2e9, 0), Labels: map[string]string{"service": "billing"}}
	check(must(trace.Create(dir, m)).Close(m))
	billing := filepath.Base(must(Upload(t.Context(), must(trace.Open(dir)), at, Options{})).Path)
	for range []string{"with summaries", "without"} {
		for _, filter := range []fleet.Filter{{Labels: m.Labels}, {Since: m.Start}} {
			var got []string
			check(Download(t.Context(), at, oddFolder(t), Options{Filter: filter}, func(r Result) { got = append(got, filepath.Base(r.Path)) }))
			if !slices.Equal(got, []string{billing}) {
				t.Errorf("%s fetched %v", filter, got)
			}
		}
		err := Download(t.Context(), at, oddFolder(t), Options{Filter: fleet.Filter{Since: m.Start.Add(time.Second)}}, func(Result) {})
		wantError(t, err, "no trace in")
		check(os.RemoveAll(filepath.Join(at.folder, fleet.Folder)))
	}
}
