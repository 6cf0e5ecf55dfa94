//go:build linux && amd64

package wine

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"leaktrace/internal/analyze/judge"
	"leaktrace/internal/finding"
	"leaktrace/internal/table"
	"leaktrace/internal/testkit/winetest"
)

// expectFindings checks that the trace is whole and that its report lists exactly these findings.
func (m machine) expectFindings(want ...string) finding.Report {
	m.Helper()
	report := m.report()
	var got []string
	for _, f := range report.Findings {
		// Whether a small leak falls within its process's first second depends on how fast Wine starts it.
		if f.Reason == judge.FirstSecond {
			f.Verdict = finding.Leak
		}
		got = append(got, summary(f))
	}
	slices.Sort(got)
	slices.Sort(want)
	if diff := cmp.Diff(want, got); diff != "" {
		m.Errorf("findings (-want +got):\n%s", diff)
	}
	if !report.Trace.Complete || report.Trace.LostEvents != 0 || report.Trace.Source != m.source {
		m.Errorf("trace: %+v, notes: %q", report.Trace, report.Notes)
	}
	m.expectNoSession()
	return report
}

// leaks are the findings for a process that did so many rounds of work.
func leaks(process string, rounds int) []string {
	return []string{
		fmt.Sprintf("%s.exe: leak of %d Event at leak_event", process, rounds),
		fmt.Sprintf("%s.exe: leak of %d Semaphore at leak_semaphore", process, rounds/3),
	}
}

func TestLaunchFollowsChildrenAndNoOneElse(t *testing.T) {
	m := newMachine(t)
	bystander := m.start("bystander", "traced", "240", "work", "30")
	bystander.await("waiting for tracing")
	recording := m.record(launch("leaky", "work", "90", "spawn", "work 60", "await", "end")...)
	bystander.wait(0)
	m.release("end")
	recording.wait(0).expect("leaky.exe", "Semaphore")

	report := m.expectFindings(append(leaks("leaky", 90), leaks("leaky", 60)...)...)
	for _, f := range report.Findings {
		if f.Type == "Semaphore" && (len(f.Names) != 1 || !strings.HasSuffix(f.Names[0].Name, `\leaky-semaphore`)) {
			t.Errorf("names: %v", f.Names)
		}
	}
	if !slices.ContainsFunc(rows[table.Module](m), func(module table.Module) bool {
		return module.Path == winetest.DOSPath(program("leaky")) && module.PDBGUID != "" && module.TimeStamp != 0
	}) {
		t.Error("leaky.exe is not stored with its DOS path and identity")
	}
}

func TestCommandsFailureIsNotHidden(t *testing.T) {
	m := newMachine(t)
	m.record(launch("leaky", "exit", "42")...).wait(1).expect("42")
	m.expectFindings()
}

func TestPIDEndsWithItsProcessAndListsOlderHandles(t *testing.T) {
	m := newMachine(t)
	target := m.start("leaky", "work", "21", "traced", "240", "work", "60")
	m.record("--pid", target.await(`waiting for tracing as (\d+)`)).wait(0)
	report := m.expectFindings(leaks("leaky", 60)...)
	if !slices.ContainsFunc(report.Older, func(o finding.Older) bool { return o.Type == "Semaphore" && o.Count == 7 }) {
		t.Errorf("older handles: %+v", report.Older)
	}
}

func TestNameTakesLaterInstancesUntilCtrlC(t *testing.T) {
	m := newMachine(t)
	first := m.start("leaky", "traced", "240", "await", "repro", "work", "30", "await", "never")
	first.await("waiting for tracing")
	recording := m.record("--name", "LEAKY")
	first.await("waiting for repro")
	m.start("leaky", "work", "60").wait(0)
	m.start("bystander", "work", "90").wait(0)
	// Work at the very moment of an attach would rightly be taken for the end of a start-up.
	m.release("repro")
	first.await("waiting for never")
	m.pressCtrlC()
	recording.wait(0)
	m.expectFindings(append(leaks("leaky", 30), leaks("leaky", 60)...)...)
}

func TestAllTakesEveryProcessButTheTracer(t *testing.T) {
	m := newMachine(t)
	recording := m.record("--all")
	m.start("leaky", "traced", "240", "work", "30").wait(0)
	m.start("bystander", "work", "60").wait(0)
	m.start("leaktrace", "snapshot").wait(1).expect("every .NET process")
	m.pressCtrlC()
	recording.wait(0)
	m.expectFindings(append(leaks("leaky", 30), leaks("bystander", 60)...)...)
}

func TestDurationLeavesTheCommandRunning(t *testing.T) {
	m := newMachine(t)
	defer m.release("end")
	m.record(append([]string{"--duration", "2s"}, launch("leaky", "await", "end")...)...).wait(0).expect("still running")
	m.expectFindings()
}

func TestTypesAreFilteredInTheKernelOrFailingThatHere(t *testing.T) {
	var records []int64
	for _, failure := range []string{"", "NtSetSystemInformation=87"} {
		m := newMachine(t)
		m.with("STANDIN_FAIL=" + failure).record(append([]string{"--types", "semaphore,Key"}, launch("leaky", "work", "300")...)...).wait(0)
		records = append(records, m.expectFindings("leaky.exe: leak of 100 Semaphore at leak_semaphore").Trace.Records)
	}
	if records[0]+900 > records[1] {
		t.Errorf("%d records with the kernel's filter, %d without", records[0], records[1])
	}
}

func TestNativeCallSetsTheMaskIfTheDocumentedOneDoesNot(t *testing.T) {
	m := newMachine(t)
	m.with("STANDIN_QUIRKS=native-mask-only").record(launch("leaky", "work", "30")...).wait(0)
	m.expectFindings(leaks("leaky", 30)...)
}

func TestMarkAndReportReachAQuietRunningRecording(t *testing.T) {
	m := newMachine(t)
	recording := m.record(launch("leaky", "work", "30", "await", "end")...)
	recording.await("waiting for end")
	m.start("leaktrace", "mark", "after the work").wait(0)
	// Nothing follows the work, so only the clock can move it through the window.
	eventually(t, "the work to be stored", func() bool {
		return slices.ContainsFunc(m.report().Findings, func(f finding.Finding) bool { return f.Type == "Event" && f.Outstanding == 30 })
	})
	m.release("end")
	recording.wait(0)
	if marks := m.expectFindings(leaks("leaky", 30)...).Marks; len(marks) != 1 || marks[0].Name != "after the work" {
		t.Errorf("marks: %v", marks)
	}
}
