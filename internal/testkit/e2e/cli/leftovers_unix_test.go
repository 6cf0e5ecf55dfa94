//go:build unix

package cli_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"leaktrace/internal/testkit/testenv"
)

func filesIn(t *testing.T, dir, pattern string) []string {
	names, err := filepath.Glob(filepath.Join(dir, pattern))
	must(t, err)
	return names
}

func TestNothingIsLaunchedIfTheTraceCannotBeWritten(t *testing.T) {
	dir := t.TempDir()
	// Not even root can write beneath a file, or through a link to nowhere.
	must(t, os.Symlink(filepath.Join(dir, "gone", "away"), filepath.Join(dir, "link")))
	for _, output := range []string{filepath.Join(write(t, "file", nil), "trace"), filepath.Join(dir, "link", "trace")} {
		contains(t, leaktrace(t, 1, "record", "-o", output, "--", "touch", filepath.Join(dir, "ran")).Stderr, output)
	}
	if ran := filesIn(t, dir, "ran"); ran != nil {
		t.Error("the command ran")
	}
}

func TestAReportThatFailsLeavesTheEarlierOne(t *testing.T) {
	earlier := write(t, "report.html", []byte("earlier"))
	cmd := exec.Command("sh", "-c", `ulimit -f 8; exec "$@"`, "sh", executable, "report", imported(t, leakyFile(t, "a")).Dir(), "--format", "html", "-o", earlier)
	contains(t, testenv.Run(t, cmd).Stderr, "file too large")
	if left := filesIn(t, filepath.Dir(earlier), "*"); len(left) != 1 || string(read(t, earlier)) != "earlier" {
		t.Errorf("the folder holds %v", left)
	}
}

func TestTemporaryFilesDoNotOutlastAnInterruptedCommand(t *testing.T) {
	archive, pipe := write(t, "a.zip", zipped(t, map[string][]byte{"a.etl": read(t, leakyFile(t, "a"))})), filepath.Join(t.TempDir(), "pipe")
	must(t, syscall.Mkfifo(pipe, 0o600))
	temporary := t.TempDir()
	t.Setenv("TMPDIR", temporary)
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGKILL} {
		// Nobody reads the pipe, so the command cannot end by itself.
		cmd, ended := exec.Command(executable, "report", archive, "-o", pipe), make(chan error, 1)
		must(t, cmd.Start())
		go func() { ended <- cmd.Wait() }()
		for sent := 0; len(ended) == 0; time.Sleep(3 * time.Millisecond) {
			if filesIn(t, temporary, "*/files/*") == nil {
				continue
			}
			_ = cmd.Process.Signal(signal)
			// The second ends it at once. More are sent only if two were merged, since Go dies of one that comes just as it starts to ignore them.
			if sent++; sent >= 2 {
				for wait := 0; wait < 300 && len(ended) == 0; wait++ {
					time.Sleep(3 * time.Millisecond)
				}
			}
		}
		if signal == syscall.SIGKILL {
			// A folder that is killed before it holds anything is swept only after a while.
			for _, left := range filesIn(t, temporary, "*") {
				must(t, os.Chtimes(left, time.Time{}, time.Now().Add(-time.Hour)))
			}
			leaktrace(t, 0, "version")
		}
		if left := filesIn(t, temporary, "*"); left != nil {
			t.Errorf("%v left %v, and the command ended with %v", signal, left, <-ended)
		}
	}
}
