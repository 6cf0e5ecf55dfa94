package correlate

import (
	"fmt"
	"testing"
	"time"

	"leaktrace/event"
	"leaktrace/internal/resource"
	"leaktrace/internal/source/dotnet/clr"
	"leaktrace/internal/table"
)

const finalizerTID = 9

var onFinalizer = event.Header{TID: finalizerTID}

// collects runs a blocking collection of generation 0, which lies at 0x1000.
func (s *script) collects(number uint32, moves ...clr.Move) {
	s.send(100, &event.GC{Phase: event.Start, Number: number})
	s.send(100, &clr.GenerationRange{Start: 0x1000, Used: 0x1000})
	s.send(100, &clr.Survivors{Moves: moves})
	s.send(100, &event.GC{Phase: event.End, Number: number})
}

func (s *script) finalizerRuns(body func()) {
	s.send(100, &clr.Finalizers{Header: onFinalizer, Phase: event.Start})
	body()
	s.send(100, &clr.Finalizers{Header: onFinalizer, Phase: event.End})
}

func (s *script) finalizerCloses(value uint32, object event.Address) {
	e := handleEvent(event.End, 100, value, object)
	e.TID = finalizerTID
	s.send(100, e)
}

func TestFinalizerClosesAreToldFromShutdown(t *testing.T) {
	s := kernelScript(t)
	s.running(100, "app.exe")
	for value := range uint32(3) {
		s.opens(100, 4+4*value, 0xA)
	}
	s.collects(1)
	s.finalizerRuns(func() { s.finalizerCloses(4, 0xA) })
	s.finalizerRuns(func() { s.finalizerCloses(8, 0xA) }) // as when an AppDomain unloads
	s.sleep(time.Minute)
	s.finalizerRuns(func() { s.finalizerCloses(12, 0xA) })
	s.exit(100)
	s.ends("100 create finalizer", "100 create finalizer", "100 create exit")
}

func TestObjectsAreFollowedToTheirFinalization(t *testing.T) {
	s := newScript(t, Options{})
	s.send(100, &clr.Allocation{Type: 1, Object: 0x1000, Count: 1}, 0xAAA)
	s.send(100, &clr.Allocation{Type: 1, Object: 0x1100, Count: 1}, 0xBBB)
	s.collects(1, clr.Move{Old: 0x1100, New: 0x8000, Length: 0x20})
	s.finalizerRuns(func() {
		s.send(100, &clr.Finalize{Header: onFinalizer, Type: 1, Object: 0x8000})
		s.send(100, &clr.Finalize{Header: onFinalizer, Type: 1, Object: 0x1000}) // the first died; this is another
		s.send(100, &clr.Type{ID: 1, Name: "SafeFileHandle"})
	})
	s.Finish()
	got := ""
	for _, f := range rowsOf[table.Finalization](s) {
		got += fmt.Sprintf("%s stack %d gc %d; ", f.Type, f.Stack, f.GC)
	}
	equal(t, "finalizations", got, "SafeFileHandle stack 0 gc 1; SafeFileHandle stack 2 gc 1; ")
	equal(t, "collections", len(rowsOf[table.GC](s)), 1)
}

func TestGCHandleSetsPairAndGetASite(t *testing.T) {
	s := newScript(t, Options{})
	s.send(100, &clr.Type{ID: 1, Name: "Bloated"})
	s.send(100, &clr.Type{ID: 2, Name: "System.WeakReference"})
	s.send(100, &clr.Allocation{Type: 1, Object: 0x1000, Count: 1}, 0xAAA)
	s.send(100, &clr.SetHandle{ID: 8, Object: 0x1000, Kind: clr.Strong})
	s.send(100, &clr.SetHandle{ID: 8, Object: 0x2000, Kind: clr.Strong}) // Target = x
	s.send(100, &clr.SetHandle{ID: 16, Object: 0x1000, Kind: clr.Pinned}, 0xBBB)
	s.send(100, &clr.Allocation{Type: 2, Object: 0x1100, Count: 1}, 0xCCC)
	s.send(100, &clr.SetHandle{ID: 24, Object: 0x1000, Kind: clr.WeakShort})
	s.send(100, &clr.SetHandle{ID: 32, Object: 0x1000, Kind: clr.Strong})
	s.send(100, &clr.DestroyHandle{ID: 32})
	s.send(100, &clr.DestroyHandle{ID: 40})
	s.ends("100 create -", "100 create -", "100 create -", "100 create code", "100 - code")
	got := ""
	for _, u := range rowsOf[table.Unclosed](s) {
		got += fmt.Sprintf("%s %s %d %s; ", u.Type, u.Attribution, u.Stack, u.TargetType)
	}
	equal(t, "unclosed", got, "strong inferred 1 Bloated; pinned event 2 Bloated; weak runtime 1 Bloated; ")
}

func TestManagedThreadEndsWhenItsHandleIsCleared(t *testing.T) {
	s := newScript(t, Options{})
	for id := range event.Address(2) {
		s.send(100, &clr.SetHandle{ID: 8 + id, Kind: clr.Strong})
	}
	for id := range event.Address(2) {
		// Both were constructed before either was started.
		s.send(100, &clr.SetHandle{ID: 8 + id, Object: 0x1000, Kind: clr.Strong})
		s.send(100, &clr.Thread{Stage: clr.ThreadCreating, ID: uint64(1 + id)}, 0xAAA)
		s.send(100, &clr.Thread{Stage: clr.ThreadCreated, ID: uint64(1 + id), OSThread: event.TID(50 + id)})
	}
	s.send(100, &clr.SetHandle{ID: 8, Kind: clr.Strong})
	s.Finish()
	var running []int64
	for _, u := range rowsOf[table.Unclosed](s) {
		if u.Resource == resource.Thread.Name {
			running = append(running, u.Handle)
		}
	}
	equal(t, "threads still running", fmt.Sprint(running), "[51]")
}

func TestTimerKeepsItsFirstArmingAcrossChangesAndMoves(t *testing.T) {
	s := kernelScript(t)
	s.send(100, &clr.Runtime{Framework: true})
	s.send(100, &clr.Timer{ID: 0x1000}, 0xAAA)
	s.send(100, &clr.Timer{ID: 0x1800}, 0xCCC)
	s.send(100, &clr.Timer{ID: 0x1800, Fired: true})
	s.send(100, &clr.Timer{ID: 0x1000, Fired: true})
	s.send(100, &clr.Timer{ID: 0x1000}, 0xBBB)
	s.collects(1, clr.Move{Old: 0x1000, New: 0x8000, Length: 0x20})
	s.send(100, &clr.Timer{ID: 0x8000, Fired: true})
	s.Finish()
	timers := rowsOf[table.Timer](s)
	equal(t, "repeating timers", len(timers), 1)
	equal(t, "stack and firings", [2]int64{int64(timers[0].Stack), timers[0].Firings}, [2]int64{1, 2})
}
