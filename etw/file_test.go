package etw_test

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/uuid"
	"go.uber.org/goleak"

	"leaktrace/etw"
	"leaktrace/event"
	"leaktrace/internal/testkit/etlscript"
)

func TestEveryLayoutAndStackStyleGivesTheSameHandles(t *testing.T) {
	layouts := map[string]etlscript.Options{
		"plain":      {},
		"compressed": {Compressed: true, BufferSize: 4096},
		"32-bit":     {Bits32: true, BufferSize: 4096, CPUs: 1},
		"as WPR":     {NoStartRundown: true, Merged: true, BufferSize: 1024, CPUs: 300},
		"unwrapped":  {Circular: 1000},
	}
	for name, options := range layouts {
		for _, style := range []etlscript.Style{etlscript.Whole, etlscript.Split, etlscript.Delayed, etlscript.Cached} {
			options.Stacks = style
			t.Run(fmt.Sprint(name, "/", style), func(t *testing.T) { testHandles(t, options) })
		}
	}
}

func testHandles(t *testing.T, options etlscript.Options) {
	type row struct {
		Phase event.Phase
		Owner event.PID
		Value uint32
		Type  string
		Name  string
		Stack []event.Address
	}
	var want, got []row
	var records int64
	path := etlscript.File(t, options, func(s *etlscript.Script) {
		apps := []*etlscript.Process{s.Running("a.exe", 100), s.Running("b.exe", 200)}
		for i := range 500 {
			app, kind, name := apps[i%2], []string{"Event", "File", "Key"}[i%3], fmt.Sprint(`\Näme`, i)
			stack := app.Stack(uint64(0x1000 + i%23))
			h := app.Main.Open(kind, stack).Named(name)
			app.Main.Close(h)
			want = append(want,
				row{event.Start, event.PID(app.ID), h.Value, kind, "", addresses(s.KernelFrames(), stack)},
				row{event.End, event.PID(app.ID), h.Value, kind, name, nil})
		}
		want = append(want, row{event.Seen, 200, apps[1].Holds("Mutant").Named("old").Value, "Mutant", "old", nil})
		records = s.Records()
	})
	events := readETL(t, path)
	for _, h := range events.handles {
		got = append(got, row{h.Phase, h.Owner, h.Value, h.Type, h.Name.String(), append([]event.Address(nil), h.Stack...)})
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
	if i := events.info; len(events.losses) > 0 || events.listed != 1 || !i.Kernel || !i.HandleTracing ||
		!i.Start.Equal(etlscript.Start) || i.Records <= records {
		t.Errorf("%+v, %d rundowns, losses %+v", i, events.listed, events.losses)
	}
}

func TestProcessesThreadsAndModules(t *testing.T) {
	for _, bits32 := range []bool{false, true} {
		plugin := etlscript.Module{
			Path: `\Device\HarddiskVolume1\plugin.dll`, Base: 0x1000_0000, Size: 0x5000, TimeStamp: 77,
			PDBPath: `D:\out\plugin.pdb`, PDBGUID: uuid.MustParse("00112233-4455-6677-8899-aabbccddeeff"), PDBAge: 3,
		}
		var spawner, worker uint32
		var stack []event.Address
		got := readETL(t, etlscript.File(t, etlscript.Options{Bits32: bits32, NoStartRundown: true}, func(s *etlscript.Script) {
			s.Volume(`\Device\HarddiskVolume1\`, `E:\`)
			app := s.Running("app.exe", 100, plugin, etlscript.Module{Path: `\Device\HarddiskVolume10\other.dll`, Base: 0x2000_0000})
			child := app.Main.Spawn("child.exe", 200, app.Stack(0x10))
			app.Main.OpenProcess(child, nil)
			child.Exit()
			spawner, worker, stack = app.Main.ID, child.Main.ID, addresses(s.KernelFrames(), app.Stack(0x10))
		}))
		if p := got.processes[0]; p.Phase != event.Start || p.ID != 200 || p.Parent != 100 || p.PID != 100 ||
			p.Name != "child.exe" || p.CommandLine != `C:\apps\child.exe` || p.Object != got.handles[0].Object {
			t.Errorf("got %+v", p)
		}
		if th := got.threads[0]; th.Owner != 200 || th.ID != event.TID(worker) || th.TID != event.TID(spawner) ||
			!slices.Equal(th.Stack, stack) || th.StartAddress&0xFFFF != 0x1000 {
			t.Errorf("got %+v", th)
		}
		last := got.modules[len(got.modules)-2:]
		want := event.Module{
			Header: last[0].Header, Phase: event.Seen, Owner: 100, Base: 0x1000_0000, Size: 0x5000, Path: `E:\plugin.dll`,
			TimeStamp: 77, PDBPath: plugin.PDBPath, PDBGUID: plugin.PDBGUID.String(), PDBAge: 3,
		}
		if diff := cmp.Diff(want, last[0]); diff != "" {
			t.Error(diff)
		}
		if last[1].Path != `\Device\HarddiskVolume10\other.dll` || last[1].PDBPath != "" {
			t.Errorf("got %+v", last[1])
		}
	}
}

func TestHandlesAcrossProcesses(t *testing.T) {
	for _, old := range []bool{false, true} {
		var caller event.TID
		got := readETL(t, etlscript.File(t, etlscript.Options{OldDuplicates: old}, func(s *etlscript.Script) {
			app, broker := s.Running("app.exe", 100), s.Running("broker.exe", 200)
			broker.Holds("Key")
			copied := app.Main.Duplicate(app.Holds("Section"), broker, nil)
			app.Main.CloseAt(copied, app.Stack(0x10))
			caller = event.TID(app.Main.ID)
		}))
		if h := got.handles[0]; !h.Duplicate || h.PID != 100 || h.Owner != 200 || h.Value != 8 || h.Source != 100 || h.SourceValue != 4 {
			t.Errorf("duplicate: %+v", h)
		}
		if h := got.handles[1]; h.Duplicate || h.PID != 200 || h.Owner != 200 || h.TID != caller || len(h.Stack) == 0 {
			t.Errorf("close while attached: %+v", h)
		}
	}
}

func TestFilesOfOneRecordingMerge(t *testing.T) {
	plugin := etlscript.Module{Path: "plugin.dll", Base: 0x1000_0000, PDBPath: "plugin.pdb"}
	for name, bootTicks := range map[string]int64{"one raw clock": 0, "two raw clocks": 1 << 40} {
		var loaded time.Duration
		kernel := etlscript.File(t, etlscript.Options{NoEndRundown: true}, func(s *etlscript.Script) {
			app := s.Running("app.exe", 100)
			s.Sleep(time.Second)
			app.Load(etlscript.Module{Path: plugin.Path, Base: plugin.Base})
			loaded = s.Now()
			app.Main.Open("Event", app.Stack(1))
		})
		identities := etlscript.File(t, etlscript.Options{NoKernel: true, BootTicks: bootTicks}, func(s *etlscript.Script) {
			s.Sleep(loaded)
			s.Identify(100, plugin)
		})
		for _, paths := range [][]string{{kernel, identities}, {identities, kernel}} {
			got := readETL(t, paths...)
			if m := got.modules[len(got.modules)-1]; m.PDBPath != "plugin.pdb" || m.Time != event.Time(loaded) {
				t.Errorf("%s: got %+v", name, m)
			}
			if h := got.handles[0]; len(h.Stack) == 0 || h.Type != "Type3" {
				t.Errorf("%s: got %+v", name, h)
			}
		}
	}
}

func TestStacksSurviveAChangeOfClock(t *testing.T) {
	var paths []string
	for i := range int64(2) {
		paths = append(paths, etlscript.File(t, etlscript.Options{BootTicks: i << 40, Stacks: etlscript.Split}, func(s *etlscript.Script) {
			app := s.Running("app.exe", 100)
			s.Sleep(time.Duration(i) * time.Minute)
			app.Main.OpenKernel("Section", app.Stack(1))
		}))
	}
	opens := readETL(t, paths...).inPhase(event.Start)
	if len(opens) != 2 || time.Duration(opens[1].Time-opens[0].Time) != time.Minute ||
		!endsInUserMode(opens[1].Stack) || opens[1].Value != 0x8000_0004 {
		t.Errorf("got %+v", opens)
	}
}

func TestHandleTracingIsKnownWithoutHandleEvents(t *testing.T) {
	for _, off := range []bool{false, true} {
		got := readETL(t, etlscript.File(t, etlscript.Options{NoHandleTracing: off}, func(*etlscript.Script) {}))
		if got.info.HandleTracing == off {
			t.Errorf("switched off: %v, but got %+v", off, got.info)
		}
	}
}

func TestCachedStacksOfAKilledRecordingAreMissingRatherThanWrong(t *testing.T) {
	var want [][]event.Address
	got := readETL(t, etlscript.File(t, etlscript.Options{Stacks: etlscript.Cached, NoEndRundown: true}, func(s *etlscript.Script) {
		app := s.Running("app.exe", 100)
		for i := range uint64(40) {
			app.Main.Open("Event", app.Stack(i))
			want = append(want, addresses(app.Stack(i)))
		}
	}))
	var resolved int
	for i, h := range got.handles {
		if endsInUserMode(h.Stack) {
			resolved++
			if !slices.Equal(h.Stack[len(h.Stack)-len(want[i]):], want[i]) {
				t.Errorf("open %d has the stack %x", i, h.Stack)
			}
		}
	}
	if resolved < 30 || resolved == 40 {
		t.Errorf("%d of 40 resolved; only those still in the cache should not", resolved)
	}
}

func writeMachine(t *testing.T, m etlscript.Machine) (string, etlscript.Summary) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "machine.etl")
	summary, err := m.Write(path)
	if err != nil {
		t.Fatal(err)
	}
	return path, summary
}

func TestMachineIsWhatItPromises(t *testing.T) {
	path, summary := writeMachine(t, etlscript.Machine{Records: 200_000, DistinctStacks: 1001, OpenAtOnce: 500})
	stacks := map[[30]event.Address]bool{}
	var events, open, peak, listed int64
	info := eachEvent(t, []string{path}, func(e event.Event) {
		h, ok := e.(*event.Handle)
		switch {
		case !ok:
		case h.Phase == event.Seen:
			if listed++; h.Owner != etlscript.LeakPID || h.Type != etlscript.LeakType {
				t.Errorf("left open: %+v", h)
			}
		case len(h.Stack) != 30:
			t.Fatalf("%d frames", len(h.Stack))
		default:
			stacks[[30]event.Address(h.Stack)] = true
			events++
			open += map[event.Phase]int64{event.Start: 1, event.End: -1}[h.Phase]
			peak = max(peak, open)
		}
	})
	if events != summary.HandleEvents || events*100 < info.Records*40 || summary.Records < 200_000 ||
		len(stacks) != 1001 || peak < 500 || open != summary.Leaked || listed != open || open == 0 {
		t.Errorf("%+v: read %d records, %d events, %d stacks, peak %d, %d open, %d listed",
			summary, info.Records, events, len(stacks), peak, open, listed)
	}
}

func TestReadStopsWhenCancelled(t *testing.T) {
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	path, summary := writeMachine(t, etlscript.Machine{Records: 200_000, DistinctStacks: 10})
	f, err := etw.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	defer f.Close()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	err = f.Read(ctx, func(event.Event) { cancel() })
	if info := f.Info(); !errors.Is(err, context.Canceled) || info.Records > summary.Records/2 || info.Progress > 0.5 {
		t.Errorf("%v after %+v", err, info)
	}
}
