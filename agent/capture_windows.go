package agent

import (
	"errors"

	"leaktrace/internal/capture"
)

const defaultSource = sourceETW

func newCapture(string, capture.Plan) (capture.Capture, error) { return nil, errors.ErrUnsupported }
