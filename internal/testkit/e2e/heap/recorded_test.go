package heap

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"leaktrace/internal/analyze/heap"
	"leaktrace/internal/testkit/heaptest"
	"leaktrace/internal/testkit/testenv"
)

func recorded(t *testing.T, name string) string {
	return testenv.Shared(t, "traces/dotnet/"+name+".nettrace")
}

func TestFindingsInRealRecordings(t *testing.T) {
	gcHandles := func(strong, pinned string, weak ...string) []string {
		return append([]string{
			"100, 51204800 B: leak gchandle strong Bloated at " + strong + ": strong GC handle > Bloated",
			"10, 10240 B: leak gchandle pinned System.Byte[] at " + pinned + ": pinned GC handle > byte[]",
		}, weak...)
	}
	for name, want := range map[string][]string{
		"gchandle-with-stacks": gcHandles("Handles.LeakStrong", "Handles.LeakPinned", "10: leak gchandle weak at Handles.LeakWeak: "),
		"gchandle-launched":    gcHandles("Handles.LeakStrong", "Handles.LeakPinned", "10: leak gchandle weak System.Object at Handles.LeakWeak: "),
		"gchandle-attached":    gcHandles("", ""),
		// It has only two snapshots.
		"event-handler": {"1000, 2048000 B: unclear object Page event at Page..ctor: static Shared > Publisher > StuffHappenedHandler > Page"},
		"snapshots":     {"300, 62400 B: leak object Turn collection at : static Current > Game > List<Turn> > Turn"},
		// 27 of the 30 analyzers are in a callback, and so on a stack as well.
		"timers": {"30, 5120 B: leak timer Timer Analyzer at Analyzer.Start: static Instances > TimerQueue[] > TimerQueue > TimerQueueTimer > Analyzer"},
	} {
		var got []string
		for _, f := range findings(t, recorded(t, name)) {
			figures := fmt.Sprint(f.Outstanding)
			if f.RetainedBytes != nil {
				figures += fmt.Sprintf(", %d B", *f.RetainedBytes)
			}
			got = append(got, figures+": "+cause(f))
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}

func TestTypesInRealRecordings(t *testing.T) {
	game, events := ask[heap.Types](t, "heap", "types", recorded(t, "snapshots")), ask[heap.Types](t, "heap", "types", recorded(t, "event-handler"))
	var objects []int64
	for _, s := range game.Snapshots {
		objects = append(objects, s.Objects)
	}
	want := [][]int64{{4453, 4807, 5495}, {100, 200, 300}, {500, 1000, 1500}, {500, 1000}, nil}
	got := [][]int64{objects, counts(game, "Turn"), counts(game, "Dice"), counts(events, "Page"), counts(events, "GoodPage")}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestAnAddressFromOneAnswerIsTheNextQuestion(t *testing.T) {
	trace := recorded(t, "snapshots")
	roots := ask[struct {
		Paths []struct{ Steps []struct{ Example string } }
	}](t, "heap", "roots", trace, "dice", "--snapshot", "2")
	game := roots.Paths[0].Steps[0].Example
	text := run(t, "heap", "refs", trace, game, "--snapshot", "2")
	for _, want := range []string{"Game at " + game + ", in snapshot 2", "1,403 objects", "└ List<Turn>", "1,000", "└ Dice\n"} {
		if !strings.Contains(text, want) {
			t.Errorf("no %q in:\n%s", want, text)
		}
	}
}

func TestAFileCutInsideASnapshot(t *testing.T) {
	whole, err := os.ReadFile(recorded(t, "snapshots"))
	if err != nil {
		t.Fatal(err)
	}
	cut, incomplete := filepath.Join(t.TempDir(), "cut.nettrace"), 0
	for size := 300_000; size < len(whole); size += 100_000 {
		if err := os.WriteFile(cut, whole[:size], 0o600); err != nil {
			t.Fatal(err)
		}
		for i, s := range ask[heap.Types](t, "heap", "types", cut).Snapshots {
			if !s.Complete {
				incomplete++
			} else if want := []int64{4453, 4807, 5495}[i]; s.Objects != want {
				t.Errorf("cut at %d: snapshot %d passes for complete with %d of %d objects", size, s.Number, s.Objects, want)
			}
		}
	}
	if incomplete == 0 {
		t.Error("no cut fell inside a snapshot")
	}
}

func TestWrongQuestions(t *testing.T) {
	p := heaptest.New()
	none := p.Store(t).Dir()
	p.Static("home", p.New("Shop.Page", 24))
	p.Snapshot()
	one := p.Store(t).Dir()
	for _, c := range []struct {
		args   []string
		status int
		want   string
	}{
		{[]string{"types", none}, 1, "no heap snapshot: record a .NET program with --snapshot-every"},
		{[]string{"roots", one, "Pag"}, 1, "it does have Shop.Page"},
		{[]string{"refs", one, "Page", "--snapshot", "2"}, 1, "there is no snapshot 2"},
		{[]string{"types", one, "--pid", "9"}, 2, "these have snapshots: 100 (app)"},
		{[]string{"roots", one}, 2, "--help"},
		{[]string{one}, 2, "--help"},
	} {
		result := testenv.Run(t, command(append([]string{"heap"}, c.args...)...))
		if result.Status != c.status || !strings.Contains(result.Stderr, c.want) || result.Stdout != "" {
			t.Errorf("%q: %+v", c.args, result)
		}
	}
}
