package linux

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/creack/pty"

	"leaktrace/internal/testkit/testenv"
)

func TestTopTellsALeakingProcessFromABusyOne(t *testing.T) {
	testenv.Long(t)
	program, name := turns(t)
	busy, leaking := start(t, exec.Command(program, "/nowhere", forever)), start(t, exec.Command(program, "/", forever))
	var answer struct {
		Processes []struct {
			PID      int
			Trend    string
			Counters map[string]struct {
				Limit float64
				Left  float64 `json:"seconds_left"`
			}
		}
	}
	must(t, json.Unmarshal([]byte(run(t, exec.Command(leaktrace, "top", name, "--duration", "4s", "--format", "json")).Stdout), &answer))
	all := answer.Processes
	if len(all) != 2 || strconv.Itoa(all[0].PID) != leaking || all[0].Trend != "growing" || all[0].Counters["handles"].Left <= 0 || all[1].Trend == "growing" {
		t.Errorf("process %s leaks and %s is busy, and top says %+v", leaking, busy, all)
	}
	if table := run(t, exec.Command(leaktrace, "top", name, "--duration", "3s")).Stdout; !strings.Contains(table, "leaktrace record --pid "+leaking) {
		t.Errorf("the table is:\n%s", table)
	}
}

// onTerminal starts leaktrace in a terminal, and returns its keyboard and all that it has drawn.
func onTerminal(t testing.TB, args ...string) (cmd *exec.Cmd, keyboard io.Writer, screen *transcript) {
	cmd, screen = exec.Command(leaktrace, args...), new(transcript)
	cmd.Dir, cmd.Env = t.TempDir(), append(os.Environ(), "TERM=xterm-256color", "LC_ALL=C.UTF-8")
	outer, err := pty.StartWithSize(cmd, &pty.Winsize{Rows: 40, Cols: 120})
	must(t, err)
	t.Cleanup(func() { _, _, _ = cmd.Process.Kill(), cmd.Wait(), outer.Close() })
	go func() { _, _ = io.Copy(screen, outer) }()
	return cmd, outer, screen
}

func TestTopsKeysLeadFromAProcessToItsLine(t *testing.T) {
	testenv.Long(t)
	program, name := turns(t)
	pid := start(t, exec.Command(program, "/", forever))
	cmd, keyboard, screen := onTerminal(t, "top", name, "--interval", "100ms")
	screen.await(t, "growing", 1)
	fmt.Fprint(keyboard, "t")
	screen.await(t, "File", 1)
	fmt.Fprint(keyboard, "r")
	screen.await(t, "leaktrace record --pid "+pid, 1)
	time.Sleep(3 * time.Second)
	fmt.Fprint(keyboard, "\x03")
	screen.await(t, "(turns.c:", 1)
	must(t, cmd.Wait())
}

// BenchmarkTop shows the live table of 500 processes for a minute.
func BenchmarkTop(b *testing.B) {
	for range 500 {
		start(b, exec.Command("sh", "-c", "echo; exec sleep 600"))
	}
	for b.Loop() {
		began := time.Now()
		cmd, keyboard, _ := onTerminal(b, "top")
		time.Sleep(time.Minute)
		fmt.Fprint(keyboard, "q")
		must(b, cmd.Wait())
		b.ReportMetric(100*(cmd.ProcessState.UserTime()+cmd.ProcessState.SystemTime()).Seconds()/time.Since(began).Seconds(), "%core")
	}
}
