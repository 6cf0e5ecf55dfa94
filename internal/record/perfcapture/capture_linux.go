package perfcapture

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shirou/gopsutil/v4/process"

	"leaktrace/correlate"
	"leaktrace/event"
	"leaktrace/internal/record"
	"leaktrace/internal/record/pipecapture"
	"leaktrace/internal/source"
	"leaktrace/internal/source/dotnet/diagipc"
	"leaktrace/internal/source/linux"
)

const pollInterval = 100 * time.Millisecond

type recording struct {
	plan    record.Plan
	host    record.Host
	kernel  *linux.Source
	runtime record.Capture
	// programs counts the processes that were worth recording.
	programs atomic.Int64
}

// New checks the plan and starts nothing.
func New(plan record.Plan) (_ record.Capture, err error) {
	r := &recording{plan: plan}
	r.runtime, err = pipecapture.Beside(plan, pipecapture.Companion{
		Launch: func(cmd *exec.Cmd) error { return r.kernel.Launch(cmd) }, Follows: func(pid event.PID) bool { return r.kernel.Follows(pid) },
	})
	return r, err
}

func (r *recording) Snapshot(ctx context.Context) (time.Duration, error) {
	return r.runtime.Snapshot(ctx)
}

func (r *recording) Run(ctx context.Context, host record.Host) (outcome record.Outcome, err error) {
	if err := r.checkTarget(); err != nil {
		return outcome, err
	}
	r.host = host
	r.kernel = linux.Open(linux.Options{Identify: r.identify, Keep: r.keep})
	defer r.kernel.Close()
	if r.kernel.Refusal != nil {
		host.Warn("Descriptors get no call sites, since system calls cannot be recorded: " + Explain(r.kernel.Refusal))
	}
	ctx, end := context.WithCancelCause(ctx)
	defer end(nil)
	stream, consumed := &started{Source: r.kernel, reading: make(chan struct{})}, make(chan error, 1)
	go func() {
		consumed <- host.Consume(context.WithoutCancel(ctx), stream, correlate.Scope{Types: r.plan.Types})
	}()
	// The command starts only once there is a trace to record it in.
	select {
	case <-stream.reading:
	case err := <-consumed:
		return outcome, err
	}
	var helpers sync.WaitGroup
	var attachErr error
	if len(r.plan.Command) == 0 {
		helpers.Go(func() {
			attachErr = r.attach(ctx)
			end(nil)
		})
	}
	// A launched command is sent Ctrl-C once this has returned, and what it does then is no part of the repro.
	helpers.Go(func() {
		<-ctx.Done()
		r.kernel.Freeze()
	})
	outcome, err = r.runtime.Run(ctx, merger{r})
	end(nil)
	helpers.Wait()
	r.kernel.Stop()
	if err = errors.Join(err, attachErr, <-consumed); err == nil && r.plan.Name == "" && r.programs.Load() == 0 {
		err = errors.New("there was nothing to record: only the .NET SDK ran, and it started no program")
	}
	return outcome, err
}

// checkTarget fails before a trace is begun.
func (r *recording) checkTarget() error {
	if len(r.plan.Command) > 0 {
		if _, err := exec.LookPath(r.plan.Command[0]); err != nil {
			return fmt.Errorf("cannot start the command: %w", err)
		}
	} else if pid := r.plan.PID; pid != 0 {
		if !diagipc.Alive(pid) {
			return fmt.Errorf("no process has the id %d", pid)
		}
		return refusal(pid, linux.MayInspect(pid))
	}
	return nil
}

func refusal(pid event.PID, err error) error {
	if errors.Is(err, fs.ErrPermission) {
		return fmt.Errorf("cannot trace process %d: %w; run leaktrace as the process's user, or as root", pid, fs.ErrPermission)
	} else if err != nil {
		return fmt.Errorf("cannot trace process %d: %w", pid, err)
	}
	return nil
}

// attach returns when the target has exited, or for a name when ctx ends.
func (r *recording) attach(ctx context.Context) error {
	if pid := r.plan.PID; pid != 0 {
		err := refusal(pid, r.kernel.Attach(pid))
		for err == nil && diagipc.Alive(pid) && wait(ctx, pollInterval) {
		}
		return err
	}
	refused := map[event.PID]bool{}
	for first := true; first || wait(ctx, 2*pollInterval); first = false {
		pids, err := process.Pids()
		if err != nil {
			return fmt.Errorf("listing processes: %w", err)
		}
		for _, id := range pids {
			if pid := event.PID(id); !refused[pid] && pipecapture.HasName(pid, r.plan.Name) {
				if err := refusal(pid, r.kernel.Attach(pid)); err != nil {
					refused[pid] = true
					r.host.Warn(err.Error())
				}
			}
		}
		if first && r.programs.Load() == 0 {
			r.host.Warn(fmt.Sprintf("no process named %q is running yet; waiting for one to start", r.plan.Name))
		}
	}
	return nil
}

func wait(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}

// identify leaves out the SDK under `dotnet run`. A process that has gone is known only by the kernel's name for it.
func (r *recording) identify(pid event.PID, comm string) (name, commandLine string, wanted bool) {
	commandLine = pipecapture.CommandLineOf(pid)
	// It may have run yet another program since, and a new one's arguments appear a moment after its name.
	if now, _ := (&process.Process{Pid: int32(pid)}).Name(); comm != "" && !strings.HasPrefix(now, comm) {
		commandLine = ""
	}
	if wanted = len(r.plan.Command) == 0 || !pipecapture.IsSDK(commandLine); wanted {
		r.programs.Add(1)
	}
	// A server that rewrites its arguments begins them as in "nginx: worker process".
	return cmp.Or(strings.TrimSuffix(source.ProgramName(commandLine), ":"), comm), commandLine, wanted
}

func (r *recording) keep(name string, content io.Reader) {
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
