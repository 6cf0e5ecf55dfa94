package agent

import (
	"errors"

	"leaktrace/internal/record"
	"leaktrace/internal/record/helper"
	"leaktrace/internal/record/perfcapture"
	"leaktrace/internal/record/pipecapture"
)

const defaultSource = sourcePerf

var helperJobs = []helper.Job{pipecapture.KeepPort}

func newCapture(source string, plan record.Plan) (record.Capture, error) {
	switch source {
	case sourceETW:
		return nil, errors.New("ETW exists only on Windows; leave out --via")
	case sourceEventPipe:
		return pipecapture.New(plan)
	}
	return perfcapture.New(plan)
}
