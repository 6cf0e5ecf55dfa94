//go:build !windows

package agent

import (
	"errors"

	"leaktrace/internal/capture"
	"leaktrace/internal/capture/pipecapture"
)

const defaultSource = sourceEventPipe

func newCapture(source string, plan capture.Plan) (capture.Capture, error) {
	if source == sourceETW {
		return nil, errors.New("ETW exists only on Windows; here leaktrace records .NET programs, over EventPipe")
	}
	return pipecapture.New(plan)
}
