package linux

import (
	"fmt"
	"os/exec"
	"strconv"
	"testing"
	"time"

	"github.com/prometheus/procfs"

	"leaktrace/internal/source/linux/perf"
)

// BenchmarkCosts runs work that opens nothing, by turns with and without the recorder.
func BenchmarkCosts(b *testing.B) {
	program := compileC(b, "costs", "testdata/costs.c")
	var untraced, traced [3]float64
	add := func(sums *[3]float64, cmd *exec.Cmd) {
		var call, sleep, thread float64
		_, err := fmt.Sscanf(run(b, cmd).Stdout, "%f ns a call, %f ns a sleep, %f ns a thread", &call, &sleep, &thread)
		must(b, err)
		*sums = [3]float64{sums[0] + call, sums[1] + sleep, sums[2] + thread}
	}
	for b.Loop() {
		add(&untraced, exec.Command(program))
		cmd, _ := recordCommand(b, "--", program)
		add(&traced, cmd)
	}
	for i, work := range []string{"call", "switch", "thread"} {
		b.ReportMetric(untraced[i]/float64(b.N), "ns/untraced-"+work)
		b.ReportMetric(traced[i]/untraced[i], "times/"+work)
	}
}

// BenchmarkBursts uses the buffers that a machine with 64 processors gets.
func BenchmarkBursts(b *testing.B) {
	program := compileC(b, "bursts", "testdata/bursts.c")
	var lost int64
	for b.Loop() {
		lost += report(b, record(b, "--buffer-size", strconv.Itoa(perf.RingBytes(64)), "--", program)).Trace.LostEvents
	}
	b.ReportMetric(float64(lost), "lost")
}

// BenchmarkChildren gives the peak memory of a recording and its report, for ever more children that have gone.
func BenchmarkChildren(b *testing.B) {
	needRights(b)
	for _, children := range []string{"3000", "12000"} {
		b.Run(children, func(b *testing.B) {
			for b.Loop() {
				cmd, _ := recordCommand(b, "--", "sh", "-c", `for i in $(seq $0); do /bin/true; done; grep VmHWM /proc/$PPID/status`, children)
				var recording float64
				_, err := fmt.Sscanf(run(b, cmd).Stdout, "VmHWM: %f", &recording)
				must(b, err)
				b.ReportMetric(recording/1024, "MiB-recording")
				b.ReportMetric(peakMiB(cmd), "MiB-with-report")
			}
		})
	}
}

// processorTime is what a running process has used so far.
func processorTime(b *testing.B, cmd *exec.Cmd) time.Duration {
	p, err := procfs.NewProc(cmd.Process.Pid)
	must(b, err)
	stat, err := p.Stat()
	must(b, err)
	return time.Duration(stat.CPUTime() * float64(time.Second))
}
