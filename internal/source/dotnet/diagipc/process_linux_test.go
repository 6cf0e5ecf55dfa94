package diagipc

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"leaktrace/event"
)

func TestFindIgnoresTheSocketOfAnEarlierProcess(t *testing.T) {
	dir := t.TempDir()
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
	_, startTime, err := readStat(pid)
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		key  string
		want error
	}{{"1", ErrNoRuntime}, {startTime, nil}} {
		if err := os.WriteFile(filepath.Join(dir, fmt.Sprintf("dotnet-diagnostic-%d-%s-socket", pid, c.key)), nil, 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := Find(pid); !errors.Is(err, c.want) {
			t.Errorf("start time %s: got %v, want %v", c.key, err, c.want)
		}
	}
}
