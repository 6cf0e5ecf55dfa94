package etw_test

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"leaktrace/etw"
	"leaktrace/event"
	"leaktrace/internal/source/dotnet/clr"
)

func TestSharedFilesGiveEveryRecord(t *testing.T) {
	for _, c := range []struct {
		name            string
		records         int64
		kernel, handles bool
	}{
		{"handles/runner.etl.zip", 33_477, true, true},
		{"handles/server.etl.zip", 32_012, true, true},
		{"handles/cross-process.etl.zip", 7_396, true, true},
		{"handles/sawtooth.etl.zip", 23_060, true, true},
		{"handles/timers.etl.zip", 13_687, true, true},
		{"windows/net.4.5.2.x64.etl.zip", 179_474, true, false},
		{"windows/diskio.etl", 11_096, true, false},
		{"windows/gcevents.etl.zip", 71, false, false},
		{"windows/gcrundownevents.etl.zip", 112, false, false},
		{"windows/SelfDescribingSingleEvent.etl", 23, false, false},
		{"windows/smallEtlFile.etl", 2, false, false},
		{"windows/powershell.etl", 114, false, false},
	} {
		t.Run(c.name, func(t *testing.T) {
			path := sharedETL(t, c.name)
			if !etw.IsETL(loadETL(t, path)[:512]) {
				t.Error("not recognized")
			}
			got := readETL(t, path)
			if i := got.info; i.Records != c.records || i.Kernel != c.kernel || i.HandleTracing != c.handles || i.Progress != 1 {
				t.Errorf("got %+v, want %+v", i, c)
			}
			if len(got.losses) > 0 {
				t.Errorf("a whole file reports %+v", got.losses)
			}
		})
	}
}

func TestRealHandleEventsAreNamedFromTheEndOfTheFile(t *testing.T) {
	got := readETL(t, sharedETL(t, "handles/runner.etl.zip"))
	if opens, closes := len(got.inPhase(event.Start)), len(got.inPhase(event.End)); opens != 16_323 || closes != 16_739 {
		t.Errorf("%d opens and %d closes", opens, closes)
	}
	for _, h := range got.handles {
		if strings.HasPrefix(h.Type, "Type") {
			t.Fatalf("unnamed type in %+v", h)
		}
	}
	if got.listed != 0 {
		t.Error("a list of types with no handles counts as a rundown")
	}
}

func TestSharedScriptsHaveAStackForEveryOpen(t *testing.T) {
	for _, name := range []string{"server", "cross-process", "sawtooth", "timers"} {
		got := readETL(t, sharedETL(t, "handles/"+name+".etl.zip"))
		for _, h := range got.inPhase(event.Start) {
			if !endsInUserMode(h.Stack) {
				t.Fatalf("%s: no user half in %+v", name, h)
			}
		}
		if got.listed != 1 {
			t.Errorf("%s: %d rundowns", name, got.listed)
		}
	}
}

func endsInUserMode(stack []event.Address) bool {
	return len(stack) > 0 && stack[len(stack)-1]>>63 == 0
}

// The counts are those of TraceEvent's baseline for the file.
func TestWindows8Recording(t *testing.T) {
	path := sharedETL(t, "windows/net.4.5.2.x64.etl.zip")
	counts := map[string]int{}
	count := func(what string, condition bool) {
		if condition {
			counts[what]++
		}
	}
	info := eachEvent(t, []string{path}, func(e event.Event) {
		switch e := e.(type) {
		case *event.Process:
			count("processes started", e.Phase == event.Start)
			count("processes ended", e.Phase == event.End)
			count("processes seen", e.Phase == event.Seen && !e.Defunct)
		case *event.Thread:
			count("threads started", e.Phase == event.Start)
			count("threads ended", e.Phase == event.End)
		case *event.Module:
			count("images loaded", e.Phase == event.Start)
			count("images unloaded", e.Phase == event.End)
			count("images seen", e.Phase == event.Seen)
			count("images with a PDB", e.PDBGUID != "")
			count("images with no time stamp", e.TimeStamp == 0)
			count("images with a device path", strings.HasPrefix(e.Path, `\Device\`) || strings.HasPrefix(e.Path, `\SystemRoot\`))
		case *clr.Allocation:
			count("allocations with a stack", endsInUserMode(e.Stack))
		}
	})
	want := map[string]int{
		"processes started": 1, "processes ended": 1, "processes seen": 64, "threads started": 9, "threads ended": 15,
		"images loaded": 35, "images unloaded": 32, "images seen": 1_763 + 1_766, "images with a PDB": 3_534,
		"allocations with a stack": 10_382,
	}
	if diff := cmp.Diff(want, counts); diff != "" {
		t.Error(diff)
	}
	if info.Host != "BRIANROB-W8" || info.OS != "Windows 6.2.9200" || info.Start.Format("2006-01-02 15:04:05") != "2020-07-29 00:07:00" {
		t.Errorf("got %+v", info)
	}
}

// Each of these stacks comes as two halves, from a cache whose keys are reused.
func TestRealThreadsCarryTheirCreatorsStacks(t *testing.T) {
	got := readETL(t, sharedETL(t, "windows/net.4.5.2.x64.etl.zip"))
	moduleAt := func(pid event.PID, a event.Address) string {
		for _, m := range got.modules {
			if (m.Owner == pid || m.Owner == 0) && a >= m.Base && uint64(a-m.Base) < m.Size {
				return strings.ToLower(m.Path[strings.LastIndex(m.Path, `\`)+1:])
			}
		}
		return ""
	}
	var checked int
	for _, thread := range got.threads {
		if thread.Phase != event.Start {
			continue
		}
		checked++
		if len(thread.Stack) == 0 {
			t.Fatalf("thread %d has no stack", thread.ID)
		}
		inner, outer := moduleAt(thread.PID, thread.Stack[0]), moduleAt(thread.PID, thread.Stack[len(thread.Stack)-1])
		if inner != "ntoskrnl.exe" || outer != "ntdll.dll" {
			t.Errorf("the stack of thread %d runs from %q to %q", thread.ID, inner, outer)
		}
	}
	if checked != 9 {
		t.Errorf("%d threads started", checked)
	}
}

func TestPerfViewsTwoFilesMerge(t *testing.T) {
	paths := []string{sharedETL(t, "windows/gcrundownevents.etl.zip"), sharedETL(t, "windows/gcevents.etl.zip")}
	var order []string
	info := eachEvent(t, paths, func(e event.Event) {
		switch e.(type) {
		case *event.GC:
			order = append(order, "gc")
		case *clr.RundownDone:
			order = append(order, "rundown")
		}
	})
	if got := strings.Join(order, " "); got != "gc gc gc gc rundown rundown" || info.Records != 71+112 {
		t.Errorf("%d records: %s", info.Records, got)
	}
	if got := info.Start.Format("15:04:05.000"); got != "00:46:36.694" {
		t.Errorf("starts at %s, not with the earlier file", got)
	}
}
