// Command leaktrace tells which call site leaks handles.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"strings"
	"syscall"

	"leaktrace/agent"
	"leaktrace/internal/record"
	"leaktrace/internal/safe/plain"
)

// Exit statuses besides 0.
const (
	statusFailed  = 1
	statusUsage   = 2
	statusMatched = 3
)

// exitError ends the program with a status other than statusFailed.
type exitError struct {
	status int
	error
}

func usageErrorf(format string, args ...any) error {
	return exitError{statusUsage, fmt.Errorf(format, args...)}
}

func main() {
	agent.AllowHelper()
	// Little garbage is made, so collecting early costs nothing and keeps the agent small beside its target.
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(30)
	}
	os.Exit(run(interruptible(), os.Args[1:]))
}

func run(ctx context.Context, args []string) int {
	root, running := newRootCommand()
	root.SetArgs(args)
	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	// Whatever fails before a command runs is a fault in the command line.
	exit := exitError{statusUsage, err}
	if !errors.As(err, &exit) && *running {
		exit.status = statusFailed
	}
	for i, line := range strings.Split(strings.TrimSpace(err.Error()), "\n") {
		if i == 0 {
			line = "leaktrace: " + line
		}
		fmt.Fprintln(os.Stderr, plain.Text(strings.ReplaceAll(line, "\t", "  ")))
	}
	if exit.status == statusUsage {
		fmt.Fprintf(os.Stderr, "See `%s --help`.\n", cmd.CommandPath())
	}
	return exit.status
}

// interruptible ends with the first signal. A second one kills the process, which loses only the last seconds.
func interruptible() context.Context {
	ctx, cancel := context.WithCancelCause(context.Background())
	signals := make(chan os.Signal, 1)
	// Windows sends SIGTERM when the console closes, and then allows five seconds.
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	if !signal.Ignored(syscall.SIGHUP) {
		signal.Notify(signals, syscall.SIGHUP)
	}
	go func() {
		if <-signals != os.Interrupt {
			cancel(record.ErrHurry)
			return
		}
		cancel(record.ErrInterrupted)
		if runtime.GOOS != "windows" {
			signal.Reset(os.Interrupt)
			return
		}
		// Windows' trace sessions would outlive the process.
		<-signals
		record.Abandon()
		os.Exit(statusFailed)
	}()
	return ctx
}
