package live

import (
	"encoding/binary"
	"slices"
	"strings"
	"testing"

	"leaktrace/event"
	"leaktrace/internal/source/windows/wire"
)

func TestOnlyLocalPathsAreTranslated(t *testing.T) {
	volumes := Volumes{`\Device\HarddiskVolume1`: `C:`, `\Device\HarddiskVolume10`: `D:`, `\SystemRoot`: `C:\Windows`}
	for path, want := range map[string]string{
		`\Device\HarddiskVolume1\a.exe`:  `C:\a.exe`,
		`\device\harddiskvolume10\é.dll`: `D:\é.dll`,
		`\SystemRoot\system32\hal.dll`:   `C:\Windows\system32\hal.dll`,
		`\Device\HarddiskVolume11\a.exe`: "",
		`\Device\Mup\server\share\a.exe`: "",
		`\??\UNC\server\share\a.exe`:     "",
		`\\server\share\a.exe`:           "",
		`\Device\HarddiskVolume1`:        "",
	} {
		if got, local := volumes.Local(path); local != (want != "") || local && got != want || !local && got != path {
			t.Errorf("%s gave %s, %v", path, got, local)
		}
	}
}

func TestSpellTypes(t *testing.T) {
	known := []string{"Key", "File", "ALPC Port"}
	if got, err := SpellTypes([]string{"file", "alpc port", "FILE"}, known); err != nil || !slices.Equal(got, []string{"File", "ALPC Port"}) {
		t.Errorf("got %v, %v", got, err)
	}
	if _, err := SpellTypes([]string{"Socket"}, known); err == nil || !strings.Contains(err.Error(), "ALPC Port, File, Key") {
		t.Errorf("got %v", err)
	}
}

func runtimeRecord(at wire.Ticks, id uint16, words ...uint32) *wire.Record {
	payload, _ := binary.Append(nil, binary.LittleEndian, words)
	return &wire.Record{Ticks: at, PID: 8, Provider: wire.Runtime, ID: id, Payload: payload}
}

func TestDumpEndsOnlyWithTheForcedCollection(t *testing.T) {
	var d Dump
	d.Expect(8, 100)
	for i, step := range []struct {
		record *wire.Record
		inDump bool
		want   DumpProgress
	}{
		{runtimeRecord(90, 1, 1, 2, 1, 0), false, DumpProgress{}}, // before the request
		{runtimeRecord(101, 2, 1, 2), false, DumpProgress{}},
		{runtimeRecord(102, 1, 2, 2, 0, 0), false, DumpProgress{}}, // caused by allocation
		{runtimeRecord(103, 2, 2, 2), false, DumpProgress{}},
		{runtimeRecord(104, 1), false, DumpProgress{}}, // short
		{runtimeRecord(105, 1, 3, 2, 1, 0), false, DumpProgress{Begun: true}},
		{runtimeRecord(106, 2, 3, 2), false, DumpProgress{}}, // it was the program's own GC.Collect
		{runtimeRecord(111, 18, 0, 0), true, DumpProgress{Records: 1, Begun: true}},
		{runtimeRecord(110, 1, 4, 2, 1, 0), false, DumpProgress{Records: 1, Begun: true}},
		{runtimeRecord(120, 2, 4, 2), false, DumpProgress{Records: 1, Begun: true, Start: 110, End: 120}},
	} {
		inDump := d.ObserveDump(step.record)
		if got := d.Progress(); inDump != step.inDump || got != step.want {
			t.Errorf("step %d: in the dump %v, %+v", i, inDump, got)
		}
	}
}

func TestRundownWaitsForEachProcess(t *testing.T) {
	var w Rundown
	w.Expect([]uint32{4, 8})
	w.Observe(&wire.Record{ID: 145, PID: 4}) // ends a start rundown
	w.Observe(&wire.Record{ID: 146, PID: 8})
	if records, waiting := w.Progress(); records != 2 || !slices.Equal(waiting, []uint32{4}) {
		t.Errorf("%d records, waiting for %v", records, waiting)
	}
}

func TestLossesComeDueInTimeOrder(t *testing.T) {
	l := Losses{Span: 5}
	l.Add(30, event.Loss{Events: 1})
	l.Add(34, event.Loss{Events: 2})
	l.Add(10, event.Loss{Buffers: 1})
	l.Add(40, event.Loss{})
	if _, early := l.Take(9); early || l.Next(5) != 5 || l.Next(50) != 10 || l.Latest() != 34 {
		t.Fatalf("pending: %v", l.pending)
	}
	first, _ := l.Take(50)
	second, _ := l.Take(50)
	if _, more := l.Take(50); first.Buffers != 1 || second.Events != 3 || more {
		t.Errorf("got %v, %v, %v", first, second, more)
	}
}
