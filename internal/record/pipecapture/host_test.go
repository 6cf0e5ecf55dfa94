package pipecapture_test

import (
	"bufio"
	"context"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"leaktrace/correlate"
	"leaktrace/event"
	"leaktrace/internal/record"
	"leaktrace/internal/record/pipecapture"
	"leaktrace/internal/source/dotnet/clr"
	"leaktrace/internal/testkit/dotnettest"
)

func TestMain(m *testing.M) {
	// go-winio keeps one goroutine for the life of the process, and a keeper ends only once its command has gone.
	goleak.VerifyTestMain(m, goleak.IgnoreAnyFunction("github.com/Microsoft/go-winio.ioCompletionProcessor"),
		goleak.IgnoreAnyFunction("leaktrace/internal/record/pipecapture.keep"), goleak.IgnoreAnyFunction("sync.(*WaitGroup).Wait"))
}

// stream sums up one process's events.
type stream struct {
	pid                       event.PID
	name                      string
	exit                      *event.Process
	losses                    []event.LossCause
	exact, samples, finalized int
	precompiled, rundowns     int
	methods                   []string
	types                     map[clr.TypeID]string
	instances                 map[clr.TypeID]int
}

func (s *stream) add(e event.Event) {
	switch e := e.(type) {
	case *event.Process:
		if e.Phase == event.End {
			s.exit = new(*e)
		} else {
			s.pid, s.name = e.ID, e.Name
		}
	case *event.Loss:
		s.losses = append(s.losses, e.Cause)
	case *clr.Allocation:
		if e.Sample {
			s.samples++
		} else {
			s.exact++
		}
	case *clr.Finalize:
		s.finalized++
	case *clr.Method:
		s.methods = append(s.methods, e.TypeName+"."+e.Name)
		if !e.Jitted {
			s.precompiled++
		}
	case *clr.RundownDone:
		s.rundowns++
	case *clr.Type:
		s.types[e.ID] = e.Name
	case *clr.Nodes:
		for _, node := range e.Nodes {
			s.instances[node.Type]++
		}
	}
}

// inSnapshots counts a type's objects over all snapshots.
func (s *stream) inSnapshots(typeName string) (n int) {
	for id, count := range s.instances {
		if s.types[id] == typeName {
			n += count
		}
	}
	return n
}

// recording is a capture that is running, and its Host.
type recording struct {
	record.Capture
	t      *testing.T
	stop   context.CancelCauseFunc
	done   chan struct{}
	status int
	err    error

	mu       sync.Mutex
	streams  []*stream
	warnings []string
}

func start(t *testing.T, plan record.Plan) *recording {
	t.Helper()
	c, err := pipecapture.New(plan)
	if err != nil {
		t.Fatal(err)
	}
	ctx, stop := context.WithCancelCause(context.Background())
	r := &recording{Capture: c, t: t, stop: stop, done: make(chan struct{})}
	go func() {
		defer close(r.done)
		var command *record.Command
		if command, r.err = record.Run(ctx, plan, c, r); command != nil {
			r.status = command.Finish(ctx, ctx, r.Warn)
		}
	}()
	t.Cleanup(func() {
		stop(record.ErrInterrupted)
		<-r.done
	})
	return r
}

func (r *recording) Consume(ctx context.Context, source event.Source, _ correlate.Scope) error {
	s := &stream{types: map[clr.TypeID]string{}, instances: map[clr.TypeID]int{}}
	r.mu.Lock()
	r.streams = append(r.streams, s)
	r.mu.Unlock()
	var now event.Time
	return source.Read(ctx, func(e event.Event) {
		r.mu.Lock()
		defer r.mu.Unlock()
		if s.add(e); e.Head().Time < now || e.Head().PID != s.pid {
			r.t.Errorf("at %d in process %d: %T %+v", now, s.pid, e, e.Head())
		}
		now = e.Head().Time
	})
}

func (r *recording) Warn(message string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.warnings = append(r.warnings, message)
}

func (r *recording) Miss(reason string) { r.Warn(reason) }

func (r *recording) warned(text string) bool {
	return slices.ContainsFunc(r.warnings, func(w string) bool { return strings.Contains(w, text) })
}

func (r *recording) until(what string, condition func() bool) {
	r.t.Helper()
	eventually(r.t, what, func() bool {
		r.mu.Lock()
		defer r.mu.Unlock()
		return condition()
	})
}

// untilFirst waits for something in the first stream, and returns that stream.
func (r *recording) untilFirst(what string, condition func(*stream) bool) *stream {
	r.t.Helper()
	var first *stream
	r.until(what, func() bool {
		if len(r.streams) > 0 {
			first = r.streams[0]
		}
		return first != nil && condition(first)
	})
	return first
}

// finish waits for a recording that must succeed with this many streams.
func (r *recording) finish(streams int) {
	r.t.Helper()
	if <-r.done; r.err != nil || len(r.streams) != streams {
		r.t.Fatalf("%d streams, error %v, warnings %q", len(r.streams), r.err, r.warnings)
	}
}

func eventually(t *testing.T, what string, condition func() bool) {
	t.Helper()
	for began := time.Now(); !condition(); time.Sleep(20 * time.Millisecond) {
		if time.Since(began) > 2*time.Minute {
			t.Fatal("gave up waiting for", what)
		}
	}
}

func eachSDK(t *testing.T, test func(t *testing.T, sdk string)) {
	t.Parallel()
	for _, sdk := range dotnettest.SDKs {
		t.Run(sdk, func(t *testing.T) {
			t.Parallel()
			test(t, sdk)
		})
	}
}

// run starts an example, and returns once it has printed its first line.
func run(t *testing.T, command []string, env ...string) *exec.Cmd {
	t.Helper()
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Env = append(os.Environ(), env...)
	out, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = cmd.Process.Kill(), cmd.Wait() })
	if _, err := bufio.NewReader(out).ReadString('\n'); err != nil {
		t.Fatal(err)
	}
	return cmd
}
