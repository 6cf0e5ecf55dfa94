package cli_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"leaktrace/internal/finding"
	"leaktrace/internal/table"
	"leaktrace/internal/testkit/heaptest"
	"leaktrace/internal/testkit/testenv"
	"leaktrace/trace"
)

func TestKnownDumps(t *testing.T) {
	for file, want := range map[string]struct {
		objects, bytes int64
		typeName       string
		path           []string
	}{
		"maui-windows":      {44_827, 3_339_490, "LeakyPage", []string{"4 × MauiApp3.LeakyPage", "Window", "PropertyChangedEventHandler"}},
		"wpf-framework-x86": {138_218, 4_147_128, "MainWindow", []string{"1 × WpfApplication2.MainWindow", "static _appInstance", "App"}},
	} {
		r := imported(t, testenv.Shared(t, "traces/gcdump/"+file+".gcdump"))
		var snapshot table.Snapshot
		must(t, trace.Scan(r, func(row *table.Snapshot) { snapshot = *row }))
		report := reportOf(t, r.Dir())
		if snapshot.Objects != want.objects || snapshot.Bytes != want.bytes || len(report.Findings) > 0 || len(report.Suspects) == 0 || report.Trace.Judgeable {
			t.Errorf("%s: %+v, %+v", file, snapshot, report)
		}
		contains(t, leaktrace(t, 0, "heap", "roots", r.Dir(), want.typeName).Stdout, want.path...)
	}
}

// dumps scripts a program that opens 30 pages between dumps, and if it leaks leaves them subscribed.
func dumps(t *testing.T, leaks bool, describe func(round int) heaptest.Dump) (paths []string) {
	p := heaptest.New()
	changed, subscribe := p.Event("System.EventHandler")
	p.Static("Current", p.New("Shop.Theme", 24, changed))
	for round := range 4 {
		for i := 0; i < 30 && (leaks || round == 0); i++ {
			subscribe(p.New("Shop.Page", 48, p.New("System.Byte[]", 1000)))
		}
		paths = append(paths, write(t, fmt.Sprint(round, ".gcdump"), p.Dump(describe(round))))
	}
	return paths
}

func timeless(int) heaptest.Dump { return heaptest.Dump{} }

func TestDumpsOfOneProcessMakeASeries(t *testing.T) {
	const leak = "leak Shop.Page 120+0/"
	paths := dumps(t, true, timeless)
	report := reportOf(t, paths[0], paths[1:]...)
	contains(t, answers(report)+fmt.Sprint(report.Findings[0].RootPath, report.Notes), leak, "static Current Theme", "in the order given")

	timed := dumps(t, true, func(round int) heaptest.Dump {
		return heaptest.Dump{Process: "shop", PID: 7, Taken: time.Date(2026, 1, 1, round, 0, 0, 0, time.UTC)}
	})
	slices.Reverse(timed)
	contains(t, answers(reportOf(t, timed[0], timed[1:]...)), leak)

	healthy := dumps(t, false, timeless)
	if report := reportOf(t, healthy[0], healthy[1:]...); len(report.Findings) > 0 || !report.Trace.Judgeable {
		t.Errorf("a healthy series gave %+v", report)
	}
	apart := dumps(t, true, func(round int) heaptest.Dump { return heaptest.Dump{Process: "shop", PID: int32(1 + round)} })
	if report := reportOf(t, apart[0], apart[1:]...); len(report.Findings) > 0 || report.Trace.Judgeable {
		t.Errorf("dumps of four processes gave %+v", report)
	}
}

func TestOneDumpHasOnlySuspects(t *testing.T) {
	path := dumps(t, true, timeless)[3]
	report, text := reportOf(t, path), leaktrace(t, 0, "report", path).Stdout
	subscribed := func(s finding.Suspect) bool {
		return s.Kind == finding.Subscribers && s.Thing == "Page" && s.Count == 120
	}
	if len(report.Findings) > 0 || !slices.ContainsFunc(report.Suspects, subscribed) || strings.Contains(text, "no leak found") {
		t.Errorf("got %+v\n%s", report.Suspects, text)
	}
}

func TestASampledDumpIsScaledAndSaysSo(t *testing.T) {
	path := dumps(t, true, func(int) heaptest.Dump { return heaptest.Dump{StandsFor: map[string]float32{"Shop.Page": 2.5}} })[3]
	contains(t, leaktrace(t, 0, "report", path).Stdout, "sampled")
	var types struct {
		Types []struct {
			Name   string
			Counts []int
		}
	}
	must(t, json.Unmarshal([]byte(leaktrace(t, 0, "heap", "types", path, "--format", "json").Stdout), &types))
	contains(t, fmt.Sprint(types), "{Shop.Page [300]}")
}
