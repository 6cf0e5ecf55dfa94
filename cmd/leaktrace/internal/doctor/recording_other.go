//go:build !windows && !linux

package doctor

import (
	"context"
	"errors"
)

// RunChild has no part to play where there is no kernel tracing.
func RunChild() error { return errors.ErrUnsupported }

func checkRecording(_ context.Context, c *checklist) {
	c.note("kernel handles", "tracing them needs Windows or Linux; here leaktrace records .NET programs, and reads traces from any OS")
	c.check(".NET channel", checkChannel(), channelWorks)
}
