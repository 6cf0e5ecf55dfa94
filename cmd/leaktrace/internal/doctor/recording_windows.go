package doctor

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"leaktrace/agent"
	"leaktrace/internal/analyze"
	"leaktrace/internal/finding"
	"leaktrace/internal/record/etwcapture"
	"leaktrace/internal/source/windows/evntrace"
	"leaktrace/internal/table"
	"leaktrace/trace"
)

// childPatience ends the recording if the child hangs.
const childPatience = 2 * time.Minute

func checkRecording(ctx context.Context, c *checklist) {
	self, selfErr := os.Executable()
	dir, dirErr := os.MkdirTemp("", "leaktrace-doctor-")
	if err := errors.Join(selfErr, dirErr); err != nil {
		c.check("session", err, "")
		return
	}
	defer os.RemoveAll(dir)
	// Whether a token may trace the kernel is a matter of access lists, so the test of it is to try.
	recorded, err := record(ctx, c, self, dir)
	if errors.Is(err, etwcapture.ErrNotElevated) {
		c.check("privileges", err, "")
		return
	}
	if err == nil {
		c.check("privileges", nil, "this user may trace the kernel")
	}
	if !checkSlots(c) {
		return
	}
	if c.check("session", err, "started, delivered events and stopped"); err != nil {
		return
	}
	result, err := analyze.Run(ctx, recorded, analyze.Options{})
	if err != nil {
		c.check("report", err, "")
		return
	}
	leak, err := findLeak(result.Report)
	if c.check("handle events", err, fmt.Sprintf("the child leaked %d handles, and all were found", leaked)); err == nil {
		c.check("call stacks", checkSite(leak, filepath.Base(self)), "they are blamed on "+leak.Site)
	}
	c.check("user provider", checkCollection(recorded), "the child's .NET runtime events arrived in the same session")
}

func record(ctx context.Context, c *checklist, self, dir string) (*trace.Reader, error) {
	var complaint strings.Builder
	status, err := agent.Record(ctx, agent.Recording{
		Options: agent.Options{Dir: dir, Warn: func(message string) { c.note("session", message) }},
		Command: []string{self, ChildCommand}, Stderr: &complaint, Duration: childPatience,
	})
	if err != nil {
		return nil, err
	}
	if status != 0 {
		return nil, fmt.Errorf("the child failed with exit status %d: %s", status, &complaint)
	}
	return trace.Open(dir)
}

// checkSlots counts the kernel loggers that others hold. Two of the eight slots are kept for loggers with fixed names.
func checkSlots(c *checklist) bool {
	const slots = 6
	names, err := evntrace.SystemLoggers()
	if err != nil {
		c.note("logger slots", "they cannot be counted: "+err.Error())
		return true
	}
	names = slices.DeleteFunc(names, func(name string) bool { return name == "NT Kernel Logger" || name == "Circular Kernel Context Logger" })
	if len(names) >= slots {
		err = fmt.Errorf("none is free; stop one of these with `logman stop NAME -ets`: %s", strings.Join(names, ", "))
	}
	c.check("logger slots", err, fmt.Sprintf("%d of %d are free", slots-len(names), slots))
	return err == nil
}

func findLeak(report *finding.Report) (leak finding.Finding, err error) {
	var opened, outstanding int64
	for _, f := range report.Findings {
		if f.Type == leakedType {
			opened, outstanding = opened+f.Opened, outstanding+f.Outstanding
			if f.Outstanding > leak.Outstanding {
				leak = f
			}
		}
	}
	switch {
	case opened == 0:
		err = errors.New("none arrived from the child; in a container, record on the host; elsewhere, try `wpr -start Handle` and import its file")
	case outstanding != leaked:
		err = fmt.Errorf("the child leaked %d of its %d handles, but the trace shows %d of %d, with %d events lost",
			leaked, 2*leaked, outstanding, opened, report.Trace.LostEvents)
	}
	return leak, err
}

func checkSite(leak finding.Finding, executable string) error {
	switch {
	case len(leak.Stack) == 0:
		return errors.New("the handle events came without stacks, so no call site can be named")
	case leak.Verdict != finding.Leak || leak.Outstanding != leaked || !strings.EqualFold(leak.Stack[0].Module, executable):
		return fmt.Errorf("expected a leak of %d in %s, but the verdict is %s for %d at %s", leaked, executable, leak.Verdict, leak.Outstanding, leak.Site)
	}
	return nil
}

func checkCollection(recorded *trace.Reader) error {
	arrived := false
	err := trace.Scan(recorded, func(gc *table.GC) { arrived = arrived || gc.Number == collection })
	if err == nil && !arrived {
		return errors.New("the child's events did not arrive, so .NET frames would have no names; record .NET programs with PerfView or --via eventpipe")
	}
	return err
}
