package pipecapture

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"leaktrace/internal/proc"
	"leaktrace/internal/record"
	"leaktrace/internal/source"
	"leaktrace/internal/source/dotnet/clr"
	"leaktrace/internal/source/dotnet/diagipc"
	"leaktrace/internal/source/dotnet/eventpipe"
)

const (
	// commandTimeout is how long a runtime may take over a command before it counts as frozen.
	commandTimeout = 30 * time.Second
	// hurriedStop leaves time to save the trace within the 5 s that a closing console allows.
	hurriedStop = 2 * time.Second
)

var errFrozen = errors.New("it does not answer; is it stopped, or held by a debugger?")

// target is one traced process.
type target struct {
	runtime     *diagipc.Runtime
	commandLine string
	session     *diagipc.Session
	stream      atomic.Pointer[eventpipe.Stream]
	source      atomic.Pointer[liveSource]
	// command is set if the session began before the runtime did.
	command *record.Command
	heap    clr.HeapGauge

	// open ends when the session does, and takes pending commands with it.
	open   context.Context
	cancel context.CancelFunc
	// otherSession admits one short session at a time: one that overlaps a snapshot's would force another collection.
	otherSession               sync.Mutex
	stopping, tookLastSnapshot atomic.Bool
	snapshots                  atomic.Int64
	// finalized is set whenever the finalizer thread ends a pass.
	finalized atomic.Bool
}

func (r *Recorder) startTracing(runtime *diagipc.Runtime) (*target, error) {
	ctx, cancel := context.WithTimeoutCause(r.ctx, commandTimeout, errFrozen)
	defer cancel()
	// A suspended .NET 8 knows only the path of its host, so the system is asked.
	commandLine := proc.CommandLine(runtime.PID)
	session, err := StartSession(ctx, runtime, r.plan)
	if err != nil {
		return nil, err
	}
	t := &target{runtime: runtime, commandLine: commandLine, session: session}
	t.open, t.cancel = context.WithCancel(context.Background())
	return t, nil
}

func (t *target) String() string {
	return fmt.Sprintf("%s (pid %d)", source.ProgramName(t.commandLine), t.runtime.PID)
}

func (t *target) close() {
	t.cancel()
	t.session.Close()
}

// exitStatus is known only for the launched command itself, which exits a moment after its stream ends.
func (t *target) exitStatus() int32 {
	if t.command == nil || t.command.PID() != t.runtime.PID {
		return 0
	}
	status, _ := t.command.Status(hurriedStop)
	return int32(status)
}

func (t *target) snapshot(ctx context.Context) (paused time.Duration, err error) {
	t.otherSession.Lock()
	defer t.otherSession.Unlock()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(t.open, cancel)()
	// Each collection wakes the finalizer thread. If it has not come back since the last snapshot's, its stack shows why.
	if live := t.source.Load(); t.snapshots.Load() > 0 && !t.finalized.Swap(false) && live != nil {
		live.sampleThreads()
	}
	for began := time.Now(); ; {
		paused, err := TriggerSnapshot(ctx, t.runtime)
		if err == nil {
			t.snapshots.Add(1)
			return paused, nil
		}
		// A runtime refuses, ignores the request or hangs up while it starts and while it exits.
		_, refused := errors.AsType[diagipc.Refusal](err)
		mayPass := refused || errors.Is(err, errIgnored)
		if record.Pause(ctx, record.PollInterval) && mayPass && time.Since(began) < commandTimeout {
			continue
		}
		if t.open.Err() != nil || !proc.Alive(t.runtime.PID) {
			err = record.ErrNoHeap
		}
		return 0, fmt.Errorf("no snapshot of %s: %w", t, err)
	}
}

// stop ends t's session with a rundown, and returns once the stream has ended.
func (r *Recorder) stop(t *target, hurry bool) {
	t.stopping.Store(true)
	var request sync.WaitGroup
	defer request.Wait()
	var refused atomic.Bool
	request.Go(func() {
		if !proc.Alive(t.runtime.PID) {
			return
		}
		if r.plan.SnapshotAtStop && !hurry {
			t.tookLastSnapshot.Store(true)
			if _, err := t.snapshot(t.open); err != nil {
				r.host.Warn(err.Error())
			}
		}
		refused.Store(t.session.Stop(t.open) != nil && proc.Alive(t.runtime.PID))
	})

	// A rundown or a snapshot may take as long as it needs, provided that events keep coming.
	records, progressed := int64(0), time.Now()
	for record.Pause(t.open, hurriedStop) {
		if stream := t.stream.Load(); stream != nil && stream.Info().Records > records {
			records, progressed = stream.Info().Records, time.Now()
		}
		if hurry || refused.Load() || time.Since(progressed) > commandTimeout {
			r.host.Warn(fmt.Sprintf("%s did not end its trace when asked, so its last events may be missing", t))
			t.close()
		}
	}
}
