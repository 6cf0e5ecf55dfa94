package linux

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/creack/pty"

	"leaktrace/internal/testkit/testenv"
)

const (
	ctrlC, ctrlZ, ctrlBackslash = "\x03", "\x1a", "\x1c"
	prompt                      = "shell> "
)

// shell is an interactive bash on a terminal of its own.
type shell struct {
	t        *testing.T
	terminal *os.File
	dir      string

	mu     sync.Mutex
	screen string
	// seen is how much of the screen has been matched.
	seen int
}

func newShell(t *testing.T) *shell {
	t.Parallel()
	s := &shell{t: t, dir: t.TempDir()}
	cmd := exec.Command(testenv.Tool(t, "bash"), "--norc", "--noprofile", "--noediting", "-i")
	cmd.Dir, cmd.Env = s.dir, append(os.Environ(), "PS1="+prompt, "HISTFILE=", "LT="+leaktrace)
	var err error
	if s.terminal, err = pty.StartWithSize(cmd, &pty.Winsize{Rows: 24, Cols: 200}); err != nil {
		t.Fatal(err)
	}
	go func() { _, _ = io.Copy(s, s.terminal) }()
	t.Cleanup(func() { _, _, _ = s.terminal.Close(), cmd.Process.Kill(), cmd.Wait() })
	s.expect(prompt)
	return s
}

func (s *shell) Write(text []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.screen += string(text)
	return len(text), nil
}

func (s *shell) send(keys string) {
	if _, err := s.terminal.WriteString(keys); err != nil {
		s.t.Fatal(err)
	}
}

// expect waits for a text, and returns what came before it.
func (s *shell) expect(text string) string {
	s.t.Helper()
	for began := time.Now(); ; time.Sleep(10 * time.Millisecond) {
		s.mu.Lock()
		screen := s.screen
		s.mu.Unlock()
		if before, _, found := strings.Cut(screen[s.seen:], text); found {
			s.seen += len(before) + len(text)
			return before
		}
		if time.Since(began) > 30*time.Second {
			s.t.Fatalf("no %q on the screen:\n%s", text, screen)
		}
	}
}

// echo is a script that repeats its input, whatever signals come, until it reads "end".
const echo = `echo ready; while :; do read -r line || { [ -t 0 ] && continue; exit; }; [ "$line" = end ] && exit ${1:-0}; echo "program got $line"; done`

// launch records a script, and returns once that has printed "ready".
func (s *shell) launch(flags, script string) {
	if err := os.WriteFile(filepath.Join(s.dir, "script"), []byte(script), 0o600); err != nil {
		s.t.Fatal(err)
	}
	s.send(fmt.Sprintf("$LT record -o trace %s -- sh script\n", flags))
	s.expect("ready")
}

func (s *shell) expectStatus(status int) {
	s.t.Helper()
	s.expect(prompt)
	s.send("echo status $?\n")
	s.expect(fmt.Sprint("status ", status, "\r"))
}

func TestTheCommandHasTheTerminal(t *testing.T) {
	s := newShell(t)
	s.launch("", `trap 'echo resized to $(stty size)' WINCH; echo through tty >/dev/tty; `+echo)
	if err := pty.Setsize(s.terminal, &pty.Winsize{Rows: 30, Cols: 150}); err != nil {
		t.Fatal(err)
	}
	s.expect("resized to 30 150")
	s.send("end\n")
	s.expectStatus(0)
	if !strings.Contains(s.screen, "through tty") || strings.Contains(s.screen, "events/s") {
		t.Errorf("the program could not write to /dev/tty, or a status line was drawn over it:\n%s", s.screen)
	}
}

func TestCtrlZStopsTheCommandToo(t *testing.T) {
	s := newShell(t)
	s.launch("", echo)
	s.send(ctrlZ)
	s.expect("Stopped")
	for i := range 5 {
		s.expect(prompt)
		s.send(fmt.Sprintf("echo shell got $((%d))\n", i))
		s.expect(fmt.Sprint("\nshell got ", i))
	}
	s.send("fg\n")
	s.expect("sh script")
	s.send("back\nend\n")
	s.expect("program got back")
	s.expectStatus(0)
}

func TestACommandThatOutlivesTheRecordingKeepsTheTerminal(t *testing.T) {
	for name, c := range map[string]struct {
		flags, keys string
		status      int
	}{
		"its time is up":     {"--duration 1s", "", 1},
		"it survives Ctrl-C": {"", ctrlC, 0},
	} {
		t.Run(name, func(t *testing.T) {
			s := newShell(t)
			s.launch(c.flags, `trap 'echo interrupted' INT; set -- 7; `+echo)
			s.send(c.keys)
			s.expect("The trace is in")
			s.expect("exits when it does")
			if c.keys != "" {
				s.send(c.keys)
				s.expect("interrupted")
			}
			s.send("more\n")
			if before := s.expect("program got more"); strings.Contains(before, prompt) {
				t.Errorf("the shell came back first:\n%s", s.screen)
			}
			s.send("end\n")
			s.expectStatus(c.status)
		})
	}
}

func TestCtrlCReachesTheCommandOnce(t *testing.T) {
	s := newShell(t)
	s.launch("", `trap 'echo interrupted' INT; `+echo)
	s.send(ctrlC)
	s.expect("exits when it does")
	if n := strings.Count(s.screen, "interrupted"); n != 1 {
		t.Errorf("it came %d times:\n%s", n, s.screen)
	}
}

func TestACommandThatDiesOfCtrlCHasNotFailed(t *testing.T) {
	s := newShell(t)
	s.launch("", `echo ready; exec sleep 600`)
	s.send(ctrlC)
	s.expectStatus(0)
}

func TestCtrlBackslashIsTheCommands(t *testing.T) {
	s := newShell(t)
	s.launch("", `trap 'echo dumping' QUIT; `+echo)
	s.send(ctrlBackslash)
	s.expect("dumping")
	s.send("more\n")
	before := s.expect("program got more")
	s.send("end\n")
	s.expectStatus(0)
	if strings.Contains(s.screen, "goroutine") || strings.Contains(before, "The trace is in") || strings.Contains(s.screen, "cut short") {
		t.Errorf("the recording did not go on:\n%s", s.screen)
	}
}
