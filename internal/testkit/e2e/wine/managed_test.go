//go:build linux && amd64

package wine

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"leaktrace/internal/table"
)

// managedLeaks are the findings for the scripted .NET Framework program after so many rounds.
func managedLeaks(rounds int) []string {
	return []string{
		fmt.Sprintf("managed.exe: undisposed of %d Event at Ops.StatusPoller.Poll", 40*rounds),
		fmt.Sprintf("managed.exe: leak of %d strong at Ops.Interop.Register", 40*rounds),
	}
}

// These tests play what no real runtime here can show: .NET Framework, 32-bit processes, and what a runtime was asked for.

func TestFrameworkSitesAreNamed(t *testing.T) {
	// The runtime walks no stack for a GC handle, so only the kernel's names its site.
	withoutKernelStacks := []string{managedLeaks(5)[0], "managed.exe: leak of 200 strong at no site"}
	for quirks, want := range map[string][]string{
		"wow64": managedLeaks(5), "no-stack-items": withoutKernelStacks, "no-stack-items,wow64": withoutKernelStacks,
	} {
		t.Run(quirks, func(t *testing.T) {
			m := newMachine(t)
			m.with("STANDIN_QUIRKS=" + quirks).record(append([]string{"--no-snapshots"}, launch("managed", "work", "5")...)...).wait(0).expect(": 0x416b00bb")
			report := m.expectFindings(want...)
			if a := report.Allocations; len(a) != 1 || a[0].Type != "Ops.Page" || !strings.HasSuffix(a[0].Site, "Ops.Pages.Open") {
				t.Errorf("allocations: %+v", a)
			}
			if gcs := rows[table.GC](m); len(gcs) != 5 {
				t.Errorf("%d collections", len(gcs))
			}
		})
	}
}

func TestAllocationsFlag(t *testing.T) {
	m := newMachine(t)
	m.record(append([]string{"--allocations", "exact"}, launch("managed")...)...).wait(0).expect(": 0x436b00bb")

	m = newMachine(t)
	m.record(append([]string{"--allocations", "off"}, launch("managed", "work", "1")...)...).wait(0)
	if allocations := rows[table.Allocation](m); len(allocations) != 0 {
		t.Errorf("allocations: %+v", allocations)
	}
}

// The methods were jitted before the recording and the process exits during it, so only the start rundown can name them.
func TestAttachNamesOldCodeAndLeavesOtherRuntimesAlone(t *testing.T) {
	for _, flag := range []string{"--pid", "--name"} {
		t.Run(flag, func(t *testing.T) {
			m := newMachine(t)
			target, neighbour := m.start("managed", "await", "go", "work", "5"), m.start("neighbour", "await", "never")
			value := map[string]string{"--pid": target.await(`waiting for go as (\d+)`), "--name": "Managed"}[flag]
			neighbour.await("waiting for never")
			recording := m.record(flag, value)
			target.await("start rundown")
			target.await(": 0x414b00bb")
			m.release("go")
			target.wait(0)
			if flag == "--name" {
				m.pressCtrlC()
			}
			recording.wait(0)
			m.expectFindings(managedLeaks(5)...)
			neighbour.expectNot(": 0x")
			neighbour.expectNot("rundown")
		})
	}
}

func TestSnapshotsPauseOnlyTheTarget(t *testing.T) {
	m := newMachine(t)
	defer m.release("end")
	neighbour := m.start("neighbour", "work", "1", "await", "never")
	neighbour.await("waiting for never")
	recording := m.record(append([]string{"--snapshot"}, launch("managed", "work", "2", "await", "more", "work", "3", "await", "end")...)...)
	recording.await("waiting for more")
	m.start("leaktrace", "snapshot").wait(0)
	m.release("more")
	recording.await("waiting for end")
	m.pressCtrlC()
	recording.wait(0).expect("end rundown")

	var got []string
	for _, s := range rows[table.Snapshot](m) {
		got = append(got, fmt.Sprintf("%d objects, %d references, complete %v", s.Objects, s.References, s.Complete))
	}
	if want := []string{"81 objects, 80 references, complete true", "201 objects, 200 references, complete true"}; !slices.Equal(got, want) {
		t.Errorf("snapshots: %q", got)
	}
	if gcs := rows[table.GC](m); len(gcs) != 5+2 {
		t.Errorf("%d collections", len(gcs))
	}
	m.start("leaktrace", "heap", "roots", "trace", "Ops.Page").wait(0).expect("OpenPages")
	neighbour.expectNot(": 0x41fb00bb")
	neighbour.expectNot("rundown")
	m.expectNoSession()
}

func TestSnapshotOfANativeProgramSaysSo(t *testing.T) {
	m := newMachine(t)
	recording := m.record(launch("leaky", "await", "end")...)
	recording.await("waiting for end")
	m.start("leaktrace", "snapshot").wait(1).expect("no target is a running .NET process")
	m.release("end")
	recording.wait(0)
}
