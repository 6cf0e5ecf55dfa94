//go:build linux && amd64

package wine

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"leaktrace/internal/finding"
	"leaktrace/internal/table"
	"leaktrace/internal/testkit/dotnettest"
	"leaktrace/internal/testkit/winetest"
)

// These tests record Microsoft's Windows runtime, running a program whose counts are exact.

// noBackgroundJIT keeps every stack whole. One that is cut short inside a function which two lines call counts for neither.
const noBackgroundJIT = "DOTNET_TieredCompilation=0"

func (m machine) install(sdk, source string) string {
	m.Helper()
	executable, err := prefix.Install(sdk, source)
	if err != nil {
		m.Fatal(err)
	}
	return executable
}

func onEachRuntime(t *testing.T, test func(m machine, steps string)) {
	for _, sdk := range dotnettest.SDKs {
		t.Run(sdk, func(t *testing.T) {
			m := newMachine(t).with(noBackgroundJIT)
			test(m, m.install(sdk, dotnettest.Steps()))
		})
	}
}

// This is the one live test of ETW that is not left to .ci/long.
func TestRealRuntimeLeaksThroughAPInvoke(t *testing.T) {
	m := bootMachine(t).with(noBackgroundJIT)
	m.record("--no-snapshots", "--", m.install("dotnet10", dotnettest.Steps()), "threads", "40", "raw", "10").wait(0).expectNot("No symbols")
	report := m.expectFindings("steps.exe: leak of 400 Event at Steps.Raw")
	if len(report.Findings) == 1 && (report.Findings[0].Call != "CreateEventW" || report.Findings[0].Stack[0].Position() != "steps.cs:92") {
		t.Errorf("it calls %s at %s", report.Findings[0].Call, report.Findings[0].Stack[0].Position())
	}
}

// The runtime makes two empty GC handles for each thread, and on .NET 8 no frame lies between those and the program's line.
func TestEmptyGCHandlesAreTheProgramsOnlyIfItAskedForThem(t *testing.T) {
	onEachRuntime(t, func(m machine, steps string) {
		m.record("--no-snapshots", "--", steps, "threads", "40", "empty", "5").wait(0)
		m.expectFindings("steps.exe: leak of 200 strong at Steps.PinLater")
	})
}

// workFindings are those of five rounds of work. Over EventPipe, only a launch sees the allocations that place them.
func workFindings(process, via string, launched bool) []string {
	switch {
	case via == "etw":
		return []string{process + ".exe: undisposed of 200 Event at Steps.Drop", process + ".exe: leak of 200 strong at Steps.Pin"}
	case launched:
		return []string{"steps: undisposed of 200 SafeWaitHandle at Steps.Drop", "steps: leak of 200 strong at Steps.Pin"}
	}
	return []string{"steps: undisposed of 200 SafeWaitHandle at no site", "steps: leak of 200 strong at no site"}
}

func forEachSource(t *testing.T, test func(m machine, via, steps string)) {
	for _, via := range []string{"etw", "eventpipe"} {
		t.Run(via, func(t *testing.T) {
			onEachRuntime(t, func(m machine, steps string) {
				m.source = via
				test(m, via, steps)
			})
		})
	}
}

func TestRealRuntimeByLaunch(t *testing.T) {
	forEachSource(t, func(m machine, via, steps string) {
		m.record("--via", via, "--allocations", "exact", "--no-snapshots", "--", steps, "threads", "40", "work", "5").wait(0)
		m.expectFindings(workFindings("steps", via, true)...)
	})
}

func TestRealRuntimeByPID(t *testing.T) {
	forEachSource(t, func(m machine, via, steps string) {
		target := m.run(steps, "traced", "-", "work", "5")
		m.record("--via", via, "--pid", target.await(`waiting for tracing as (\d+)`)).wait(0)
		m.expectFindings(workFindings("steps", via, false)...)
	})
}

func TestRealRuntimeByTheNameOfItsExecutable(t *testing.T) {
	forEachSource(t, func(m machine, via, steps string) {
		m.recordByName(via, m.run(steps, "traced", "-", "work", "5", "await", "end"))
		m.expectFindings(workFindings("steps", via, false)...)
	})
}

func TestRealRuntimeByTheNameOfItsEntryAssembly(t *testing.T) {
	forEachSource(t, func(m machine, via, steps string) {
		m.recordByName(via, m.run(winetest.Dotnet, strings.TrimSuffix(steps, ".exe")+".dll", "traced", "-", "work", "5", "await", "end"))
		m.expectFindings(workFindings("dotnet", via, false)...)
	})
}

func (m machine) recordByName(via string, target *process) {
	target.await("waiting for tracing")
	recording := m.record("--via", via, "--name", "Steps")
	target.await("waiting for end")
	m.pressCtrlC()
	recording.wait(0)
}

func TestANameThatMatchesNothingSaysSo(t *testing.T) {
	m := newMachine(t)
	recording := m.record("--name", "absent")
	recording.await("Recording to")
	m.start("leaky", "work", "30").wait(0)
	m.pressCtrlC()
	recording.wait(1).expect(`no process named "absent" ran`).expectNot("handle events")
	if report := m.report(); report.Trace.Judgeable || !strings.Contains(report.Notes[0], `No process named "absent"`) {
		t.Errorf("notes: %q", report.Notes)
	}
}

func TestRealTimersArriveWithTheStackThatStartedThem(t *testing.T) {
	forEachSource(t, func(m machine, via, steps string) {
		m.record("--via", via, "--", steps, "timer", "7").wait(0)
		started := func(timer table.Timer) bool {
			inStartTimer := func(f table.Frame) bool { return f.Stack == timer.Stack && f.Function == "Steps.StartTimer" }
			return timer.Firings >= 7 && slices.ContainsFunc(rows[table.Frame](m), inStartTimer)
		}
		if timers := rows[table.Timer](m); !slices.ContainsFunc(timers, started) {
			m.Errorf("timers: %+v", timers)
		}
	})
}

func TestRealSnapshotsHoldEveryObject(t *testing.T) {
	forEachSource(t, func(m machine, via, steps string) {
		recording := m.record("--via", via, "--no-snapshots", "--", steps, "work", "5", "await", "end")
		recording.await("waiting for end")
		m.start("leaktrace", "snapshot").wait(0)
		m.release("end")
		recording.wait(0)
		m.start("leaktrace", "heap", "types", "trace").wait(0).await(`(?m)^ *200 .*\bPage$`)
		if snapshots := rows[table.Snapshot](m); len(snapshots) != 1 || !snapshots[0].Complete {
			m.Errorf("snapshots: %+v", snapshots)
		}
	})
}

// The stand-in holds the runtime in its start-up until it has been asked for its heap, which it then ignores.
func TestASnapshotThatAStartingRuntimeIgnoresIsAskedForAgain(t *testing.T) {
	onEachRuntime(t, func(m machine, steps string) {
		recording := m.with("STANDIN_QUIRKS=slow-runtime").record("--no-snapshots", "--", steps, "await", "end")
		recording.await("the runtime is starting")
		m.start("leaktrace", "snapshot").wait(0)
		m.release("end")
		recording.wait(0)
		if snapshots := rows[table.Snapshot](m); len(snapshots) == 0 || !snapshots[0].Complete {
			m.Errorf("snapshots: %+v", snapshots)
		}
	})
}

func summary(f finding.Finding) string {
	site := "no site"
	if len(f.Stack) > 0 {
		site = f.Stack[0].Function
	}
	return fmt.Sprintf("%s: %s of %d %s at %s", f.Process, f.Verdict, f.Outstanding+f.Finalized, f.Type, site)
}
