//go:build !windows

package agent

import (
	"errors"

	"leaktrace/internal/capture"
)

const defaultSource = sourceEventPipe

func newCapture(source string, _ capture.Plan) (capture.Capture, error) {
	if source == sourceETW {
		return nil, errors.New("ETW exists only on Windows; here leaktrace records .NET programs, over EventPipe")
	}
	return nil, errors.ErrUnsupported
}
