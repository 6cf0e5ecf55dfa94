//go:build linux && amd64

package wine

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"leaktrace/internal/table"
)

// These tests play Windows as its documents and sources describe it, both ways where they differ.

func TestGUIObjectsSurviveTheCleanUpAtExit(t *testing.T) {
	for _, quirk := range []string{"", "late-teardown"} {
		m := newMachine(t)
		m.with("STANDIN_QUIRKS=" + quirk).record(launch("leaky", "draw", "60")...).wait(0).expect("60 of 60 never deleted")
		m.expectFindings("leaky.exe: leak of 60 Pen at leak_pen", "leaky.exe: leak of 60 Accelerator at leak_keys")
	}
}

func TestARefusedProviderIsOnlyAGapInCoverage(t *testing.T) {
	m := newMachine(t)
	m.with("STANDIN_FAIL=EnableTraceEx2=1450").record(launch("leaky", "work", "30")...).wait(0)
	if gaps := fmt.Sprint(m.expectFindings(leaks("leaky", 30)...).Coverage[0].NotChecked); !strings.Contains(gaps, "GDI objects their events were refused") {
		t.Errorf("not checked: %s", gaps)
	}
}

func TestSnapshotOfAnOrphanWithNoHeaderBesideAFullSession(t *testing.T) {
	m := newMachine(t).with("STANDIN_QUIRKS=no-header,full-neighbour")
	recording := m.record(append([]string{"--no-snapshots"}, launch("managed", "leave", "work 2 await end")...)...)
	recording.await("waiting for end")
	recording.await("left managed.exe .* so the recording goes on")
	m.start("leaktrace", "snapshot").wait(0)
	m.release("end")
	recording.wait(0)
	m.expectFindings(managedLeaks(2)...)
	if snapshots := rows[table.Snapshot](m); len(snapshots) != 1 || !snapshots[0].Complete {
		t.Errorf("snapshots: %+v", snapshots)
	}
	if !slices.ContainsFunc(rows[table.Method](m), func(m table.Method) bool { return m.TypeName == "System.Threading.Thread" }) {
		t.Error("the exit listed no precompiled method")
	}
}

func TestWhatAFailedCommandLeavesRunningIsNamed(t *testing.T) {
	m := newMachine(t)
	defer m.release("end")
	m.record(launch("leaky", "leave", "await end", "sleep", "2000", "exit", "3")...).wait(1).expect("No verdict", "which left leaky.exe (pid")
}

func TestAnOldFrameworkNamesItsTypesAgain(t *testing.T) {
	m := newMachine(t)
	target := m.with("STANDIN_QUIRKS=old-framework").start("managed", "await", "go", "work", "1")
	recording := m.record("--pid", target.await(`waiting for go as (\d+)`))
	target.await("start rundown")
	m.release("go")
	recording.wait(0)
	if finalized := rows[table.Finalization](m); len(finalized) != 1 || !strings.HasSuffix(finalized[0].Type, "SafeWaitHandle") {
		t.Errorf("finalized: %+v", finalized)
	}
}

func TestARuntimeThatLoadsAfterTheAttach(t *testing.T) {
	m := newMachine(t)
	target := m.start("managed", "late", "load", "await", "go", "work", "3")
	recording := m.record("--pid", target.await(`waiting for load as (\d+)`))
	recording.await("Recording to")
	m.release("load")
	target.await("start rundown")
	target.await(": 0x414b00bb")
	m.release("go")
	recording.wait(0)
	m.expectFindings(managedLeaks(3)...)
}

func TestANameOutsideASCII(t *testing.T) {
	m := newMachine(t)
	recording := m.record("--name", "Büro")
	m.start("büro", "traced", "240", "work", "30").wait(0)
	m.pressCtrlC()
	recording.wait(0)
	m.expectFindings(leaks("büro", 30)...)
}

func TestAHeldManifestDelaysAReaderAndEndsNothing(t *testing.T) {
	m := newMachine(t)
	recording := m.record(launch("leaky", "work", "30", "await", "end")...)
	recording.await("waiting for end")
	holder := m.start("bystander", "hold", `trace\manifest.json`)
	holder.await("holding")
	m.report()
	holder.wait(0)
	m.release("end")
	recording.wait(0)
	m.expectFindings(leaks("leaky", 30)...)
}

// The second Ctrl-C comes during the snapshot at the stop.
func TestASecondCtrlCLeavesNoSession(t *testing.T) {
	m := newMachine(t)
	defer m.release("end")
	recording := m.with("STANDIN_QUIRKS=slow-dump").record(append([]string{"--snapshot"}, launch("managed", "work", "1", "await", "end")...)...)
	recording.await("waiting for end")
	m.pressCtrlC()
	recording.await(": 0x41fb00bb")
	m.pressCtrlC()
	recording.wait(1)
	m.expectNoSession()
}

func TestAProgramWithNoConsoleIsNotWaitedFor(t *testing.T) {
	m := newMachine(t)
	defer m.release("end")
	recording := m.record(launch("windowed", "await", "end")...)
	recording.await("waiting for end")
	m.pressCtrlC()
	recording.wait(0).expect("is still running")
}

func TestMinGWsDWARFGivesTheLineAndItsImportsTheCall(t *testing.T) {
	m := newMachine(t)
	m.record(launch("dwarf", "work", "30")...).wait(0)
	event := m.expectFindings(leaks("dwarf", 30)...).Findings[0]
	if !strings.HasSuffix(event.Stack[0].File, "leaky.c") || event.Stack[0].Line == 0 || event.Call != "CreateEventW" {
		t.Errorf("got %+v, calling %s", event.Stack[0], event.Call)
	}
}
