package wire

import (
	"math"
	"testing"
	"time"

	"leaktrace/event"
)

func TestClock(t *testing.T) {
	const week = 7 * 24 * time.Hour
	for _, c := range []struct {
		frequency int64
		ticks     Ticks
		want      event.Time
	}{
		{10_000_000, 1_606_330, event.Time(60_633 * time.Microsecond)},
		{10_000_000, 5, 0},
		{3_117_777, 1_000_000 + 3_117_777, event.Time(time.Second)},
		{3_400_000_000, 1_000_000 + 3_400_000_000*7*24*3600, event.Time(week)},
		{10_000_000, math.MaxInt64, farFuture},
		{1, math.MaxInt64, farFuture},
	} {
		if got := (Clock{Origin: 1_000_000, Frequency: c.frequency}).Time(c.ticks); got != c.want {
			t.Errorf("%+v gives %d", c, got)
		}
	}
}

func TestIdentifyTakesTheIDOfAManifestAndTheOpcodeOfAClass(t *testing.T) {
	var r Record
	if r.Identify(Runtime.GUID(), 82, 9); r.Provider != Runtime || r.ID != 82 {
		t.Errorf("got %+v", r)
	}
	object := ReadGUID([]byte("\x50\x7f\x49\x89\xfe\xef\x40\x44\x8c\xf2\xce\x6b\x1c\xdc\xac\xa7"))
	if r.Identify(object, 0, 32); r.Provider != Object || r.ID != 32 || object.String() != "89497f50-effe-4440-8cf2-ce6b1cdcaca7" {
		t.Errorf("got %+v for %v", r, object)
	}
}
