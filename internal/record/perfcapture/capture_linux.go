package perfcapture

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/shirou/gopsutil/v4/process"

	"leaktrace/correlate"
	"leaktrace/event"
	"leaktrace/internal/proc"
	"leaktrace/internal/proc/pace"
	"leaktrace/internal/record"
	"leaktrace/internal/record/pipecapture"
	"leaktrace/internal/source"
	"leaktrace/internal/source/dotnet/clr"
	"leaktrace/internal/source/dotnet/diagipc"
	"leaktrace/internal/source/linux"
)

type recording struct {
	plan     record.Plan
	host     record.Host
	kernel   *linux.Source
	runtimes *pipecapture.Recorder
	helpers  sync.WaitGroup
	consumed chan error
}

// New checks the plan and starts nothing.
func New(plan record.Plan) (record.Capture, error) {
	runtimes, err := pipecapture.New(plan)
	return &recording{plan: plan, runtimes: runtimes, consumed: make(chan error, 1)}, err
}

func (r *recording) Start(ctx context.Context, host record.Host, end context.CancelCauseFunc) error {
	// This fails before a trace is begun.
	if pid := r.plan.PID; pid != 0 {
		if err := record.Refusal(pid, linux.MayInspect(pid)); err != nil {
			return err
		}
	}
	r.host = host
	r.kernel = linux.Open(linux.Options{Identify: r.identify, Keep: r.keep, Escaped: r.escaped, Missed: host.Miss, RingBytes: int(r.plan.BufferSize)})
	if r.kernel.Refusal != nil {
		host.Warn("Descriptors get no call sites, since system calls cannot be recorded: " + Explain(r.kernel.Refusal))
	}
	stream := &started{Source: r.kernel, reading: make(chan struct{})}
	go func() {
		r.consumed <- host.Consume(context.WithoutCancel(ctx), stream, correlate.Scope{Types: r.plan.Types})
	}()
	select {
	case <-stream.reading:
	case err := <-r.consumed:
		r.kernel.Close()
		return err
	}
	r.runtimes.Follows = r.kernel.Follows
	if err := r.runtimes.Start(ctx, merger{r}, end); err != nil {
		return errors.Join(err, r.stopKernel())
	}
	// What a program does once it has had Ctrl-C is no part of the repro.
	r.helpers.Go(func() {
		<-ctx.Done()
		r.kernel.Freeze()
	})
	if len(r.plan.Command) == 0 {
		r.helpers.Go(func() { r.attachToRuntimes(ctx) })
	}
	return nil
}

func (r *recording) Launch(command *record.Command) error {
	return r.runtimes.LaunchWith(command, r.kernel.Launch)
}

func (r *recording) Attach(pid event.PID) error { return r.kernel.Attach(pid) }

// attachToRuntimes adds the .NET events of each recorded process, once it has a runtime.
func (r *recording) attachToRuntimes(ctx context.Context) {
	settled := map[event.PID]bool{}
	for wait := record.PollInterval / 2; record.Pause(ctx, wait); wait = pace.Next(record.PollInterval) {
		earlier := settled
		settled = map[event.PID]bool{}
		for _, pid := range r.kernel.Processes() {
			settled[pid] = earlier[pid] || r.attachToRuntime(ctx, pid)
		}
	}
}

func (r *recording) attachToRuntime(ctx context.Context, pid event.PID) (settled bool) {
	err := r.runtimes.Attach(pid)
	if errors.Is(err, record.ErrNotDotnet) || errors.Is(err, diagipc.ErrHidden) {
		return false
	}
	if err != nil && ctx.Err() == nil && proc.Alive(pid) {
		r.host.Miss(fmt.Sprintf("A .NET program has no managed frames, and its GC handles, timers and heap were not checked: %v.", record.Refusal(pid, err)))
	}
	return true
}

func (r *recording) LiveChildren() []event.PID {
	// Listings alone miss a child whose parent exits at once.
	for _, pid := range r.runtimes.LiveChildren() {
		if r.kernel.Refusal != nil {
			_ = r.kernel.Attach(pid) // one that may not be inspected is not among the children
		}
	}
	return slices.Sorted(slices.Values(r.kernel.Processes()))
}

func (r *recording) Stop() error {
	r.helpers.Wait()
	return errors.Join(r.runtimes.Stop(), r.stopKernel())
}

func (r *recording) stopKernel() error {
	defer r.kernel.Close()
	r.kernel.Stop()
	return <-r.consumed
}

func (r *recording) Heaps() (map[event.PID]clr.HeapSize, error) { return r.runtimes.Heaps() }

func (r *recording) Snapshot(ctx context.Context, pid event.PID) (time.Duration, error) {
	return r.runtimes.Snapshot(ctx, pid)
}

// identify leaves out the SDK under `dotnet run`. A process that has gone is known only by the kernel's name for it.
func (r *recording) identify(pid event.PID, comm string) (name, commandLine string, wanted bool) {
	commandLine = proc.CommandLine(pid)
	// It may have run yet another program since, and a new one's arguments appear a moment after its name.
	if now, _ := (&process.Process{Pid: int32(pid)}).Name(); comm != "" && !strings.HasPrefix(now, comm) {
		commandLine = ""
	}
	wanted = len(r.plan.Command) == 0 || !proc.IsSDK(commandLine)
	// A server that rewrites its arguments begins them as in "nginx: worker process".
	return cmp.Or(strings.TrimSuffix(source.ProgramName(commandLine), ":"), comm), commandLine, wanted
}

func (r *recording) escaped(pid event.PID, cause error) {
	r.host.Miss(fmt.Sprintf("Process %d was not checked: it ran a setuid, setgid or otherwise privileged program, at which the kernel stops tracing, and %v.", pid, cause))
}

func (r *recording) keep(name string, content *io.SectionReader) {
	if keeper, can := r.host.(record.SymbolKeeper); can {
		keeper.KeepSymbols(name, content)
	}
}

// started closes reading when Read begins.
type started struct {
	event.Source
	reading chan struct{}
}

func (s *started) Read(ctx context.Context, sink event.Sink) error {
	close(s.reading)
	return s.Source.Read(ctx, sink)
}
