// Package record launches or finds the processes to record, and decides when a recording ends. Each Capture beneath it supplies the events.
package record

import (
	"context"
	"errors"
	"io"
	"time"

	"leaktrace/correlate"
	"leaktrace/event"
	"leaktrace/internal/source"
	"leaktrace/internal/source/dotnet/clr"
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
	// User, if set, is the account that the command runs as.
	User string
	// Types narrows kernel handle events to these object types.
	Types       []string
	Allocations Allocations
	// BufferSize is that of the kernel's buffer for each processor on Linux, or 0 for the default.
	BufferSize int64
	// SnapshotAtStop asks for a heap snapshot just before the recording stops.
	SnapshotAtStop bool
	// AsksForSnapshots is true if the user wants snapshots whatever they cost.
	AsksForSnapshots bool
}

// Host is the agent's side of a recording. Its methods may be called from any goroutine.
type Host interface {
	// Consume correlates and stores one stream, and returns when source.Read does.
	Consume(ctx context.Context, source event.Source, scope correlate.Scope) error
	// Warn tells the user something that limits the recording, and stores it with the trace.
	Warn(message string)
	// Miss marks the trace as incomplete, with a sentence that says what it lacks and why.
	Miss(reason string)
}

// SymbolKeeper is a Host that can store files with the trace.
type SymbolKeeper interface {
	// KeepSymbols stores a file that a later analysis could not find by its recorded path, as with one in a container.
	KeepSymbols(name string, content *io.SectionReader)
}

// Capture is one way of getting events: ETW, perf events or EventPipe. Run calls its methods.
type Capture interface {
	// Start returns once events would be recorded. It feeds host until ctx ends, and calls end if it cannot go on.
	Start(ctx context.Context, host Host, end context.CancelCauseFunc) error
	// Launch starts command.Cmd so that it is recorded from its first instruction.
	Launch(command *Command) error
	// LiveChildren lists the running processes that the command has started, and records any that were not yet.
	LiveChildren() []event.PID
	// Stop follows the end of Start's context. It takes the end rundown and drains the streams.
	// If that context's cause is ErrHurry, it skips whatever would take seconds.
	Stop() error

	// Heaps lists the targets that run .NET. It and Snapshot may be called at any time.
	Heaps() (map[event.PID]clr.HeapSize, error)
	// Snapshot returns how long the target was paused, which on a busy machine is far less than the call takes.
	Snapshot(ctx context.Context, pid event.PID) (pause time.Duration, err error)
}

// Attacher is a Capture that has to be given each running process. ETW picks them by itself.
type Attacher interface {
	// Attach returns ErrNotDotnet if it can record only .NET, and an fs.ErrPermission if this user may not trace the process.
	Attach(pid event.PID) error
}

// ErrNotDotnet completes a sentence about a process that has no diagnostics server.
var ErrNotDotnet = errors.New("not a .NET program, or its diagnostics are switched off (DOTNET_EnableDiagnostics=0). " +
	"This kind of recording sees only .NET 5 and later; to record any program's handles, leave out --via on Linux, or run leaktrace as administrator on Windows")
