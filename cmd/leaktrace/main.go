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
	"leaktrace/internal/safe/scratch"
)

// Exit statuses besides 0.
const (
	statusFailed  = 1
	statusUsage   = 2
	statusMatched = 3
	// statusInterrupted is what a shell reports for a death by Ctrl-C.
	statusInterrupted = 130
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
	scratch.Sweep()
	os.Exit(run(interruptible(), os.Args[1:]))
}

func run(ctx context.Context, args []string) int {
	root, running := newRootCommand()
	root.SetArgs(args)
	cmd, err := root.ExecuteContextC(ctx)
	if err == nil || errors.Is(err, syscall.EPIPE) && cmd.Name() != "record" {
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

// interruptible ends with the first signal. A second Ctrl-C kills the process, which loses only the last seconds.
func interruptible() context.Context {
	ctx, cancel := context.WithCancelCause(context.Background())
	signals := make(chan os.Signal, 1)
	// Windows sends SIGTERM when the console closes, and then allows five seconds.
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM, syscall.SIGQUIT)
	if !signal.Ignored(syscall.SIGHUP) {
		signal.Notify(signals, syscall.SIGHUP)
	}
	// A reader that stops early, such as head, must not kill the process while it has temporary files.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	go func() {
		for received := range signals {
			fromKeyboard := received == os.Interrupt || received == syscall.SIGQUIT
			switch first := ctx.Err() == nil; {
			case first && received == os.Interrupt:
				cancel(record.ErrInterrupted)
			case fromKeyboard && record.CommandHasTerminal():
				// It is for the command, which must not be left behind on the terminal.
			case first && received == syscall.SIGHUP:
				cancel(record.ErrHangup)
			case first:
				cancel(record.ErrHurry)
			case errors.Is(context.Cause(ctx), record.ErrInterrupted):
				exitAtOnce()
			}
		}
	}()
	return ctx
}

func exitAtOnce() {
	if runtime.GOOS != "windows" {
		scratch.Exit(statusInterrupted)
	}
	// Windows' trace sessions would outlive the process.
	record.Abandon()
	scratch.Exit(statusFailed)
}
