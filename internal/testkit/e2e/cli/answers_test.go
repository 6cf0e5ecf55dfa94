package cli_test

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"leaktrace/internal/finding"
	"leaktrace/internal/table"
	"leaktrace/internal/testkit/testenv"
	"leaktrace/trace"
)

func TestKnownAnswers(t *testing.T) {
	const gcHandles = "leak strong 100+0/100 Handles.LeakStrong; leak pinned 10+0/10 Handles.LeakPinned; leak weak 10+0/10 Handles.LeakWeak"
	for file, want := range map[string]string{
		"handles/runner.etl.zip":               "",
		"handles/server.etl.zip":               "leak Event 900+0/900 new_event; leak File 45+0/900 read_invoice",
		"handles/cross-process.etl.zip":        "leak Section 120+0/120 share_section; leak Process 45+0/60 spawn_worker",
		"handles/neighbours.etl.zip":           "leak File 120+0/120 read_invoice; leak Section 30+0/90 share_section; unclear Socket 20+0/20 flush_batch",
		"handles/desktop.etl.zip":              "leak Pen 300+0/300 flush_batch; leak DC 60+0/300 check_access; leak Icon 30+0/30 read_invoice",
		"handles/sawtooth.etl.zip":             "undisposed Event 200+2400/2600 Ops.StatusPoller.Poll",
		"handles/timers.etl.zip":               "leak Timer 60+0/60 LeakExample.DataAnalyzer.Start",
		"dotnet/sawtooth-launched.nettrace":    "undisposed SafeFileHandle 0+800/800 Sawtooth.LeakFile; undisposed SafeWaitHandle 0+400/400 Sawtooth.LeakEvent",
		"dotnet/sawtooth-attached.nettrace":    "undisposed SafeFileHandle 0+800/800; undisposed SafeWaitHandle 0+400/400",
		"dotnet/killed.nettrace":               "undisposed SafeFileHandle 0+600/600; undisposed SafeWaitHandle 0+300/300",
		"dotnet/gchandle-with-stacks.nettrace": gcHandles,
		"dotnet/gchandle-launched.nettrace":    gcHandles,
		"dotnet/timers.nettrace":               "leak Timer 30+0/30 Analyzer.Start",
		"dotnet/inlined.nettrace":              "leak strong 1500+0/1500 Load.SmallHelper",
		"dotnet/dropped.nettrace":              "",
	} {
		t.Run(file, func(t *testing.T) {
			report := reportOf(t, testenv.Shared(t, "traces/"+file), "--symbols", testenv.Shared(t, "symbols"))
			if got := answers(report); got != want {
				t.Errorf("got %s\nwant %s", got, want)
			}
			if complete := !strings.Contains(file, "killed"); report.Trace.Complete != complete {
				t.Errorf("complete = %v", report.Trace.Complete)
			}
		})
	}
}

// The runtime's events, the handles and the stacks in these are those of Microsoft's Windows .NET 10.
func TestTheRuntimesOwnHandlesAreNotThePrograms(t *testing.T) {
	report := func(name string) *finding.Report {
		return reportOf(t, testenv.Shared(t, "traces/wine/"+name+".etl.zip"), "--symbols", testenv.Shared(t, "traces/wine/symbols"))
	}
	for name, want := range map[string]string{
		"waits-bug":            "undisposed Event 22+213/235 Service.Signal; undisposed Key 22+213/235 Service.ReadSetting",
		"waits-raw":            "leak Event 234+0/234 Service.Notify",
		"web-bug":              "leak File 202+0/202 Program.Main",
		"request-thread-bug":   "leak Thread 96+0/96 Exporter.StartWriter",
		"watcher-bug":          "undisposed File 4+49/53 JobRunner.Watch",
		"forms-fixed":          "",
		"web-fixed":            "",
		"request-thread-fixed": "",
	} {
		if r := report(name); answers(r) != want || r.MissingSymbols != nil {
			t.Errorf("%s: got %s\nwant %s\nmissing symbols: %+v", name, answers(r), want, r.MissingSymbols)
		}
	}
	if call := report("waits-raw").Findings[0].Call; call != "CreateEventW" {
		t.Errorf("the P/Invoke reads %s", call)
	}
}

func TestKnownDetails(t *testing.T) {
	report := func(file string, flags ...string) *finding.Report {
		return reportOf(t, testenv.Shared(t, "traces/"+file), append(flags, "--symbols", testenv.Shared(t, "symbols"))...)
	}
	server := report("handles/server.etl.zip", "--all")
	contains(t, answers(server), "plateau Semaphore 64+0/64 grow_pool", "plateau Key 1+0/1 load_settings",
		"balanced Event 0+0/900 new_event", "balanced Token 0+0/", "balanced Section 0+0/900")
	contains(t, fmt.Sprint(server.Findings[0].Caller, server.Findings[1].Names), "begin_session", `Orders\inbox\faktură-0.xml`)

	cross := report("handles/cross-process.etl.zip").Findings
	contains(t, fmt.Sprint(cross[0].Process, " ", cross[0].PID, cross[1].Names), "broker.exe 5120", "[{worker.exe (exited) 45}]")

	neighbours := report("handles/neighbours.etl.zip").Findings
	contains(t, fmt.Sprint(cross[0].OtherProcess, neighbours[1].Evidence, neighbours[2].OtherProcess),
		"orders.exe (pid 4312)", "closed by worker.exe", "30 of these match one that exited first, with status 1", "updater.exe (20 processes)")

	timers := report("handles/timers.etl.zip").Findings[0]
	contains(t, fmt.Sprint(timers.Evidence, timers.Parts), "4 Event + 1 Thread each", "[{thread Thread 60} {handle Event 240} {handle Thread 60}]")
	contains(t, report("dotnet/timers.nettrace").Findings[0].Evidence, "29 pool threads")
	contains(t, report("handles/sawtooth.etl.zip").Findings[0].Evidence, "after 6 collections", "up to 400")

	contains(t, fmt.Sprint(report("dotnet/inlined.nettrace").Coverage[0].NotChecked), "no garbage collection ran")
	if lost := report("dotnet/dropped.nettrace").Trace.LostEvents; lost != 985884 {
		t.Errorf("lost events = %d", lost)
	}
	if !report("dotnet/gchandle-launched.nettrace").Findings[0].Inferred || report("dotnet/gchandle-with-stacks.nettrace").Findings[0].Inferred {
		t.Error("only the site taken from an allocation is inferred")
	}
}

func TestOwnAndLibraryMoveTheSite(t *testing.T) {
	file := testenv.Shared(t, "traces/dotnet/sawtooth-launched.nettrace")
	contains(t, answers(reportOf(t, file, "--library", "Sawtooth.Leak*")), "SafeFileHandle 0+800/800 Sawtooth.Main")
	contains(t, answers(reportOf(t, file, "--own", "System.IO.FileStream")), "System.IO.FileStream..ctor")
}

func TestRecordingsWithoutHandleEventsSaySo(t *testing.T) {
	for file, records := range map[string]int64{
		"net.4.5.2.x64.etl.zip": 179474, "diskio.etl": 11096, "gcevents.etl.zip": 71, "gcrundownevents.etl.zip": 112,
		"SelfDescribingSingleEvent.etl": 23, "smallEtlFile.etl": 2, "powershell.etl": 114,
		"eventpipe-dotnetcore3.0-win-x64-objver4.nettrace.zip": 105540,
	} {
		dir := filepath.Join(t.TempDir(), "trace")
		text := leaktrace(t, 0, "import", testenv.Shared(t, "traces/windows/"+file), "-o", dir).Stdout
		contains(t, text, "no handle events", "leaktrace record")
		if got := reportOf(t, dir).Trace; got.Records != records || got.Judgeable || strings.Contains(text, "no leak found") {
			t.Errorf("%s: %+v\n%s", file, got, text)
		}
	}
}

// The duration runs to the last record, even one of a provider that leaktrace does not decode.
func TestDurationsOfRealRecordings(t *testing.T) {
	for file, want := range map[string]int64{"powershell.etl": 137_421_398_200, "diskio.etl": 26_280_341_700} {
		if got := reportOf(t, testenv.Shared(t, "traces/windows/"+file)).Trace.DurationNanos; got != want {
			t.Errorf("%s lasts %d ns, want %d", file, got, want)
		}
	}
}

func TestRealFrameworkRecording(t *testing.T) {
	r := imported(t, testenv.Shared(t, "traces/windows/net.4.5.2.x64.etl.zip"))
	var gcs, started, ticks, objects, finalized int64
	named := map[table.StackID]bool{}
	var namedTicks int64
	must(t, trace.Scan(r, func(*table.GC) { gcs++ }))
	must(t, trace.Scan(r, func(f *table.Finalization) { finalized += f.Count }))
	must(t, trace.Scan(r, func(f *table.Frame) { named[f.Stack] = named[f.Stack] || f.Function != "" && f.Own }))
	must(t, trace.Scan(r, func(row *table.Thread) {
		if row.Op == table.OpStart && row.Stack != 0 && row.CreatorTID != 0 {
			started++
		}
	}))
	must(t, trace.Scan(r, func(a *table.Allocation) {
		if ticks += a.Count; a.Type == "System.Object" {
			objects += a.Count
		}
		if named[a.Stack] {
			namedTicks += a.Count
		}
	}))
	if got, want := []int64{gcs, started, ticks, objects, finalized}, []int64{264, 9, 10382, 10351, 54}; !slices.Equal(got, want) {
		t.Errorf("collections, thread starts, ticks, of System.Object, finalizations = %v, want %v", got, want)
	}
	if namedTicks < objects {
		t.Errorf("only %d allocation ticks have a managed name of the program's", namedTicks)
	}
}
