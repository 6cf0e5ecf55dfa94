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
	"strings"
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

// series is the runs of one executable on one input.
type series struct {
	executable, dir string
	times           []time.Duration
	peakMiB         int64
}

func (s *series) run(input string, command []string) (err error) {
	var c cost
	if len(s.times) == 0 || command == nil {
		_ = os.RemoveAll(s.dir)
		c, _, err = timed(s.executable, "import", input, "-o", s.dir)
	}
	if command != nil && err == nil {
		args := slices.Clone(command)
		for i := range args {
			args[i] = strings.NewReplacer("TRACE", s.dir, "FILE", input).Replace(args[i])
		}
		c, _, err = timed(s.executable, args...)
	}
	s.times, s.peakMiB = append(s.times, c.wall), max(s.peakMiB, c.peakMiB)
	return err
}

func (s *series) median() float64 {
	return slices.Sorted(slices.Values(s.times))[len(s.times)/2].Seconds()
}

// measure returns the median time and the highest peak of several runs, as cells of a table.
func measure(executable, input string, command []string) (string, error) {
	own, other := &series{executable: executable, dir: input + ".trace"}, &series{executable: *beside, dir: input + ".beside"}
	defer os.RemoveAll(own.dir)
	defer os.RemoveAll(other.dir)
	// Hashing scales the figures to another machine, and puts the file in the page cache.
	var hashing cost
	var err error
	for range 2 {
		if hashing, _, err = timed("sha256sum", input); err != nil {
			return "", err
		}
	}
	compared, otherCommand := "", command
	if slices.Contains(command, "FILE") {
		otherCommand = nil
	}
	for range *runs {
		if err = own.run(input, command); err == nil && *beside != "" {
			err = other.run(input, otherCommand)
			compared = fmt.Sprintf("%.2f s, %d MiB", other.median(), other.peakMiB)
		}
		if err != nil {
			return "", err
		}
	}
	median := own.median()
	info, err := os.Stat(input)
	if err != nil {
		return "", err
	}
	records, first, _, err := outcome(executable, own.dir)
	return fmt.Sprintf("%s | %s | %.2f s | %s | %d MiB | %s | %.2f s | %s", humanize.Bytes(uint64(info.Size())),
		humanize.Comma(records), median, humanize.Comma(int64(float64(records)/median)), own.peakMiB, compared, hashing.wall.Seconds(), first), err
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
