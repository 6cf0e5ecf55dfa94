//go:build linux

package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime/debug"
	"slices"
	"syscall"
	"time"

	"github.com/dustin/go-humanize"

	"leaktrace/internal/finding"
)

// cost is what a whole process took.
type cost struct {
	wall    time.Duration
	peakMiB int64
}

func timed(program string, args ...string) (cost, []byte, error) {
	cmd := exec.Command(program, args...)
	// The kernel starts a child's peak at its parent's, so this process's own is reset first.
	resetPeak()
	began := time.Now()
	out, err := cmd.Output()
	if exit, failed := errors.AsType[*exec.ExitError](err); failed {
		return cost{}, nil, fmt.Errorf("%w: %s", err, exit.Stderr)
	} else if err != nil {
		return cost{}, nil, err
	}
	return cost{time.Since(began), cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss >> 10}, out, nil
}

// measure returns the median time and the highest peak of several runs, as cells of a table.
func measure(executable, input string, report bool) (string, error) {
	dir := input + ".trace"
	defer os.RemoveAll(dir)
	// Hashing scales the figures to another machine, and puts the file in the page cache.
	var hashing cost
	var err error
	for range 2 {
		if hashing, _, err = timed("sha256sum", input); err != nil {
			return "", err
		}
	}
	var times []time.Duration
	var peak int64
	for i := range *runs {
		var c cost
		if i == 0 || !report {
			_ = os.RemoveAll(dir)
			c, _, err = timed(executable, "import", input, "-o", dir)
		}
		if report && err == nil {
			c, _, err = timed(executable, "report", dir)
		}
		if err != nil {
			return "", err
		}
		times, peak = append(times, c.wall), max(peak, c.peakMiB)
	}
	slices.Sort(times)
	median := times[len(times)/2].Seconds()
	info, err := os.Stat(input)
	if err != nil {
		return "", err
	}
	records, first, _, err := outcome(executable, dir)
	return fmt.Sprintf("%s | %s | %.2f s | %s | %d MiB | %.2f s | %s", humanize.Bytes(uint64(info.Size())),
		humanize.Comma(records), median, humanize.Comma(int64(float64(records)/median)), peak, hashing.wall.Seconds(), first), err
}

// outcome shows that the work was done, and done right.
func outcome(executable, dir string) (records int64, first string, c cost, err error) {
	c, out, err := timed(executable, "report", dir, "--format", "json")
	var report finding.Report
	if err == nil {
		err = json.Unmarshal(out, &report)
	}
	first = "none"
	if len(report.Findings) > 0 {
		f := report.Findings[0]
		first = fmt.Sprintf("%s of %s at %s", f.Verdict, humanize.Comma(f.Outstanding), f.Site)
	}
	if len(report.Findings) > 1 {
		first += fmt.Sprintf(", and %d more", len(report.Findings)-1)
	}
	if lost := report.Trace.LostEvents; lost > 0 {
		first += fmt.Sprintf("; %s events lost", humanize.Comma(lost))
	}
	return report.Trace.Records, first, c, err
}

func resetPeak() {
	debug.FreeOSMemory()
	_ = os.WriteFile("/proc/self/clear_refs", []byte("5"), 0)
}
