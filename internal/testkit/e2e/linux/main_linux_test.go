// Package linux tests the built executable against the running kernel.
package linux

import (
	"bufio"
	"crypto/rand"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"leaktrace/internal/finding"
	"leaktrace/internal/testkit/perftest"
	"leaktrace/internal/testkit/testenv"
)

var leaktrace string

func TestMain(m *testing.M) { testenv.SlowMain(m, &leaktrace) }

func needRights(t testing.TB) {
	t.Helper()
	perftest.NeedRights(t)
}

func run(t testing.TB, cmd *exec.Cmd) testenv.Result {
	t.Helper()
	result := testenv.Run(t, cmd)
	if result.Status != 0 {
		t.Fatalf("%s: %+v", cmd, result)
	}
	return result
}

// compile runs a compiler whose option for the output is -o.
func compile(t testing.TB, name, compiler string, args ...string) string {
	t.Helper()
	needRights(t)
	program := filepath.Join(t.TempDir(), name)
	last := len(args) - 1
	run(t, exec.Command(testenv.Tool(t, compiler), slices.Concat(args[:last], []string{"-o", program, args[last]})...))
	return program
}

func compileC(t testing.TB, name, source string) string {
	t.Helper()
	return compile(t, name, "gcc", "-O2", "-g", "-pthread", source)
}

func recordCommand(t testing.TB, args ...string) (cmd *exec.Cmd, trace string) {
	trace = filepath.Join(t.ArtifactDir(), rand.Text())
	return exec.Command(leaktrace, append([]string{"record", "-o", trace}, args...)...), trace
}

func record(t testing.TB, args ...string) (trace string) {
	t.Helper()
	cmd, trace := recordCommand(t, args...)
	run(t, cmd)
	return trace
}

func report(t testing.TB, trace string, args ...string) (r finding.Report) {
	t.Helper()
	output := run(t, exec.Command(leaktrace, append([]string{"report", trace, "--format", "json"}, args...)...)).Stdout
	if err := json.Unmarshal([]byte(output), &r); err != nil {
		t.Fatal(err)
	}
	return r
}

func only(t *testing.T, trace string, args ...string) finding.Finding {
	t.Helper()
	found := report(t, trace, args...).Findings
	if len(found) != 1 {
		t.Fatalf("want one finding, got:\n%s", run(t, exec.Command(leaktrace, "report", trace)).Stdout)
	}
	return found[0]
}

// checkLine wants a verdict at the line of source that has a comment beginning with mark.
func checkLine(t *testing.T, f finding.Finding, verdict finding.Verdict, source, mark string) {
	t.Helper()
	text, err := os.ReadFile(source)
	if err != nil {
		t.Fatal(err)
	}
	line := 1 + slices.IndexFunc(strings.Split(string(text), "\n"), func(l string) bool { return strings.Contains(l, "/* "+mark) })
	if f.Verdict != verdict || len(f.Stack) == 0 || filepath.Base(f.Stack[0].File) != filepath.Base(source) || f.Stack[0].Line != line {
		t.Errorf("want %s at %s:%d, got %+v", verdict, source, line, f)
	}
}

// start runs cmd for the length of the test, and returns its id once it has printed a line.
func start(t testing.TB, cmd *exec.Cmd) (pid string) {
	t.Helper()
	output, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = cmd.Process.Kill(), cmd.Wait() })
	if _, err := bufio.NewReader(output).ReadString('\n'); err != nil {
		t.Fatal(err)
	}
	return strconv.Itoa(cmd.Process.Pid)
}
