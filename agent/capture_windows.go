package agent

import (
	"context"
	"errors"
	"fmt"

	"leaktrace/internal/capture"
	"leaktrace/internal/capture/etwcapture"
	"leaktrace/internal/capture/pipecapture"
)

const defaultSource = sourceETW

func newCapture(source string, plan capture.Plan) (capture.Capture, error) {
	if source == sourceEventPipe {
		return pipecapture.New(plan)
	}
	c, err := etwcapture.New(plan)
	return offeringEventPipe{c}, err
}

// offeringEventPipe tells a user who may not trace the kernel of the other way.
type offeringEventPipe struct{ capture.Capture }

func (c offeringEventPipe) Run(ctx context.Context, host capture.Host) (capture.Outcome, error) {
	outcome, err := c.Capture.Run(ctx, host)
	if errors.Is(err, etwcapture.ErrNotElevated) {
		err = fmt.Errorf("%w.\nWithout them, --via eventpipe records a program on .NET 8 or later: its GC handles, timers, threads, undisposed objects and heap."+
			"\nIt cannot see kernel handles, native code or .NET Framework", err)
	}
	return outcome, err
}
