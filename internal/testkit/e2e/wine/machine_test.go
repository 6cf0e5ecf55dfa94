//go:build linux && amd64

package wine

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"leaktrace/internal/finding"
	"leaktrace/internal/testkit/testenv"
	"leaktrace/internal/testkit/winetest"
	"leaktrace/trace"
)

// patience bounds every wait. It is long because the tests may share a small machine.
const patience = 4 * time.Minute

// machine is a freshly started Windows, as far as ETW can tell, with a folder to work in.
// The tests take turns, since a machine has room for only one leaktrace.
type machine struct {
	testing.TB
	dir string
	env []string
	// source is the one that its traces must have.
	source string
}

func newMachine(t *testing.T) machine {
	t.Helper()
	testenv.Long(t)
	return bootMachine(t)
}

func bootMachine(t testing.TB) machine {
	t.Helper()
	prepare(t)
	dir := t.TempDir()
	return machine{t, dir, []string{winetest.NewMachine(dir)}, "etw"}
}

// with returns the same machine, with more variables for the programs started through it.
func (m machine) with(env ...string) machine {
	m.env = slices.Concat(m.env, env)
	return m
}

// process is a Windows program. Its stdout and stderr go to one file.
type process struct {
	testing.TB
	cmd    *exec.Cmd
	log    string
	exited chan struct{}
}

// start starts leaktrace or one of the C programs.
func (m machine) start(name string, arguments ...string) *process {
	m.Helper()
	return m.run(program(name), arguments...)
}

func (m machine) run(executable string, arguments ...string) *process {
	m.Helper()
	return m.startCommand(prefix.Command("wine", append([]string{executable}, arguments...)...))
}

func (m machine) startCommand(cmd *exec.Cmd) *process {
	m.Helper()
	log, err := os.CreateTemp(m.dir, "output")
	if err != nil {
		m.Fatal(err)
	}
	defer log.Close()
	p := &process{m.TB, cmd, log.Name(), make(chan struct{})}
	p.cmd.Dir, p.cmd.Env, p.cmd.Stdout, p.cmd.Stderr = m.dir, append(p.cmd.Env, m.env...), log, log
	if err := p.cmd.Start(); err != nil {
		m.Fatal(err)
	}
	go func() {
		_ = p.cmd.Wait() // wait checks the status
		close(p.exited)
	}()
	m.Cleanup(func() {
		p.kill()
		if strings.Contains(p.output(), "standin violation") {
			m.Errorf("%s broke a rule of ETW", cmd)
		}
		if m.Failed() {
			m.Logf("%s said:\n%s", cmd, p.output())
		}
	})
	return p
}

// record starts a recording into the folder "trace".
func (m machine) record(arguments ...string) *process {
	m.Helper()
	return m.start("leaktrace", append([]string{"record", "-o", "trace"}, arguments...)...)
}

// launch is the end of a record command that launches one of the test programs.
func launch(name string, arguments ...string) []string {
	return append([]string{"--", winetest.DOSPath(program(name))}, arguments...)
}

// release lets the programs that await the named file go on.
func (m machine) release(name string) {
	m.Helper()
	if err := os.WriteFile(filepath.Join(m.dir, name), nil, 0o600); err != nil {
		m.Fatal(err)
	}
}

func (m machine) pressCtrlC() { m.start("leaky", "signal", "0").wait(0) }

func (m machine) expectNoSession() {
	m.Helper()
	m.start("leaky", "stop", "leaktrace", "stop", "leaktrace-heap").wait(0).expect("stop leaktrace: 4201", "stop leaktrace-heap: 4201")
}

func (p *process) output() string {
	text, _ := os.ReadFile(p.log)
	return strings.ReplaceAll(string(text), "\r", "")
}

func (p *process) kill() {
	_ = p.cmd.Process.Kill() // it may have exited
	<-p.exited
}

// wait expects the program to end with the given status.
func (p *process) wait(status int) *process {
	p.Helper()
	select {
	case <-p.exited:
	case <-time.After(patience):
		p.Fatalf("%v did not end", p.cmd)
	}
	if got := p.cmd.ProcessState.ExitCode(); got != status {
		p.Fatalf("%v ended with %v, want status %d", p.cmd, p.cmd.ProcessState, status)
	}
	return p
}

// await waits for the output to match a pattern, and returns the pattern's last group.
func (p *process) await(pattern string) string {
	p.Helper()
	var match []string
	eventually(p, pattern, func() bool {
		match = regexp.MustCompile(pattern).FindStringSubmatch(p.output())
		return match != nil
	})
	return match[len(match)-1]
}

func eventually(t testing.TB, what string, happened func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !happened(); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

func (p *process) expect(phrases ...string) *process {
	p.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(p.output(), phrase) {
			p.Errorf("the output lacks %q", phrase)
		}
	}
	return p
}

func (p *process) expectNot(phrase string) {
	p.Helper()
	if strings.Contains(p.output(), phrase) {
		p.Errorf("the output has %q", phrase)
	}
}

// report is what the Windows executable makes of the recorded trace.
func (m machine) report() finding.Report {
	m.Helper()
	m.start("leaktrace", "report", "trace", "--format", "json", "-o", "report.json", "--symbols", winetest.DOSPath(root)).wait(0)
	var report finding.Report
	text, err := os.ReadFile(filepath.Join(m.dir, "report.json"))
	if err == nil {
		err = json.Unmarshal(text, &report)
	}
	if err != nil {
		m.Fatal(err)
	}
	return report
}

func (m machine) trace() *trace.Reader {
	m.Helper()
	reader, err := trace.Open(filepath.Join(m.dir, "trace"))
	if err != nil {
		m.Fatal(err)
	}
	return reader
}

func rows[T any, P interface {
	*T
	Table() string
}](m machine) (all []T) {
	m.Helper()
	if err := trace.Scan[T, P](m.trace(), func(row *T) { all = append(all, *row) }); err != nil {
		m.Fatal(err)
	}
	return all
}
