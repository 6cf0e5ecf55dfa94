package diagipc

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"leaktrace/event"
)

func TestOnlyTheProcessesOwnSocketIsUsed(t *testing.T) {
	dir, err := os.MkdirTemp("", "t") // t.TempDir is too long for a socket
	if err != nil {
		t.Fatal(err)
	}
	defer os.RemoveAll(dir)
	cmd := exec.Command("cat")
	cmd.Env = []string{"TMPDIR=" + dir}
	input, inErr := cmd.StdinPipe()
	output, outErr := cmd.StdoutPipe()
	if err := errors.Join(inErr, outErr, cmd.Start()); err != nil {
		t.Fatal(err)
	}
	defer func() { _, _ = input.Close(), cmd.Wait() }()
	// The echo shows that the process has its environment.
	fmt.Fprintln(input)
	if _, err := output.Read(make([]byte, 1)); err != nil {
		t.Fatal(err)
	}
	pid := event.PID(cmd.Process.Pid)
	startTime, err := startTimeOf(pid)
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		key  string
		want error
	}{{"1", ErrNoRuntime}, {startTime, nil}} {
		listener, err := net.Listen("unix", filepath.Join(dir, fmt.Sprintf("dotnet-diagnostic-%d-%s-socket", pid, c.key)))
		if err != nil {
			t.Fatal(err)
		}
		defer listener.Close()
		if _, err := Find(pid); !errors.Is(err, c.want) {
			t.Errorf("start time %s: got %v, want %v", c.key, err, c.want)
		}
	}
	// This test serves the socket, and the target does not.
	runtime, _ := Find(pid)
	if _, err := runtime.connect(t.Context()); err == nil || !strings.Contains(err.Error(), "served by process") {
		t.Errorf("connecting to another process's socket: %v", err)
	}
}
