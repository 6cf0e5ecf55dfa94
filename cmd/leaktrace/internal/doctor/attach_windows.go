package doctor

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"os/exec"
	"path/filepath"
	"sync"
	"time"

	"leaktrace/agent"
	"leaktrace/internal/record/control"
	"leaktrace/internal/table"
	"leaktrace/trace"
)

const markName = "doctor"

// attach records a child that is already running, and stops while it still holds its handles.
func attach(ctx context.Context, self, dir string, aim func(r *agent.Recording, pid int)) (*trace.Reader, error) {
	child := exec.CommandContext(ctx, self, ChildCommand)
	input, inErr := child.StdinPipe()
	output, outErr := child.StdoutPipe()
	if err := errors.Join(inErr, outErr, child.Start()); err != nil {
		return nil, err
	}
	var repro sync.WaitGroup
	defer repro.Wait()
	defer func() { _, _ = input.Close(), child.Wait() }() // what it did shows in the trace
	recording, stop := context.WithCancel(ctx)
	defer stop()
	r := agent.Recording{Duration: childPatience, Options: agent.Options{Dir: dir, Created: func() {
		repro.Go(func() {
			defer stop()
			_, _ = input.Write([]byte{0})
			_, _ = bufio.NewReader(output).ReadString('\n')
			_ = control.Send(recording, dir, control.Request{Mark: markName, Time: time.Now()})
		})
	}}}
	aim(&r, child.Process.Pid)
	if _, err := agent.Record(recording, r); err != nil {
		return nil, err
	}
	return trace.Open(dir)
}

func checkAttaching(ctx context.Context, c *checklist, self, dir string) {
	left := func(recorded *trace.Reader, confirmed bool) bool {
		return leaked == rowsOf(recorded, func(h *table.Unclosed) bool {
			return h.Type == leakedType && h.Attribution == table.FromEvent && (h.Confirmed || !confirmed)
		})
	}
	byName, err := attach(ctx, self, filepath.Join(dir, "name"), func(r *agent.Recording, _ int) { r.Name = filepath.Base(self) })
	if err == nil {
		err = cmp.Or(assume(left(byName, false), "the start rundown names a running process by its executable"),
			assume(checkCollection(byName) == nil, "a provider's filter by executable admits that program"))
	}
	if c.check("--name", err, "a running child was found, and its leak too"); err == nil {
		c.check("handle list", assume(left(byName, true), "stopping the session lists every open handle"), "the stop listed the leaked handles as open")
		marked := rowsOf(byName, func(m *table.Mark) bool { return m.Name == markName }) == 1
		c.check("marks", assume(marked, "a request reaches the recording through the user's cache folder"), "one was sent and stored")
	}
	byPID, err := attach(ctx, self, filepath.Join(dir, "pid"), func(r *agent.Recording, pid int) { r.PID, r.Types = pid, []string{leakedType} })
	if c.check("--pid", err, "a running child was opened and watched"); err == nil {
		c.check("--types", assume(left(byPID, false), "the kernel's filter admits a type by the first four letters of its name"), "the wanted type came through")
	}
}
