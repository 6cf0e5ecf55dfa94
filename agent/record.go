package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"leaktrace/event"
	"leaktrace/internal/record"
	"leaktrace/internal/record/control"
	"leaktrace/internal/record/helper"
	"leaktrace/internal/safe/private"
	"leaktrace/internal/table"
	"leaktrace/trace"
)

// Recording says what to record, and until when. Exactly one of PID, Name, All and Command is set.
type Recording struct {
	Options
	PID     int
	Name    string
	All     bool
	Command []string
	// Stdin, Stdout and Stderr are the command's.
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	// User, if set, is the account that the command runs as. That takes root, and is not possible on Windows.
	User string
	// Via is "etw", "perf" or "eventpipe". The default is ETW on Windows, perf events on Linux unless All is set, and otherwise EventPipe.
	Via string
	// Types narrows kernel handles to these object types.
	Types []string
	// Allocations is "exact", "adaptive", "sampled" or "off". The default is adaptive for a launch, and else sampled.
	Allocations string
	// Duration and MaxSize, in bytes, end the recording if they are not 0.
	Duration time.Duration
	MaxSize  int64
	// BufferSize is that of the kernel's buffer for each processor, in bytes, when Via is "perf". 0 means the default.
	BufferSize int64
	// SnapshotEvery and SnapshotAtStop take heap snapshots, which pause the target and run its finalizers.
	SnapshotEvery  time.Duration
	SnapshotAtStop bool
	// NoSnapshots leaves out the snapshots that a launched command gets if neither of those is set.
	NoSnapshots bool
	// Finished, if set, is called once the trace is whole. Record may then still wait for the command.
	Finished func()
}

// AllowHelper lets Record start a second copy of this executable, under a shell, that cleans up if this process exits or is killed.
// The copy keeps a command's later .NET children from waiting for the recorder, and on Windows stops its trace sessions.
// Call it first in main: in the copy it does that work and exits. Without it, Record starts no process but the command.
func AllowHelper() { helper.Allow(helperJobs...) }

const (
	checkpointPeriod = 2 * time.Second
	// mostBufferSize is a bound because the kernel locks that much memory for each processor.
	mostBufferSize = 1 << 30
)

// Record records until the target exits, a limit is reached or ctx ends. It returns the command's exit status, or 0 if the
// command runs on or was interrupted. It waits for a command whose input is a terminal, or whose trace has run out of room.
func Record(ctx context.Context, r Recording) (exitStatus int, err error) {
	r.Via = r.source()
	if r.Allocations == "" {
		if r.Allocations = string(record.Sampled); len(r.Command) > 0 {
			r.Allocations = string(record.Adaptive)
		}
	}
	if err := cmp.Or(r.Check(), private.CheckEmpty(r.Dir)); err != nil {
		return 0, err
	}
	if err := private.CheckWritable(r.Dir); err != nil {
		return 0, err
	}
	plan := record.Plan{
		PID: event.PID(r.PID), Name: r.Name, All: r.All, Command: r.Command, Stdin: r.Stdin, Stdout: r.Stdout, Stderr: r.Stderr,
		User: r.User, Types: r.Types, Allocations: record.Allocations(r.Allocations), BufferSize: r.BufferSize,
		SnapshotAtStop: r.SnapshotAtStop, AsksForSnapshots: r.SnapshotAtStop || r.SnapshotEvery > 0,
	}
	capture, err := newCapture(r.Via, plan)
	if err != nil {
		return 0, err
	}
	host, _ := os.Hostname()
	s := newStore(r.Options, trace.Manifest{Host: host, Settings: r.settings()})
	s.tally = newTally()
	s.symbolRoom.Store(symbolRoom(r.Dir, r.MaxSize))
	timed, cancel := ctx, func() {}
	if r.Duration > 0 {
		timed, cancel = context.WithTimeout(ctx, r.Duration)
	}
	defer cancel()
	command, err := r.run(timed, plan, capture, s)
	if err == nil && s.writer == nil {
		err = errors.New("nothing was recorded: no target appeared")
	}
	s.cut = s.cut || err != nil
	if err == nil && r.Name != "" && !s.tally.sawTarget {
		err = fmt.Errorf("no process named %q ran during the recording", r.Name)
	}
	err = cmp.Or(s.finish(ctx), err)
	if r.Finished != nil {
		r.Finished()
	}
	if command != nil {
		exitStatus = command.Finish(ctx, timed, s.tell)
	}
	return exitStatus, err
}

const (
	sourceETW       = "etw"
	sourceEventPipe = "eventpipe"
	sourcePerf      = "perf"
)

// source never picks perf events for the whole machine.
func (r *Recording) source() string {
	if r.Via == "" && r.All && defaultSource == sourcePerf {
		return sourceEventPipe
	}
	return cmp.Or(r.Via, defaultSource)
}

// Check finds faults in the choices, without starting anything.
func (r *Recording) Check() error {
	targets := 0
	for _, set := range []bool{r.PID != 0, r.Name != "", r.All, len(r.Command) > 0} {
		if set {
			targets++
		}
	}
	source, allocations := r.source(), cmp.Or(record.Allocations(r.Allocations), record.Off)
	switch {
	case targets != 1:
		return errors.New("name exactly one target: --pid N, --name EXE, --all or -- COMMAND")
	case r.PID < 0 || r.Duration < 0 || r.MaxSize < 0 || r.BufferSize < 0 || r.SnapshotEvery < 0:
		return errors.New("a pid, duration or size cannot be negative")
	case source == sourcePerf && r.All:
		return errors.New("perf events are recorded only for chosen processes: use --pid or --name, or leave out --via")
	case !slices.Contains([]string{sourceETW, sourcePerf, sourceEventPipe}, source):
		return fmt.Errorf("unknown source %q", r.Via)
	case !allocations.AtLaunchOnly() && allocations != record.Sampled && allocations != record.Off:
		return fmt.Errorf("unknown allocation mode %q", r.Allocations)
	case r.NoSnapshots && (r.SnapshotEvery > 0 || r.SnapshotAtStop):
		return errors.New("--no-snapshots contradicts --snapshot and --snapshot-every")
	case r.User != "" && len(r.Command) == 0:
		return errors.New("--user says whom a command runs as, so it needs -- COMMAND")
	case r.BufferSize != 0 && source != sourcePerf:
		return errors.New("--buffer-size applies only to perf events, on Linux")
	case r.BufferSize > mostBufferSize:
		return errors.New("--buffer-size may be at most 1GiB")
	case len(r.Types) > 0 && source == sourceEventPipe:
		return errors.New("--types narrows kernel handles and descriptors, which EventPipe does not record")
	}
	return nil
}

func (r *Recording) settings() map[string]string {
	settings := map[string]string{"allocations": r.Allocations}
	for name, value := range map[string]any{
		"pid": r.PID, "name": r.Name, "all": r.All, "types": strings.Join(r.Types, ","), "duration": r.Duration,
		"max-size": r.MaxSize, "buffer-size": r.BufferSize, "snapshot-every": r.SnapshotEvery, "snapshot": r.SnapshotAtStop, "snapshots-unasked": r.looksUnasked(),
	} {
		if text := fmt.Sprint(value); text != "" && text != "0" && text != "0s" && text != "false" {
			settings[name] = text
		}
	}
	return settings
}

func (r *Recording) run(ctx context.Context, plan record.Plan, capture record.Capture, s *store) (*record.Command, error) {
	tracing, stopTracing := context.WithCancelCause(ctx)
	defer stopTracing(nil)
	// The helpers outlast ctx, since the end rundown that follows it must be kept safe too.
	running, stopHelpers := context.WithCancel(context.WithoutCancel(ctx))
	var helpers sync.WaitGroup
	defer helpers.Wait()
	defer stopHelpers()

	room := diskGuard{dir: r.Dir, limit: r.MaxSize}
	helpers.Go(func() {
		stopTracing(s.keepSafe(running, checkpointPeriod, func() {
			if reason := room.exhausted(); reason != "" && tracing.Err() == nil {
				s.Miss(reason)
				stopTracing(record.ErrNoRoom)
			}
		}))
	})
	helpers.Go(func() { sampleHandleCounts(tracing, s) })
	helpers.Go(func() { r.serve(running, capture, s) })
	if r.Progress != nil {
		helpers.Go(func() { every(running, progressPeriod, func() { r.Progress(s.status()) }) })
	}
	if r.SnapshotEvery > 0 {
		helpers.Go(func() { every(tracing, r.SnapshotEvery, func() { takeSnapshots(tracing, capture, s) }) })
	} else if r.looksUnasked() {
		helpers.Go(func() { record.Unasked{Capture: capture, Warn: s.Warn, Skipped: s.skipped}.Take(tracing) })
	}
	command, err := record.Run(tracing, plan, capture, s)
	stopTracing(nil)
	return command, err
}

// looksUnasked is true for a launched command, which is a repro. An attached process may be in production.
func (r *Recording) looksUnasked() bool {
	return len(r.Command) > 0 && !r.NoSnapshots && r.SnapshotEvery == 0 && !r.SnapshotAtStop
}

// takeSnapshots does not mind if there is no heap: its turn may come while a command is still building, or as it exits.
func takeSnapshots(ctx context.Context, capture record.Capture, s *store) {
	if err := record.SnapshotAll(ctx, capture); err != nil && !errors.Is(err, record.ErrNoHeap) && ctx.Err() == nil {
		s.Warn("A snapshot failed: " + err.Error())
	}
}

// serve answers `leaktrace mark` and `leaktrace snapshot`.
func (r *Recording) serve(ctx context.Context, capture record.Capture, s *store) {
	err := control.Serve(ctx, r.Dir, func(request control.Request) error {
		if request.Snapshot {
			return record.SnapshotAll(ctx, capture)
		}
		mark := &table.Mark{Name: request.Mark}
		return s.addAt(request.Time, &mark.At, mark)
	})
	if err != nil {
		s.Warn("Marks and snapshots cannot be sent to this recording: " + err.Error())
	}
}
