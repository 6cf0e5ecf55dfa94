//go:build !windows

package main

import (
	"context"
	"io"
	"os"
)

// asService takes SIGTERM for an ordinary stop: a service manager allows time to finish a recording.
func asService(ctx context.Context, run func(ctx context.Context, log io.Writer) error) error {
	unhurried, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer context.AfterFunc(ctx, stop)()
	return run(unhurried, os.Stderr)
}

func isPrivileged() bool { return os.Geteuid() == 0 }
