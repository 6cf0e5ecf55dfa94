package etw_test

import (
	"bytes"
	"encoding/binary"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"leaktrace/etw"
	"leaktrace/event"
	"leaktrace/internal/testkit/etlscript"
)

const smallBuffer = 4096

// balancedETL opens and closes 2,000 handles over 20 seconds, and holds one more.
func balancedETL(t testing.TB, options etlscript.Options) string {
	options.BufferSize = smallBuffer
	return etlscript.File(t, options, func(s *etlscript.Script) {
		app := s.Running("app.exe", 100)
		app.Holds("Key")
		for i := range uint64(2000) {
			h := app.Main.Open("Event", app.Stack(i))
			s.Sleep(10 * time.Millisecond)
			app.Main.Close(h)
		}
	})
}

// bufferOffsets returns where each buffer of a whole file begins.
func bufferOffsets(data []byte) (offsets []int) {
	for at := 0; at < len(data); at += int(binary.LittleEndian.Uint32(data[at:])) {
		offsets = append(offsets, at)
	}
	return offsets
}

func TestDamageCostsOnlyTheBuffersThatItTouches(t *testing.T) {
	noise := func(b []byte) { _, _ = rand.NewChaCha8([32]byte{}).Read(b) }
	for name, damage := range map[string]func(buffer []byte){
		"zeroed":         func(b []byte) { clear(b) },
		"noise":          noise,
		"header":         func(b []byte) { noise(b[:72]) },
		"records":        func(b []byte) { noise(b[200:]) },
		"size too large": func(b []byte) { b[2] = 0x7F },
		"size too small": func(b []byte) { b[1] = 0 },
		"valid end":      func(b []byte) { b[51] = 0x7F },
	} {
		for _, compressed := range []bool{false, true} {
			data := loadETL(t, balancedETL(t, etlscript.Options{Compressed: compressed}))
			offsets := bufferOffsets(data)
			damage(data[offsets[20]:offsets[21]])
			got := readETL(t, saveETL(t, data))
			const perBuffer = smallBuffer / 40
			if n := len(got.handles); n < 4001-perBuffer || n > 4001 || !slices.Equal(got.causes(), []event.LossCause{event.Damaged}) {
				t.Errorf("%s, compressed %v: %d handle events, losses %+v", name, compressed, n, got.losses)
			}
			if got.listed != 1 {
				t.Errorf("%s, compressed %v: damage long before the rundown withheld it", name, compressed)
			}
		}
	}
}

func TestRecordsFromTheFutureDoNotStallTheirProcessor(t *testing.T) {
	// Seven minutes ahead, and then most of a year.
	for _, wrongByte := range []int{4, 6} {
		data := loadETL(t, balancedETL(t, etlscript.Options{}))
		buffer := data[20*smallBuffer:]
		for rest := buffer[72:binary.LittleEndian.Uint32(buffer[48:])]; len(rest) > 0; {
			rest[8+wrongByte]++ // the time, in either kind of header
			rest[16+wrongByte]++
			rest = rest[(binary.LittleEndian.Uint16(rest[4:])+7)&^7:]
		}
		got := readETL(t, saveETL(t, data))
		if end := time.Duration(got.handles[len(got.handles)-1].Time); end > 21*time.Second || len(got.losses) != 1 {
			t.Errorf("ends at %v with losses %+v", end, got.losses)
		}
	}
}

func TestRecordsOlderThanTheLogHeaderKeepTheirTimes(t *testing.T) {
	path := balancedETL(t, etlscript.Options{})
	data := loadETL(t, path)
	for _, field := range [][]byte{data[72+16:], data[72+32+264:]} { // the header's raw time and start time
		binary.LittleEndian.PutUint64(field, binary.LittleEndian.Uint64(field)+150_000_000)
	}
	want, got := readETL(t, path), readETL(t, saveETL(t, data))
	sameMoment := func(a, b event.Handle) bool {
		return want.info.Start.Add(time.Duration(a.Time)).Equal(got.info.Start.Add(time.Duration(b.Time)))
	}
	if !slices.EqualFunc(want.handles, got.handles, sameMoment) || len(got.losses) > 0 {
		t.Errorf("starts at %v, with losses %+v", got.info.Start, got.losses)
	}
}

func TestTruncationAnywhereYieldsWhatCameBefore(t *testing.T) {
	for _, compressed := range []bool{false, true} {
		data := loadETL(t, balancedETL(t, etlscript.Options{Compressed: compressed}))
		offsets := bufferOffsets(data)
		previous := -1
		for _, size := range []int{600, offsets[10], offsets[20] + 30, offsets[20] + 500, offsets[21], offsets[len(offsets)-1]} {
			got := readETL(t, saveETL(t, data[:size]))
			if len(got.handles) <= previous || !slices.Equal(got.causes(), []event.LossCause{event.Truncated}) {
				t.Fatalf("cut at %d: %d handle events after %d, losses %+v", size, len(got.handles), previous, got.losses)
			}
			previous = len(got.handles)
			// Up to the loss, nothing is missing: opens and closes alternate.
			for i, h := range got.handles {
				if want := []event.Phase{event.Start, event.End}[i%2]; h.Time < got.losses[0].Time && h.Phase != want && i < 4000 {
					t.Fatalf("cut at %d: event %d precedes the loss, and yet one is missing before it", size, i)
				}
			}
		}
	}
}

func TestAFileThatWasNeverClosedIsTruncated(t *testing.T) {
	data := loadETL(t, balancedETL(t, etlscript.Options{NoEndRundown: true}))
	clear(data[72+32+16:][:8]) // the end time
	got := readETL(t, saveETL(t, data))
	if len(got.handles) != 4000 || !slices.Equal(got.causes(), []event.LossCause{event.Truncated}) {
		t.Errorf("%d handle events, losses %+v", len(got.handles), got.losses)
	}
}

func TestAPreallocatedTailIsNoLoss(t *testing.T) {
	data := append(loadETL(t, balancedETL(t, etlscript.Options{})), make([]byte, 100_000)...)
	if got := readETL(t, saveETL(t, data)); len(got.handles) != 4001 || len(got.losses) > 0 {
		t.Errorf("%d handle events, losses %+v", len(got.handles), got.losses)
	}
}

func TestARundownWithAHoleIsNotVouchedFor(t *testing.T) {
	whole := loadETL(t, etlscript.File(t, etlscript.Options{BufferSize: smallBuffer}, func(s *etlscript.Script) {
		app := s.Running("app.exe", 100)
		for range 1000 {
			app.Holds("Event")
		}
	}))
	for _, at := range bufferOffsets(whole)[1:] {
		for name, data := range map[string][]byte{
			"zeroed":  slices.Concat(whole[:at], make([]byte, smallBuffer), whole[at+smallBuffer:]),
			"garbled": slices.Concat(whole[:at+72], make([]byte, smallBuffer-72), whole[at+smallBuffer:]),
			"cut":     whole[:at],
		} {
			if got := readETL(t, saveETL(t, data)); got.listed > 0 && len(got.handles) < 1000 {
				t.Errorf("%s at %d: vouched for a list of %d handles", name, at, len(got.handles))
			}
		}
	}
}

func TestDroppedEventsAreCountedOnce(t *testing.T) {
	data := loadETL(t, etlscript.File(t, etlscript.Options{CPUs: 1}, func(s *etlscript.Script) {
		app := s.Running("app.exe", 100)
		s.Lose(func() {
			for range 25 {
				app.Main.Open("Event", nil)
			}
		})
	}))
	total := func() (events int64) {
		got := readETL(t, saveETL(t, data))
		for _, loss := range got.losses {
			events += loss.Events
		}
		if !slices.Equal(got.causes(), []event.LossCause{event.Dropped}) {
			t.Errorf("losses %+v", got.losses)
		}
		return events
	}
	if n := total(); n != 25 {
		t.Errorf("%d lost, by the header and a buffer's flag", n)
	}
	clear(data[72+32+48:][:4]) // the header's total
	if n := total(); n != 1 {
		t.Errorf("%d lost, by a buffer's flag alone", n)
	}
}

func TestAWrappedLogLeavesNoOpenWithoutItsClose(t *testing.T) {
	for _, merged := range []bool{false, true} {
		for _, ring := range []int{33, 50, 71} {
			got := readETL(t, balancedETL(t, etlscript.Options{Circular: ring, Merged: merged}))
			if !slices.Equal(got.causes(), []event.LossCause{event.Overwritten}) || got.losses[0].Events == 0 || got.listed != 1 {
				t.Fatalf("ring of %d, merged %v: losses %+v, %d rundowns", ring, merged, got.losses, got.listed)
			}
			events := got.handles[:len(got.handles)-1]
			if len(events) < 25*ring || events[0].Time < got.losses[0].Time {
				t.Errorf("ring of %d, merged %v: %d events from %d on", ring, merged, len(events), events[0].Time)
			}
			for i, h := range events {
				if h.Phase == event.Start && events[i+1].Phase != event.End {
					t.Fatalf("ring of %d, merged %v: the open at %d is never closed", ring, merged, h.Time)
				}
			}
		}
	}
}

func TestOpenNamesTheCause(t *testing.T) {
	good := loadETL(t, balancedETL(t, etlscript.Options{}))
	patched := func(at int, b ...byte) []byte { return slices.Concat(good[:at], b, good[at+len(b):]) }
	const logHeader = 72 + 32
	// Each of these small buffers claims to unpack to 16 MiB, on a processor of its own.
	bomb := slices.Clone(good[:smallBuffer])
	for cpu := range byte(40) {
		bomb = append(bomb, []byte{0: 80, 40: cpu, 51: 1, 52: 0x40, 79: 0}...)
	}
	for want, files := range map[string][][]byte{
		"no ETL file":                {},
		"is empty":                   {{}},
		"not an ETL file":            {bytes.Repeat([]byte("text "), 200)},
		"ends inside its log header": {good[:200]},
		"no usable clock":            {patched(logHeader+256, 0, 0, 0, 0)},
		"the limit is 16777216":      {patched(logHeader+3, 0x7F)},
		"640 MiB, and the limit":     {bomb},
		"is a copy of":               {good, good},
		"another machine or boot":    {good, patched(logHeader+248+5, 0)},
	} {
		var paths []string
		for _, data := range files {
			paths = append(paths, saveETL(t, data))
		}
		if _, err := etw.Open(paths...); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	if _, err := etw.Open(t.TempDir()); err == nil || !strings.Contains(err.Error(), "not a regular file") {
		t.Errorf("a folder gives %v", err)
	}
}
