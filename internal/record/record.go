// Package record is the contract between the agent and a way of recording live: ETW or EventPipe.
package record

import (
	"context"
	"io"
	"time"

	"leaktrace/correlate"
	"leaktrace/event"
	"leaktrace/internal/source"
)

// Allocations is how much the .NET runtime reports of what the target allocates.
type Allocations string

// The levels of detail.
const (
	Exact Allocations = "exact"
	// Adaptive logs every object of a type, up to about 100 a second.
	Adaptive Allocations = "adaptive"
	Sampled  Allocations = "sampled"
	Off      Allocations = "off"
)

// AtLaunchOnly is true of a level that must be asked for before the runtime starts.
func (a Allocations) AtLaunchOnly() bool { return a == Exact || a == Adaptive }

// ErrNoHeap is the failure of a snapshot that came when no target was running .NET.
var ErrNoHeap = source.ErrNoHeap

// Plan says what to record. Exactly one of PID, Name, All and Command is set.
type Plan struct {
	PID     event.PID
	Name    string
	All     bool
	Command []string
	// Stdin, Stdout and Stderr are the command's.
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	// Types narrows kernel handle events to these object types.
	Types       []string
	Allocations Allocations
	// SnapshotAtStop asks for a heap snapshot just before the recording stops.
	SnapshotAtStop bool
}

// Host is the agent's side of a recording. Its methods may be called from any goroutine.
type Host interface {
	// Consume correlates and stores one stream, and returns when source.Read does.
	Consume(ctx context.Context, source event.Source, scope correlate.Scope) error
	// Warn tells the user something that limits the recording, and stores it with the trace.
	Warn(message string)
}

// SymbolKeeper is a Host that can store files with the trace.
type SymbolKeeper interface {
	// KeepSymbols stores a file that a later analysis could not find by its recorded path, as with one in a container.
	KeepSymbols(name string, content io.Reader)
}

// Capture records one Plan.
type Capture interface {
	// Run starts tracing and any command, and feeds host until the target exits or ctx
	// ends. Either way it takes the end rundown and drains its streams before it returns.
	// If the cause of ctx's end is ErrHurry, it skips whatever would take seconds.
	Run(ctx context.Context, host Host) (Outcome, error)
	// Snapshot takes a heap snapshot of every .NET target while Run is running. It returns the longest time
	// for which one was paused, which on a busy machine is far less than the time that the call takes.
	Snapshot(ctx context.Context) (pause time.Duration, err error)
}

// Outcome is how a recording ended.
type Outcome struct {
	// ExitCode is the command's, if it ended by itself during the recording.
	ExitCode int
}
