package doctor

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"leaktrace/internal/record/etwcapture"
	"leaktrace/internal/source/windows/evntrace"
	"leaktrace/internal/table"
	"leaktrace/trace"
)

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
	checkFindings(ctx, c, recorded, self)
	c.check("user provider", checkCollection(recorded), "the child's .NET runtime events arrived in the same session")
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

func checkCollection(recorded *trace.Reader) error {
	arrived := false
	err := trace.Scan(recorded, func(gc *table.GC) { arrived = arrived || gc.Number == collection })
	if err == nil && !arrived {
		return errors.New("the child's events did not arrive, so .NET frames would have no names; record .NET programs with PerfView or --via eventpipe")
	}
	return err
}
