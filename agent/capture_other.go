//go:build !windows

package agent

import (
	"errors"

	"leaktrace/internal/record"
	"leaktrace/internal/record/pipecapture"
)

const defaultSource = sourceEventPipe

func newCapture(source string, plan record.Plan) (record.Capture, error) {
	if source == sourceETW {
		return nil, errors.New("ETW exists only on Windows; here leaktrace records .NET programs, over EventPipe")
	}
	return pipecapture.New(plan)
}
