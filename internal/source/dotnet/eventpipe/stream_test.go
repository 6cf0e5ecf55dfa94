package eventpipe

import (
	"bytes"
	"context"
	"errors"
	"math/rand/v2"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"leaktrace/event"
	"leaktrace/internal/source/dotnet/clr"
)

type reading struct {
	destroyed []clr.DestroyHandle
	lost      map[event.LossCause]int64
	name      string
}

func (r reading) handles() (ids []int) {
	for _, e := range r.destroyed {
		ids = append(ids, int(e.ID))
	}
	return ids
}

func (r reading) has(cause event.LossCause) bool { _, ok := r.lost[cause]; return ok }

// readSource also checks what every stream promises: time order, a process id, and the process first.
func readSource(t testing.TB, source event.Source) reading {
	t.Helper()
	r := reading{lost: map[event.LossCause]int64{}}
	var now event.Time
	var process *event.Process
	err := source.Read(t.Context(), func(e event.Event) {
		switch e := e.(type) {
		case *event.Process:
			process, r.name = e, e.Name
		case *event.Loss:
			r.lost[e.Cause] += e.Events
		case *clr.DestroyHandle:
			r.destroyed = append(r.destroyed, *e)
			r.destroyed[len(r.destroyed)-1].Stack = slices.Clone(e.Stack)
		}
		if process == nil || e.Head().PID != process.ID || e.Head().Time < now {
			t.Fatalf("at %d, in process %+v: %T %+v", now, process, e, e)
		}
		now = e.Head().Time
	})
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func read(t *testing.T, trace []byte) reading {
	t.Helper()
	stream, err := NewStream(bytes.NewReader(trace))
	if err != nil {
		t.Fatal(err)
	}
	return readSource(t, stream)
}

func TestStackIDsExpireAtSequencePoints(t *testing.T) {
	for _, plain := range []bool{false, true} {
		got := read(t, newScript(5, plain).
			stack(1, 0xa, 0xb).events(scripted{thread: 7, sequence: 1, stack: 1, ticks: 3, handle: 1}).sequencePoint(7, 1).
			stack(1, 0xc).events(scripted{thread: 7, sequence: 2, stack: 1, ticks: 4, handle: 2}).end())
		want := []clr.DestroyHandle{
			{Header: event.Header{Time: 300, PID: scriptedPID, TID: 7, Stack: []event.Address{0xa, 0xb}}, ID: 1},
			{Header: event.Header{Time: 400, PID: scriptedPID, TID: 7, Stack: []event.Address{0xc}}, ID: 2},
		}
		if diff := cmp.Diff(want, got.destroyed); diff != "" || len(got.lost) > 0 {
			t.Errorf("uncompressed %v: lost %v, events (-want +got):\n%s", plain, got.lost, diff)
		}
	}
}

// As the runtime does, each batch lists one thread's events after another's, the oldest first.
func TestThreadsAreMergedByTime(t *testing.T) {
	for seed := range uint64(50) {
		random := rand.New(rand.NewPCG(seed, 0))
		s, sequences := newScript(4, seed%2 == 0), map[uint64]uint32{}
		var want []int
		for range 5 {
			batch := make([]scripted, 1+random.IntN(60))
			for i := range batch {
				thread := 1 + random.Uint64N(5)
				sequences[thread]++
				batch[i] = scripted{thread: thread, sequence: sequences[thread], ticks: int64(len(want)), handle: uint32(len(want)), sorted: i == 0}
				want = append(want, len(want))
			}
			first := batch[0].thread
			slices.SortStableFunc(batch, func(a, b scripted) int { return int(a.thread^first) - int(b.thread^first) })
			for block := range slices.Chunk(batch, 1+random.IntN(20)) {
				s.events(block...)
			}
		}
		if got := read(t, s.end()); !slices.Equal(got.handles(), want) || len(got.lost) > 0 {
			t.Fatalf("seed %d: lost %v, order %v", seed, got.lost, got.handles())
		}
	}
}

func TestDroppedEventsAreCounted(t *testing.T) {
	at := func(sequences ...uint32) *script {
		s := newScript(4, false)
		for _, sequence := range sequences {
			s.events(scripted{thread: 7, sequence: sequence})
		}
		return s
	}
	for name, c := range map[string]struct {
		script *script
		want   int64
	}{
		"a gap":                           {at(1, 5, 6), 3},
		"before the first":                {at(3), 2},
		"after the last":                  {at(1).sequencePoint(7, 10), 9},
		"shown twice":                     {at(1).sequencePoint(7, 10).events(scripted{thread: 7, sequence: 11}), 9},
		"a sequence point that is behind": {at(1, 2, 3).sequencePoint(7, 2).events(scripted{thread: 7, sequence: 4}), 0},
		"every event of a thread":         {at(1).sequencePoint(8, 4), 4},
		"a reused thread id":              {at(1, 2, 3, 1, 2), 0},
	} {
		if got := read(t, c.script.end()).lost[event.Dropped]; got != c.want {
			t.Errorf("%s: %d dropped, want %d", name, got, c.want)
		}
	}
}

// threeBlocks also returns where the second block lies.
func threeBlocks() (trace []byte, from, to int) {
	s := newScript(4, false).events(scripted{thread: 7, sequence: 1, ticks: 1, handle: 1})
	from = len(s.bytes)
	to = len(s.events(scripted{thread: 7, sequence: 2, ticks: 2, handle: 2}, scripted{thread: 7, sequence: 3, ticks: 3, handle: 3}).bytes)
	return s.events(scripted{thread: 7, sequence: 4, ticks: 4, handle: 4}).end(), from, to
}

func TestTruncatedTraceYieldsWhatIsThere(t *testing.T) {
	trace, from, to := threeBlocks()
	for size := from; size < len(trace); size++ {
		got := read(t, trace[:size])
		if !got.has(event.Truncated) || got.has(event.Damaged) || len(got.destroyed) == 0 {
			t.Errorf("cut to %d bytes: lost %v, events %v", size, got.lost, got.handles())
		}
	}
	if got := read(t, trace[:to-2]).handles(); !slices.Equal(got, []int{1, 2}) {
		t.Errorf("cut inside the third event: %v", got)
	}
}

func TestReadingGoesOnAfterDamage(t *testing.T) {
	_, from, to := threeBlocks()
	for name, span := range map[string][2]int{"the whole block": {from, to}, "its type": {from, from + 1}, "its size": {from + 26, from + 30}, "its events": {to - 30, to - 1}} {
		trace, _, _ := threeBlocks()
		copy(trace[span[0]:span[1]], bytes.Repeat([]byte{0xff}, to))
		got := read(t, trace)
		if !slices.Equal(got.handles(), []int{1, 4}) || !cmp.Equal(got.lost, map[event.LossCause]int64{event.Damaged: 2}) {
			t.Errorf("%s: lost %v, events %v", name, got.lost, got.handles())
		}
	}
}

func TestRefusals(t *testing.T) {
	for want, trace := range map[string][]byte{
		"nettrace version 6 is newer": put([]byte(magic), 0, 6, 0),
		"nettrace version 7 is newer": newScript(7, false).end(),
		"not a nettrace file":         []byte("Dear diary,"),
		"ends inside its header":      newScript(4, false).bytes[:60],
	} {
		if _, err := NewStream(bytes.NewReader(trace)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestQuietConnectionReleasesItsLastEvents(t *testing.T) {
	runtime, conn := net.Pipe()
	defer conn.Close()
	go func() {
		_, _ = runtime.Write(newScript(4, false).events(scripted{thread: 7, sequence: 1, ticks: 9, handle: 1}).bytes)
	}()
	stream, err := NewLiveStream(conn, 1000)
	if err != nil {
		t.Fatal(err)
	}
	giveUp := time.AfterFunc(time.Minute, func() { runtime.Close() })
	var pid event.PID
	err = stream.Read(t.Context(), func(e event.Event) {
		if _, ok := e.(*clr.DestroyHandle); ok && giveUp.Stop() {
			pid = e.Head().PID
			runtime.Close()
		}
	})
	if err != nil || pid != 1000 {
		t.Errorf("while the connection was open: pid %d, error %v", pid, err)
	}
}

func TestCancelledRead(t *testing.T) {
	trace, _, _ := threeBlocks()
	stream, err := NewStream(bytes.NewReader(trace))
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	if err := stream.Read(ctx, func(event.Event) { cancel() }); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func FuzzStream(f *testing.F) {
	for _, plain := range []bool{false, true} {
		f.Add(newScript(4, plain).stack(1, 2).events(scripted{7, 1, 1, 5, true, 1}, scripted{8, 3, 0, 2, false, 2}).sequencePoint(7, 4).end())
	}
	f.Fuzz(func(t *testing.T, trace []byte) {
		if stream, err := NewStream(bytes.NewReader(trace)); err == nil {
			readSource(t, stream)
		}
	})
}
