package eventpipe

import (
	"archive/zip"
	"testing"

	"leaktrace/event"
	"leaktrace/internal/source/dotnet/clr"
	"leaktrace/internal/testkit/testenv"
)

func TestRealRecordings(t *testing.T) {
	for file, want := range map[string]struct {
		records, dropped int64
		truncated        bool
	}{
		"dropped": {records: 15_124, dropped: 985_884},
		"killed":  {records: 4_039, truncated: true},
	} {
		f, err := Open(testenv.Shared(t, "traces/dotnet/"+file+".nettrace"))
		if err != nil {
			t.Fatal(err)
		}
		defer f.Close()
		got, info := readSource(t, f), f.Info()
		if info.Records != want.records || info.Progress != 1 || got.lost[event.Dropped] != want.dropped || got.has(event.Truncated) != want.truncated || got.has(event.Damaged) {
			t.Errorf("%s: %+v, lost %v", file, info, got.lost)
		}
	}
}

func TestProcessIsNamedAfterItsAssembly(t *testing.T) {
	f, err := Open(testenv.Shared(t, "traces/dotnet/sawtooth-launched.nettrace"))
	if err != nil {
		t.Fatal(err)
	}
	defer f.Close()
	if got := readSource(t, f); got.name != "s0_sawtooth" || len(got.lost) > 0 || f.Info().OS != "Linux" {
		t.Errorf("name %q, lost %v, %+v", got.name, got.lost, f.Info())
	}
}

func TestRecordingOfCore3OnWindows(t *testing.T) {
	const name = "eventpipe-dotnetcore3.0-win-x64-objver4.nettrace"
	archive, err := zip.OpenReader(testenv.Shared(t, "traces/windows/"+name+".zip"))
	if err != nil {
		t.Fatal(err)
	}
	defer archive.Close()
	file, err := archive.Open(name)
	if err != nil {
		t.Fatal(err)
	}
	stream, err := NewStream(file)
	if err != nil {
		t.Fatal(err)
	}
	if got := readSource(t, stream); stream.Info().Records != 105_540 || len(got.lost) > 0 {
		t.Errorf("%+v, lost %v", stream.Info(), got.lost)
	}
}

func TestRundownDoesNotLengthenTheTrace(t *testing.T) {
	f, err := Open(testenv.Shared(t, "traces/dotnet/timers.nettrace"))
	if err != nil {
		t.Fatal(err)
	}
	defer f.Close()
	var stopped, last event.Time
	err = f.Read(t.Context(), func(e event.Event) {
		last = e.Head().Time
		if _, ok := e.(*clr.Runtime); ok { // the first event of this file's rundown
			stopped = last
		}
	})
	if err != nil || stopped == 0 || last != stopped {
		t.Errorf("the rundown began at %d and the trace ends at %d; error %v", stopped, last, err)
	}
}
