//go:build linux

package cli_test

import (
	"bufio"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"leaktrace/internal/finding"
	"leaktrace/internal/testkit/dotnettest"
	"leaktrace/internal/testkit/etlscript"
	"leaktrace/internal/testkit/testenv"
)

// recording is a running `leaktrace record` of an example, in a process group of its own.
type recording struct {
	*exec.Cmd
	dir    string
	began  time.Time
	stderr *bufio.Reader
}

func startRecording(t *testing.T, example string, flags ...string) recording {
	t.Helper()
	r := recording{dir: filepath.Join(t.TempDir(), "trace")}
	args := append(append([]string{"record", "-o", r.dir}, flags...), "--")
	r.Cmd = exec.Command(executable, append(args, dotnettest.Example(t, "dotnet10", example).Command("300")...)...)
	r.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	stderr, err := r.StderrPipe()
	must(t, err)
	must(t, r.Start())
	t.Cleanup(func() {
		_ = syscall.Kill(-r.Process.Pid, syscall.SIGKILL)
		_ = r.Wait()
	})
	r.stderr = bufio.NewReader(stderr)
	line, err := r.stderr.ReadString('\n')
	if err != nil || !strings.HasPrefix(line, "Recording to") {
		t.Fatalf("record said %q, %v", line, err)
	}
	r.began = time.Now()
	return r
}

// awaitReport reports on a running recording until done is satisfied.
func (r recording) awaitReport(t *testing.T, done func(*finding.Report) bool, flags ...string) {
	t.Helper()
	for deadline := time.Now().Add(2 * time.Minute); ; time.Sleep(500 * time.Millisecond) {
		report := reportOf(t, r.dir, flags...)
		if !report.Trace.Recording || report.Trace.Complete || time.Now().After(deadline) {
			t.Fatalf("while recording: %s, %+v", answers(report), report.Trace)
		}
		if done(report) {
			return
		}
	}
}

func namesTheLeak(r *finding.Report) bool {
	return len(r.Findings) > 0 && r.Findings[0].Verdict == finding.Leak && strings.HasSuffix(r.Findings[0].Site, "Downloader.Begin")
}

func TestKilledRecorderLeavesATraceWithNames(t *testing.T) {
	testenv.Long(t)
	random := rand.New(rand.NewPCG(2, 2))
	for i := range 6 {
		r := startRecording(t, "gchandle", "--keep", []string{"all", "survivors"}[i%2])
		r.awaitReport(t, namesTheLeak)
		time.Sleep(time.Duration(random.IntN(2500)) * time.Millisecond)
		must(t, r.Process.Kill())
		lived := time.Since(r.began)
		_, _ = r.Process.Wait()
		report := reportOf(t, r.dir)
		if !namesTheLeak(report) || report.Findings[0].TargetType != "GCHandles.Download" || report.Trace.Complete || report.Trace.Recording {
			t.Errorf("after the kill: %s, %+v", answers(report), report.Trace)
		}
		if lacks := lived - time.Duration(report.Trace.DurationNanos); lacks > 10*time.Second {
			t.Errorf("the trace lacks its last %s", lacks)
		}
		for _, table := range []string{"handle_events", "stacks", "findings"} {
			_, err := os.Stat(filepath.Join(r.dir, table, "part-000001.parquet"))
			must(t, err)
		}
	}
}

func TestMarksBoundAReport(t *testing.T) {
	testenv.Long(t)
	r := startRecording(t, "gchandle")
	r.awaitReport(t, namesTheLeak)
	leaktrace(t, 0, "mark", "before", "--trace", r.dir)
	r.awaitReport(t, func(report *finding.Report) bool { return len(report.Marks) == 1 })
	r.awaitReport(t, namesTheLeak, "--from", "before")
	leaktrace(t, 0, "mark", "after", "--trace", r.dir)
	must(t, r.Process.Signal(os.Interrupt))
	_, err := r.Process.Wait()
	must(t, err)

	var sum int64
	for _, window := range [][]string{{"--to", "before"}, {"--from", "before", "--to", "after"}, {"--from", "after"}} {
		for _, f := range reportOf(t, r.dir, window...).Findings {
			if strings.HasSuffix(f.Site, "Downloader.Begin") {
				sum += f.Outstanding
			}
		}
	}
	if whole := reportOf(t, r.dir); sum != whole.Findings[0].Outstanding || !whole.Trace.Complete {
		t.Errorf("the windows hold %d, and the whole is %s, %+v", sum, answers(whole), whole.Trace)
	}
	contains(t, leaktrace(t, 1, "mark", "late", "--trace", r.dir).Stderr, "no recording")
}

// interruptAfter waits for the recording to say something, and then presses Ctrl-C, since the command would run on.
func (r recording) interruptAfter(t *testing.T, phrase string) *os.ProcessState {
	t.Helper()
	for line := ""; !strings.Contains(line, phrase); {
		var err error
		line, err = r.stderr.ReadString('\n')
		must(t, err)
	}
	must(t, syscall.Kill(-r.Process.Pid, syscall.SIGINT))
	state, err := r.Process.Wait()
	must(t, err)
	return state
}

func TestMaxSizeEndsTheRecordingCleanly(t *testing.T) {
	r := startRecording(t, "sawtooth", "--max-size", "100KB")
	r.interruptAfter(t, "is still running")
	contains(t, strings.Join(reportOf(t, r.dir).Notes, "\n"), "size limit")
}

func TestFailedCommandIsNotHiddenByTheGate(t *testing.T) {
	testenv.Long(t)
	command := strings.Join(dotnettest.Example(t, "dotnet10", "gchandle").Command("3"), " ")
	contains(t, leaktrace(t, 3, "record", "--fail-on", "leak", "--", "sh", "-c", command).Stderr, "Downloader.Begin")
	result := leaktrace(t, 1, "record", "--fail-on", "leak", "--", "sh", "-c", command+"; exit 7")
	contains(t, result.Stdout+result.Stderr, "Downloader.Begin", "exit status 7")
}

// A limit on file size makes writes fail as a full disk does.
func TestFailingDiskLeavesATraceThatOpens(t *testing.T) {
	testenv.Long(t)
	r := startRecording(t, "gchandle")
	r.awaitReport(t, namesTheLeak)
	must(t, exec.Command(testenv.Tool(t, "prlimit"), "--fsize=200", fmt.Sprint("--pid=", r.Process.Pid)).Run())
	state := r.interruptAfter(t, "is still running")
	if report := reportOf(t, r.dir); state.ExitCode() != 1 || !namesTheLeak(report) || report.Trace.Complete {
		t.Errorf("%s; %s, %+v", state, answers(report), report.Trace)
	}
}

func TestInterruptedImportKeepsWhatWasRead(t *testing.T) {
	file, dir := filepath.Join(t.TempDir(), "big.etl"), filepath.Join(t.TempDir(), "trace")
	written, err := etlscript.Machine{Records: 2_000_000, DistinctStacks: 500}.Write(file)
	must(t, err)
	cmd := exec.Command(executable, "import", file, "-o", dir)
	var stderr strings.Builder
	cmd.Stderr = &stderr
	must(t, cmd.Start())
	for _, err := os.Stat(dir); errors.Is(err, os.ErrNotExist); _, err = os.Stat(dir) {
		time.Sleep(time.Millisecond)
	}
	must(t, cmd.Process.Signal(os.Interrupt))
	_ = cmd.Wait()
	contains(t, stderr.String(), "interrupted", "marked incomplete")
	if got := reportOf(t, dir).Trace; got.Complete || got.Records >= written.Records {
		t.Errorf("%+v", got)
	}
}
