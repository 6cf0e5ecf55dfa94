package doctor

import (
	"cmp"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"leaktrace/agent"
	"leaktrace/internal/table"
	"leaktrace/trace"
)

// script leaks GC handles and a timer, and lasts long enough for a snapshot.
const script = `1..200 | ForEach-Object { $null = [Runtime.InteropServices.GCHandle]::Alloc([byte[]]::new(8)) }; ` +
	`$timer = [Timers.Timer]::new(100); $timer.Start(); Start-Sleep 4`

// checkRuntimes records a real program on each kind of .NET that is present. PowerShell comes in both kinds.
func checkRuntimes(ctx context.Context, c *checklist, dir string) {
	framework := filepath.Join(os.Getenv("SystemRoot"), `Microsoft.NET\Framework64\v4.0.30319\clr.dll`)
	for _, runtime := range []struct{ name, program, needs string }{{".NET Framework", "powershell.exe", framework}, {".NET", "pwsh.exe", "."}} {
		path, absent := exec.LookPath(runtime.program)
		if _, err := os.Stat(runtime.needs); err != nil || absent != nil {
			c.note(runtime.name, "not checked, because this machine lacks "+runtime.program+" on that runtime")
			continue
		}
		recorded, err := recordRuntime(ctx, c, path, filepath.Join(dir, runtime.program))
		if err == nil {
			err = judgeRuntime(recorded)
		}
		if c.check(runtime.name, err, "PowerShell's GC handles came with stacks, and its methods with names"); err == nil {
			c.check("timers", judgeTimers(recorded), "a timer of "+runtime.name+" came with the stack that started it, and with its firings")
			whole := rowsOf(recorded, func(s *table.Snapshot) bool { return s.Complete && s.Objects > 0 }) > 0
			c.check("snapshot", assume(whole, "a second session, filtered to one process, gets a whole heap dump"), "the heap of "+runtime.name+" came whole")
		}
	}
}

func recordRuntime(ctx context.Context, c *checklist, program, dir string) (*trace.Reader, error) {
	_, err := agent.Record(ctx, agent.Recording{
		Options: agent.Options{Dir: dir, Warn: func(message string) { c.note("session", message) }},
		Command: []string{program, "-NoProfile", "-NonInteractive", "-Command", script}, Duration: childPatience,
		SnapshotEvery: 2 * time.Second,
	})
	if err != nil {
		return nil, err
	}
	return trace.Open(dir)
}

func judgeRuntime(recorded *trace.Reader) error {
	const handles = 200
	strong := func(h *table.Unclosed) bool { return h.Type == "strong" }
	return cmp.Or(
		assume(rowsOf(recorded, func(*table.Method) bool { return true }) > 0, "the runtime's events reach a kernel session"),
		assume(rowsOf(recorded, strong) >= handles, "keyword 0x2 logs each GC handle"),
		assume(rowsOf(recorded, func(h *table.Unclosed) bool { return strong(h) && h.Stack != 0 && h.Attribution == table.FromEvent }) >= handles,
			"the kernel walks the stack of a GC handle's event"),
		assume(rowsOf(recorded, func(m *table.Method) bool { return strings.HasPrefix(m.TypeName, "System.") && m.Op != table.OpStart }) > 0,
			"an exiting runtime lists its precompiled methods"))
}

func judgeTimers(recorded *trace.Reader) error {
	fired := func(t *table.Timer) bool { return t.Firings > 1 }
	return cmp.Or(
		assume(rowsOf(recorded, fired) > 0, "FrameworkEventSource logs each firing of a timer to a kernel session"),
		assume(rowsOf(recorded, func(t *table.Timer) bool { return fired(t) && t.Stack != 0 }) > 0, "the event that starts a timer has a stack"))
}
