//go:build linux && amd64

package wine

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"leaktrace/internal/finding"
	"leaktrace/internal/table"
	"leaktrace/internal/testkit/winetest"
)

func TestEachRefusalNamesItsCauseAndLeavesNothing(t *testing.T) {
	command := launch("leaky", "await", "never")
	for name, c := range map[string]struct {
		env       string
		arguments []string
		phrases   []string
	}{
		"not elevated":           {"STANDIN_QUIRKS=not-elevated", command, []string{"Run as administrator", "--via eventpipe"}},
		"name taken":             {"STANDIN_FAIL=StartTraceW=183", command, []string{"logman stop leaktrace -ets"}},
		"bad length":             {"STANDIN_FAIL=StartTraceW=24", command, []string{"starting the trace session", "StartTraceW"}},
		"bad parameter":          {"STANDIN_FAIL=StartTraceW=87", command, []string{"starting the trace session", "StartTraceW"}},
		"no control":             {"STANDIN_FAIL=ControlTraceW=87", command, []string{"logman stop", "ControlTraceW"}},
		"no consumer":            {"STANDIN_FAIL=OpenTraceW=161", command, []string{"connecting", "OpenTraceW"}},
		"session vanished":       {"STANDIN_FAIL=ProcessTrace=4201", command, []string{"connecting", "ProcessTrace"}},
		"no stacks":              {"STANDIN_FAIL=TraceSetInformation=50", command, []string{"call stacks", "TraceSetInformation"}},
		"denied though elevated": {"STANDIN_FAIL=StartTraceW=5", command, []string{"starting the trace session", "StartTraceW"}},
		"no handle mask":         {"STANDIN_FAIL=NtSetSystemInformation=87 STANDIN_QUIRKS=native-mask-only", command, []string{"switching on handle events"}},
		"no such pid":            {"", []string{"--pid", "999996"}, []string{"no process has the id 999996"}},
		"no such program":        {"", []string{"--", "absent.exe"}, []string{"cannot start", "absent.exe"}},
		"no such type":           {"", []string{"--all", "--types", "Evnet"}, []string{`"Evnet"`, "Event, File"}},
		"path for a name":        {"", []string{"--name", `C:\a.exe`}, []string{"without its folder"}},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t)
			defer m.release("never")
			m.with(strings.Fields(c.env)...).record(c.arguments...).wait(1).expect(c.phrases...).expectNot("waiting for never")
			m.expectNoSession()
			if left, _ := os.ReadDir(filepath.Join(m.dir, "trace")); len(left) > 0 {
				t.Errorf("the trace folder holds %v", left)
			}
		})
	}
}

func (m machine) fillLoggerSlots() {
	m.start("leaky", "logger", "one", "logger", "two", "logger", "three", "logger", "four", "logger", "five", "logger", "WPR_initiated").
		wait(0).expect("logger WPR_initiated: 0")
}

func TestNoFreeSlotNamesTheHolders(t *testing.T) {
	m := newMachine(t)
	m.fillLoggerSlots()
	m.record("--all").wait(1).expect("no logger slot is free", "logman stop", "WPR_initiated")
}

func TestRunningSessionIsLeftAloneAndAKilledOnesIsStopped(t *testing.T) {
	m := newMachine(t)
	defer m.release("end")
	first := m.start("leaktrace", append([]string{"record", "-o", "first"}, launch("leaky", "await", "end")...)...)
	first.await("waiting for end")
	m.record("--all").wait(1).expect("another leaktrace is recording")

	eventually(t, "the helper", m.hasHelper)
	first.kill()
	eventually(t, "the helper's end", func() bool { return !m.hasHelper() })
	m.expectNoSession()
}

// hasHelper looks for a leaktrace with no arguments.
func (m machine) hasHelper() bool {
	commands, _ := filepath.Glob("/proc/*/cmdline")
	return slices.ContainsFunc(commands, func(path string) bool {
		command, _ := os.ReadFile(path)
		return strings.TrimRight(string(command), "\x00 ") == winetest.DOSPath(program("leaktrace"))
	})
}

func TestAnOrphanedSessionIsReclaimed(t *testing.T) {
	m := newMachine(t)
	m.start("leaky", "logger", "leaktrace").wait(0)
	m.record(launch("leaky", "work", "30")...).wait(0).expect("an earlier leaktrace had left running")
	m.expectFindings(leaks("leaky", 30)...)
}

func TestSessionStoppedFromOutsideIsSavedAsIncomplete(t *testing.T) {
	m := newMachine(t)
	recording := m.record("--name", "leaky")
	recording.await("Recording to")
	m.start("leaky", "work", "30", "stop", "leaktrace").wait(0)
	recording.wait(0).expect("Something other than leaktrace stopped")
	if report := m.report(); report.Trace.Complete || len(report.Findings) != 2 {
		t.Errorf("trace: %+v, %d findings", report.Trace, len(report.Findings))
	}
}

// The stand-in's stop takes ten minutes here, so the test ends only if leaktrace gives up on it.
func TestConsoleCloseSavesWhatThereIs(t *testing.T) {
	m := newMachine(t)
	defer m.release("end")
	recording := m.with("STANDIN_QUIRKS=slow-stop").record(launch("leaky", "work", "30", "sleep", "1500", "await", "end")...)
	recording.await("waiting for end")
	m.start("leaky", "signal", "2").wait(0)
	recording.wait(0)
	report := m.report()
	if report.Trace.Complete || !slices.ContainsFunc(report.Findings, func(f finding.Finding) bool { return f.Outstanding == 30 }) {
		t.Errorf("trace: %+v, findings: %+v", report.Trace, report.Findings)
	}
}

func TestLossIsCountedWhileRecordingAndIsNoLeak(t *testing.T) {
	m := newMachine(t)
	recording := m.with("STANDIN_QUIRKS=few-buffers").record(launch("leaky", "flood", "1e9", "0.0005", "await", "end")...)
	recording.await("waiting for end")
	eventually(t, "the loss to be stored", func() bool { return m.report().Trace.LostEvents > 0 })
	m.release("end")
	recording.wait(0).expect("The recording lost ")

	report, stored := m.report(), int64(0)
	for _, loss := range rows[table.Loss](m) {
		stored += loss.Events
	}
	// The flood is of 501,750 records, and leaktrace's own handles add some.
	if sent := report.Trace.Records + report.Trace.LostEvents; stored != report.Trace.LostEvents || sent < 501_750 || sent > 550_000 {
		t.Errorf("trace: %+v, %d in the losses table", report.Trace, stored)
	}
	for _, f := range report.Findings {
		if f.Verdict == finding.Leak {
			t.Errorf("lost closes read as a leak: %+v", f)
		}
	}
}

func TestMovingCountWithNoEventsIsReported(t *testing.T) {
	m := newMachine(t)
	var work []string
	for range 20 {
		work = append(work, "work", "60", "sleep", "1000")
	}
	m.with("STANDIN_QUIRKS=silent").record(launch("leaky", work...)...).wait(0).expect("Tracing is not working").expectNot("o leak found")
}
