package dotnet

import (
	"bufio"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/procfs"

	"leaktrace/internal/testkit/testenv"
)

// BenchmarkLargeHeap asks for three snapshots of 20 million objects, and gives the peak memory of recording and of reporting.
func BenchmarkLargeHeap(b *testing.B) {
	command := ending(b, "Big").Command("20", "600")
	big := exec.Command(command[0], command[1:]...)
	output, _ := big.StdoutPipe()
	if err := big.Start(); err != nil {
		b.Fatal(err)
	}
	defer func() { _, _ = big.Process.Kill(), big.Wait() }()
	bufio.NewScanner(output).Scan() // the heap is built

	recorder, trace := recordCommand(b, "--pid", strconv.Itoa(big.Process.Pid))
	if err := recorder.Start(); err != nil {
		b.Fatal(err)
	}
	defer recorder.Process.Kill() //nolint:errcheck // it has gone, unless the benchmark failed
	time.Sleep(2 * time.Second)
	for range 3 {
		if r := testenv.Run(b, exec.Command(leaktrace, "snapshot", "--trace", trace)); r.Status != 0 {
			b.Fatalf("%+v", r)
		}
	}
	time.Sleep(15 * time.Second) // the last one is being stored
	// The recorder goes on to report, so its peak is read before it stops.
	process, _ := procfs.NewProc(recorder.Process.Pid)
	status, err := process.NewStatus()
	if err != nil {
		b.Fatal(err)
	}
	b.ReportMetric(float64(status.VmHWM>>20), "record-MiB")
	_, _ = recorder.Process.Signal(os.Interrupt), recorder.Wait()

	const query = "SELECT count(*) FILTER (complete AND objects > 2e7) || ' whole' FROM snapshots"
	if r := testenv.Run(b, exec.Command(leaktrace, "query", trace, "--sql", query)); !strings.Contains(r.Stdout, "3 whole") {
		b.Fatalf("%+v", r)
	}
	report, began := exec.Command(leaktrace, "report", trace), time.Now()
	b.Log(testenv.Run(b, report).Stdout)
	b.ReportMetric(time.Since(began).Seconds(), "report-s")
	b.ReportMetric(float64(report.ProcessState.SysUsage().(*syscall.Rusage).Maxrss>>10), "report-MiB")
}
