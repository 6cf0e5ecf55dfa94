// Package dotnet tests the built executable against running .NET programs.
package dotnet

import (
	"bufio"
	"crypto/rand"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"

	"leaktrace/internal/testkit/dotnettest"
	"leaktrace/internal/testkit/testenv"
)

var leaktrace string

func TestMain(m *testing.M) { testenv.SlowMain(m, &leaktrace) }

type report struct {
	Trace struct {
		Records  int64
		Complete bool
	}
	Findings []reportedFinding
}

type reportedFinding struct {
	Verdict, Resource, Type, Process, Site, Evidence string
	TargetType                                       string `json:"target_type"`
	ID, Thing, Advice                                string
	Outstanding                                      int64
	Stack                                            []struct{ Line int }
}

// recordCommand returns a `leaktrace record` that has not been started, and the folder that it will write.
func recordCommand(t testing.TB, args ...string) (cmd *exec.Cmd, trace string) {
	// `go test -artifacts` keeps the traces.
	trace = filepath.Join(t.ArtifactDir(), rand.Text())
	cmd = exec.Command(leaktrace, append([]string{"record", "-o", trace}, args...)...)
	cmd.Env = dotnettest.Env()
	return cmd, trace
}

func record(t *testing.T, args ...string) report {
	t.Helper()
	cmd, trace := recordCommand(t, args...)
	if result := testenv.Run(t, cmd); result.Status != 0 {
		t.Fatalf("record: %+v", result)
	}
	return reportOn(t, trace)
}

func reportOn(t *testing.T, trace string, args ...string) (r report) {
	t.Helper()
	result := testenv.Run(t, exec.Command(leaktrace, append([]string{"report", trace, "--format", "json"}, args...)...))
	if err := json.Unmarshal([]byte(result.Stdout), &r); err != nil || result.Status != 0 {
		t.Fatalf("report: %v: %+v", err, result)
	}
	return r
}

// start starts cmd, for the length of the test at most, and returns its output.
func start(t *testing.T, cmd *exec.Cmd) *bufio.Reader {
	t.Helper()
	// Unlike cmd.StdoutPipe, this stays open for the children of a process that has been waited for.
	output, input, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer input.Close()
	t.Cleanup(func() { output.Close() })
	cmd.Stdout = input
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = cmd.Process.Kill(), cmd.Wait() })
	return bufio.NewReader(output)
}

// startExample returns once the example is at work.
func startExample(t *testing.T, command []string) (cmd *exec.Cmd, pid string) {
	t.Helper()
	cmd = exec.Command(command[0], command[1:]...)
	if _, err := start(t, cmd).ReadString('\n'); err != nil {
		t.Fatal(err)
	}
	return cmd, strconv.Itoa(cmd.Process.Pid)
}
