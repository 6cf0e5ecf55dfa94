//go:build linux && amd64

package wine

import (
	"fmt"
	"strconv"
	"syscall"
	"testing"
)

// BenchmarkLive offers records at a steady rate for ten seconds, and reports what became of them.
// Of every nine records, four are handle events and five are their 30-frame stacks. The
// stand-in makes them on the same machine, and the peak memory includes its buffers.
//
//	go test ./internal/testkit/e2e/wine -run '^$' -bench Live -benchtime 1x
func BenchmarkLive(b *testing.B) {
	const seconds = 10
	for _, rate := range []float64{0.5e6, 1e6, 2e6, 4e6, 10e6} {
		b.Run(fmt.Sprintf("%gM_per_s", rate/1e6), func(b *testing.B) {
			for b.Loop() {
				m := bootMachine(b)
				recording := m.record(launch("leaky", "flood", fmt.Sprint(rate), fmt.Sprint(seconds))...).wait(0)
				millis, _ := strconv.ParseFloat(recording.await(`pairs in (\d+) ms`), 64)
				manifest, state := m.trace().Manifest(), recording.cmd.ProcessState
				b.ReportMetric(rate*seconds/millis*1000, "offered/s")
				b.ReportMetric(float64(manifest.LostEvents), "lost")
				b.ReportMetric(float64(state.SysUsage().(*syscall.Rusage).Maxrss)/1024, "peak-MiB")
				b.ReportMetric(float64(state.UserTime()+state.SystemTime())/float64(manifest.Records), "cpu-ns/record")
			}
		})
	}
}
