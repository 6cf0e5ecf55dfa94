package linux

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"syscall"
	"testing"
	"time"

	"leaktrace/internal/testkit/dotnettest"
	"leaktrace/internal/testkit/recordings"
	"leaktrace/internal/testkit/testenv"
)

// BenchmarkPeers measures the processor time of tool and program together. A short run's is subtracted, which takes out the start-up.
func BenchmarkPeers(b *testing.B) {
	storm, output := compileC(b, "storm", "testdata/storm.c"), filepath.Join(b.TempDir(), "output")
	for _, peer := range []struct {
		name    string
		opens   int
		command []string
	}{
		{"untraced", 200_000, []string{"env"}},
		{"leaktrace", 200_000, []string{leaktrace, "record", "-o", output, "--"}},
		{"valgrind", 200_000, []string{"valgrind", "-q", "--track-fds=yes"}},
		{"strace", 10_000, []string{"strace", "-f", "-k", "-e", "trace=openat,close", "-o", output}},
		{"perf", 200_000, []string{"perf", "record", "-q", "-m", "8192", "-e", "syscalls:sys_exit_openat/call-graph=dwarf/", "-e", "syscalls:sys_enter_close", "-o", output}},
	} {
		b.Run(peer.name, func(b *testing.B) {
			spent := func(opens int) time.Duration {
				defer os.RemoveAll(output)
				cmd := exec.Command(testenv.Tool(b, peer.command[0]), append(peer.command[1:], storm, strconv.Itoa(opens), "20000")...)
				run(b, cmd)
				return cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()
			}
			var total time.Duration
			for b.Loop() {
				total += spent(peer.opens+20) - spent(20)
			}
			b.ReportMetric(float64(total)/float64(b.N*peer.opens), "ns/op")
		})
	}
}

// BenchmarkPace offers opens for ten seconds.
func BenchmarkPace(b *testing.B) {
	storm := compileC(b, "storm", "testdata/storm.c")
	for _, pace := range []int{20_000, 50_000, 100_000} {
		b.Run(strconv.Itoa(pace), func(b *testing.B) {
			for b.Loop() {
				cmd, trace := recordCommand(b, "--", storm, strconv.Itoa(10*pace), strconv.Itoa(pace))
				run(b, cmd)
				b.ReportMetric(float64(report(b, trace).Trace.LostEvents), "lost")
				b.ReportMetric(peakMiB(cmd), "MiB")
			}
		})
	}
}

func peakMiB(cmd *exec.Cmd) float64 {
	return float64(cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss) / 1024
}

// BenchmarkKestrel loads one service by turns with and without an attached recorder. `dotnet` must have the ASP.NET Core runtime.
func BenchmarkKestrel(b *testing.B) {
	needRights(b)
	service, err := dotnettest.Build(testenv.Tool(b, "dotnet"), "bench/kestrel")
	if err != nil {
		b.Fatal(err)
	}
	address := "http://127.0.0.1:" + freePort(b)
	pid := start(b, exec.Command(service.Dotnet, service.DLL, address))
	for _, connection := range []string{"keep-alive", "close"} {
		b.Run(connection, func(b *testing.B) {
			load := func() float64 { return requestRate(b, address, connection) }
			_, _ = load(), load() // the JIT's warm-up
			var untraced, traced, peak, share float64
			began := make(chan usage, 1)
			for b.Loop() {
				untraced += load()
				cmd, _ := recordCommand(b, "--pid", pid, "--duration", "19s")
				if err := cmd.Start(); err != nil {
					b.Fatal(err)
				}
				time.Sleep(2900 * time.Millisecond) // the attach, and its two lists of methods
				traced += load()
				// The recorder's own share is taken once the connections have been opened.
				time.AfterFunc(2*time.Second, func() { began <- usage{time.Now(), processorTime(b, cmd)} })
				run(b, exec.Command(testenv.Tool(b, "wrk"), "-t1", "-c32", "-d11", "-H", "Connection: "+connection, address))
				from := <-began
				share += float64(processorTime(b, cmd)-from.spent) / float64(time.Since(from.at))
				if err := cmd.Wait(); err != nil {
					b.Fatal(err)
				}
				peak = max(peak, peakMiB(cmd))
			}
			b.ReportMetric(untraced/float64(b.N), "untraced-requests/s")
			b.ReportMetric(100*traced/untraced, "%kept")
			b.ReportMetric(100*share/float64(b.N), "%core-recorder")
			b.ReportMetric(peak, "MiB")
		})
	}
}

type usage struct {
	at    time.Time
	spent time.Duration
}

func requestRate(b *testing.B, address, connection string) float64 {
	output := run(b, exec.Command(testenv.Tool(b, "wrk"), "-t1", "-c32", "-d4", "-H", "Connection: "+connection, address)).Stdout
	rate, _ := strconv.ParseFloat(regexp.MustCompile(`Requests/sec: *(\S+)`).FindStringSubmatch(output)[1], 64)
	return rate
}

// BenchmarkLaunch starts the same service in each way by turns, warms it up for eight seconds, and loads it for eight more.
func BenchmarkLaunch(b *testing.B) {
	needRights(b)
	service, err := dotnettest.Build(testenv.Tool(b, "dotnet"), "bench/kestrel")
	if err != nil {
		b.Fatal(err)
	}
	ways := map[string][]string{"untraced": nil, "default": {}, "eventpipe": {"--via", "eventpipe"}, "exact": {"--allocations", "exact"}}
	rates := map[string]float64{}
	for b.Loop() {
		for way, flags := range ways {
			address := "http://127.0.0.1:" + freePort(b)
			cmd := exec.Command(service.Dotnet, service.DLL, address)
			if flags != nil {
				cmd, _ = recordCommand(b, slices.Concat(flags, []string{"--"}, cmd.Args)...)
			}
			start(b, cmd)
			_, _ = requestRate(b, address, "keep-alive"), requestRate(b, address, "keep-alive")
			rates[way] += requestRate(b, address, "keep-alive") + requestRate(b, address, "keep-alive")
			_ = cmd.Process.Signal(os.Interrupt)
			_ = cmd.Wait()
		}
	}
	b.ReportMetric(rates["untraced"]/float64(2*b.N), "untraced-requests/s")
	for _, way := range []string{"default", "eventpipe", "exact"} {
		b.ReportMetric(100*rates[way]/rates["untraced"], "%kept-"+way)
	}
}

func freePort(b *testing.B) string {
	port, err := recordings.FreePort()
	must(b, err)
	return port
}
