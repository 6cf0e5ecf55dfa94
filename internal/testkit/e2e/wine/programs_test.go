//go:build linux && amd64

package wine

import (
	"fmt"
	"slices"
	"strconv"
	"testing"

	"leaktrace/internal/finding"
	"leaktrace/internal/table"
	"leaktrace/internal/testkit/recordings"
)

// counted says, for each run of a program with a bug, where the program prints how much it did,
// and how many each finding must then count, by the function of its site.
var counted = map[string]struct {
	pattern string
	want    func(printed int64) map[string]int64
}{
	"windows/waits.bug":  {`(\d+) requests`, func(n int64) map[string]int64 { return map[string]int64{"Service.Signal": n, "Service.ReadSetting": n} }},
	"windows/waits.kept": {`(\d+) requests`, func(n int64) map[string]int64 { return map[string]int64{"Service.Signal": n, "Service.ReadSetting": n} }},
	"windows/waits.raw":  {`(\d+) requests`, func(n int64) map[string]int64 { return map[string]int64{"Service.Notify": n} }},
	"windows/web.bug":    {`(\d+) answers`, func(n int64) map[string]int64 { return map[string]int64{"Program.Main": n} }},
	"windows/wpf.bug":    {`(\d+) updates`, func(n int64) map[string]int64 { return map[string]int64{"Ticker.Update": n} }},
	"dotnet/watcher.bug": {`(\d+) jobs`, func(n int64) map[string]int64 { return map[string]int64{"JobRunner.Watch": n} }},
	// Each request exports 25 characters.
	"dotnet/request-thread.bug": {`(\d+) characters`, func(n int64) map[string]int64 { return map[string]int64{"Exporter.StartWriter": n / 25} }},
	// Every fourth tick shows a form, which has one button. GDI+ objects are counted only as they are finalized.
	"windows/forms.bug": {`(\d+) ticks`, func(n int64) map[string]int64 {
		return map[string]int64{"Dashboard.DrawBadge": n, "Dashboard.ShowDetails": n / 4 * 2}
	}},
}

// killedByWine is a run whose threads now and then get an exception from BlockingCollection. On .NET 8, Wine 8 then
// overflows the thread's stack and kills it, traced or not, so the thread's GC handles really are left behind.
const killedByWine = "dotnet/request-thread.fixed.wine.launch.net8"

// Each program is launched with no flags, as a user would.
func TestRealProgramsGetTheirLinesAndCounts(t *testing.T) {
	cases, err := recordings.Cases()
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range cases {
		_, chosen := counted[c.Program.Name()+".bug"]
		sdk, known := map[recordings.Variant]string{recordings.Usual: "dotnet10", recordings.Dotnet8: "dotnet8"}[c.Variant]
		if !chosen || !known || c.System != recordings.Wine || c.Way != recordings.Launch || c.Name() == killedByWine {
			continue
		}
		t.Run(c.Name(), func(t *testing.T) {
			m := newMachine(t)
			recording := m.record("--", m.install(sdk, recordings.SourcePath(c.Program.Source)), c.Run.Name, "10").wait(0)
			report := m.report()
			if outcome, err := c.Score(&report); outcome != recordings.Right {
				t.Errorf("the report is %s; error %v", outcome, err)
			}
			if count, hasBug := counted[c.Program.Name()+"."+c.Run.Name]; hasBug {
				printed, _ := strconv.ParseInt(recording.await(count.pattern), 10, 64)
				m.expectCounts(report, count.want(printed))
			}
			m.expectSnapshotsThroughout(report)
		})
	}
}

func (m machine) expectCounts(report finding.Report, want map[string]int64) {
	m.Helper()
	for function, n := range want {
		exact := func(f finding.Finding) bool {
			return len(f.Stack) > 0 && f.Stack[0].Function == function && f.Outstanding+f.Finalized == n
		}
		if !slices.ContainsFunc(report.Findings, exact) {
			m.Errorf("no finding counts %d at %s", n, function)
		}
	}
}

func (m machine) expectSnapshotsThroughout(report finding.Report) {
	m.Helper()
	var times []string
	var last int64
	for _, s := range rows[table.Snapshot](m) {
		times, last = append(times, fmt.Sprintf("%.1f s", float64(s.Nanos)/1e9)), s.Nanos
	}
	if len(times) < 5 || last < report.Trace.DurationNanos/2 {
		m.Errorf("in %.1f s there were snapshots at %v", float64(report.Trace.DurationNanos)/1e9, times)
	}
}
