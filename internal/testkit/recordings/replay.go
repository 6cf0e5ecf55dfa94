package recordings

import (
	"context"

	"leaktrace/internal/analyze"
	"leaktrace/internal/finding"
	"leaktrace/internal/source/unpack"
	"leaktrace/trace"
)

// Replay unpacks a stored recording into dir, and diagnoses it. It uses only the names that the trace holds,
// so that no file of this machine can change the report.
func Replay(ctx context.Context, archive, dir string) (*finding.Report, error) {
	if _, err := unpack.Extract(ctx, archive, dir, func([]byte) bool { return true }); err != nil {
		return nil, err
	}
	reader, err := trace.Open(dir)
	if err != nil {
		return nil, err
	}
	result, err := analyze.Run(ctx, reader, analyze.Options{})
	if err != nil {
		return nil, err
	}
	return result.Report, nil
}
