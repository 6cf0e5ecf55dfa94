package reorder

import (
	"bytes"
	"cmp"
	"math"
	"math/rand/v2"
	"reflect"
	"runtime"
	"slices"
	"testing"

	"leaktrace/internal/source/windows/wire"
)

func drain(w *Window, until wire.Ticks) (records []wire.Record) {
	for w.Release(until, func(r *wire.Record) {
		kept := *r
		kept.Stack, kept.Payload = bytes.Clone(r.Stack), bytes.Clone(r.Payload)
		records = append(records, kept)
	}) {
	}
	return records
}

func TestAgreesWithAStableSort(t *testing.T) {
	const disorder = 500
	for seed := range uint64(10) {
		random := rand.New(rand.NewPCG(seed, 0))
		w := New(8)
		feeds := []*Feed{w.Open(0, false), w.Open(0, true)}
		var want, got []wire.Record
		for i := range 20_000 {
			r := wire.Record{
				Ticks: wire.Ticks(i/4 + random.IntN(1+int(seed)*disorder/10)), Provider: wire.Runtime, ID: uint16(i),
				Version: 1, PointerSize: 4, FrameSize: 8, PID: random.Uint32(), TID: random.Uint32(),
				Stack: bytes.Repeat([]byte{byte(i)}, random.IntN(200)), Payload: bytes.Repeat([]byte{byte(i + 1)}, random.IntN(900)),
			}
			feeds[i%2].Add(&r)
			want = append(want, r)
			if random.IntN(300) == 0 {
				got = append(got, drain(w, w.Reached(wire.Ticks(i/4))-disorder)...)
			}
		}
		got = append(got, drain(w, math.MaxInt64)...)
		slices.SortStableFunc(want, func(a, b wire.Record) int { return cmp.Compare(a.Ticks, b.Ticks) })
		if late, dropped := w.Late(), w.Dropped(); !reflect.DeepEqual(got, want) || late+dropped != 0 || w.used.Load() != 1 {
			t.Fatalf("seed %d: %d of %d records, %d late, %d dropped, %d chunks in use", seed, len(got), len(want), late, dropped, w.used.Load())
		}
	}
}

func TestStragglerIsCountedAndStillEmitted(t *testing.T) {
	w := New(8)
	f := w.Open(0, false)
	f.Add(&wire.Record{Ticks: 20})
	drain(w, 30)
	f.Add(&wire.Record{Ticks: 10})
	f.Add(&wire.Record{Ticks: 25})
	if got, late := drain(w, 30), w.Late(); len(got) != 2 || late != 1 {
		t.Errorf("%d records, %d late", len(got), late)
	}
}

func TestReachedFollowsABacklogAndThenTheClock(t *testing.T) {
	w := New(8)
	current, behind := w.Open(0, false), w.Open(0, true)
	expect := func(now, want wire.Ticks) {
		t.Helper()
		if got := w.Reached(now); got != want {
			t.Errorf("at %d: reached %d, want %d", now, got, want)
		}
	}
	expect(100, 100)
	current.Add(&wire.Record{Ticks: 990})
	behind.Add(&wire.Record{Ticks: 200})
	expect(1000, 200)
	expect(1050, 250)
	behind.Close()
	expect(1100, 1090)
}

var large = make([]byte, math.MaxUint16)

func TestOverrunIsBoundedAndCounted(t *testing.T) {
	const sent = 1000
	w := New(8)
	f := w.Open(0, false)
	for i := range sent {
		f.Add(&wire.Record{Ticks: wire.Ticks(1 + i), Payload: large})
	}
	early := len(drain(w, 0))
	kept := early + len(drain(w, sent))
	if dropped := w.Dropped(); early == 0 || early == kept || kept*len(large) > 8<<20 || kept+int(dropped) != sent {
		t.Errorf("%d kept, %d of them released early, %d dropped", kept, early, dropped)
	}
}

func TestPatientFeedLosesNothing(t *testing.T) {
	const sent = 1000
	w := New(8)
	done := make(chan struct{})
	go func() {
		defer close(done)
		f := w.Open(0, true)
		for i := range sent {
			f.Add(&wire.Record{Ticks: wire.Ticks(1 + i), Payload: large})
		}
		// Nobody reads these, so only Close lets them return.
		for range sent {
			f.Add(&wire.Record{Ticks: sent + 1, Payload: large})
		}
	}()
	for next := wire.Ticks(1); next <= sent; runtime.Gosched() {
		w.Release(sent, func(r *wire.Record) {
			if next <= sent && r.Ticks != next {
				t.Fatalf("record %d came in place of %d", r.Ticks, next)
			}
			next++
		})
	}
	w.Close()
	<-done
}

func BenchmarkWindow(b *testing.B) {
	const cpus, perBuffer = 4, 1000
	w := New(256)
	f := w.Open(0, false)
	r := wire.Record{Payload: make([]byte, 128)}
	for i := 0; b.Loop(); i++ {
		start := i / (cpus * perBuffer) * cpus * perBuffer
		r.Ticks = wire.Ticks(start + i%perBuffer*cpus + i/perBuffer%cpus)
		f.Add(&r)
		for i == start && w.Release(wire.Ticks(start-100_000), func(*wire.Record) {}) {
		}
	}
}
