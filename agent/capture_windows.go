package agent

import (
	"context"
	"errors"
	"fmt"

	"leaktrace/internal/record"
	"leaktrace/internal/record/etwcapture"
	"leaktrace/internal/record/helper"
	"leaktrace/internal/record/pipecapture"
)

const defaultSource = sourceETW

var helperJobs = []helper.Job{pipecapture.KeepPort, etwcapture.StopSessions}

func newCapture(source string, plan record.Plan) (record.Capture, error) {
	if source == sourceEventPipe {
		return pipecapture.New(plan)
	}
	if source == sourcePerf {
		return nil, errors.New("perf events exist only on Linux; leave out --via")
	}
	c, err := etwcapture.New(plan)
	return offeringEventPipe{c}, err
}

// offeringEventPipe tells a user who may not trace the kernel of the other way.
type offeringEventPipe struct{ record.Capture }

func (c offeringEventPipe) Start(ctx context.Context, host record.Host, end context.CancelCauseFunc) error {
	err := c.Capture.Start(ctx, host, end)
	if errors.Is(err, etwcapture.ErrNotElevated) {
		err = fmt.Errorf("%w.\nWithout them, --via eventpipe records a program on .NET 8 or later: its GC handles, timers, threads, undisposed objects and heap."+
			"\nIt cannot see kernel handles, native code or .NET Framework", err)
	}
	return err
}
