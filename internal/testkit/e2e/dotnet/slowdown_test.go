package dotnet

import (
	"fmt"
	"os/exec"
	"strconv"
	"testing"

	"leaktrace/internal/testkit/dotnettest"
	"leaktrace/internal/testkit/testenv"
)

// BenchmarkSlowdown times tight loops, by the traced program's own clock, so its figures are worst cases.
func BenchmarkSlowdown(b *testing.B) {
	load, err := dotnettest.Build(testenv.Tool(b, "dotnet10"), "bench/load")
	if err != nil {
		b.Fatal(err)
	}
	for _, work := range []struct {
		mode  string
		steps int
	}{{"allocate", 3_000_000}, {"gchandle", 1_000_000}, {"file", 100_000}} {
		command := load.Command(work.mode, strconv.Itoa(work.steps))
		for _, allocations := range []string{"off", "sampled", "exact"} {
			b.Run(work.mode+"/"+allocations, func(b *testing.B) {
				var untraced, traced float64
				for b.Loop() {
					untraced += nanoseconds(b, exec.Command(command[0], command[1:]...))
					cmd, _ := recordCommand(b, append([]string{"--via", "eventpipe", "--allocations", allocations, "--"}, command...)...)
					traced += nanoseconds(b, cmd)
				}
				b.ReportMetric(traced/float64(b.N*work.steps), "ns/op")
				b.ReportMetric(untraced/float64(b.N*work.steps), "untraced-ns/op")
				b.ReportMetric(traced/untraced, "times-slower")
			})
		}
	}
}

// nanoseconds runs the load program and returns the time that it prints.
func nanoseconds(b *testing.B, cmd *exec.Cmd) (elapsed float64) {
	b.Helper()
	result := testenv.Run(b, cmd)
	if _, err := fmt.Sscan(result.Stdout, &elapsed); err != nil || result.Status != 0 {
		b.Fatalf("%v: %+v", err, result)
	}
	return elapsed
}
