//go:build !windows && !linux

package agent

import (
	"errors"

	"leaktrace/internal/record"
	"leaktrace/internal/record/helper"
	"leaktrace/internal/record/pipecapture"
)

const defaultSource = sourceEventPipe

var helperJobs = []helper.Job{pipecapture.KeepPort}

func newCapture(source string, plan record.Plan) (record.Capture, error) {
	if source != sourceEventPipe {
		return nil, errors.New("ETW exists only on Windows, and perf events only on Linux; here leaktrace records .NET programs, over EventPipe")
	}
	return pipecapture.New(plan)
}
