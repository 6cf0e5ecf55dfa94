package linux

import (
	"bufio"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"leaktrace/internal/testkit/testenv"
)

const (
	statusNoVerdict, statusLeak = 1, 3
	worstSource                 = "../../recordings/testdata/programs/endings/worst.c"
)

func gate(t *testing.T, args ...string) *exec.Cmd {
	cmd, _ := recordCommand(t, append([]string{"--fail-on", "leak"}, args...)...)
	return cmd
}

func expectGate(t *testing.T, cmd *exec.Cmd, status int, texts ...string) {
	t.Helper()
	r := testenv.Run(t, cmd)
	for _, text := range texts {
		if r.Status != status || !strings.Contains(r.Stdout+r.Stderr, text) {
			t.Errorf("%s: want status %d and %q, got %d:\n%s%s", cmd, status, text, r.Status, r.Stdout, r.Stderr)
			return
		}
	}
}

func TestGateFollowsADaemon(t *testing.T) {
	t.Parallel()
	worst := compileC(t, "worst", worstSource)
	expectGate(t, gate(t, "--", worst, "daemon", "100", "20"), statusLeak, "100 File", "worst.c:")
	expectGate(t, gate(t, "--", "sh", "-c", `"$0" healthy 50 20 &`, worst), 0, "no leak found", "the recording goes on")
}

func TestGateDoesNotPassWhatAFailedCommandLeftRunning(t *testing.T) {
	t.Parallel()
	expectGate(t, gate(t, "--", "sh", "-c", `sleep 3 >&- 2>&- & exit 5`), statusNoVerdict, "No verdict", "left sleep (pid", "exit status 5")
}

func TestGateFollowsASetgidProgram(t *testing.T) {
	testenv.NeedRoot(t)
	t.Parallel()
	worst := compileC(t, "worst", worstSource)
	run(t, exec.Command("sh", "-c", `chgrp 65534 "$0" && chmod g+s "$0"`, worst))
	expectGate(t, gate(t, "--", worst, "steady", "150", "15"), statusLeak, "worst.c:")
	expectGate(t, gate(t, "--", "sh", "-c", `"$0" steady 150 15; true`, worst), statusLeak, "worst.c:")
	expectGate(t, gate(t, "--", "sh", "-c", `"$0" healthy 150 15; true`, worst), 0, "no leak found")
	expectGate(t, gate(t, "--", "sh", "-c", `"$0" steady 3 0; true`, worst), statusNoVerdict, "No verdict", "setgid")
}

func TestGateDoesNotPassARecordingThatWasCutShort(t *testing.T) {
	t.Parallel()
	expectGate(t, gate(t, "--max-size", "1KB", "--", "sh", "-c", "sleep 4; exit 9"), statusNoVerdict, "No verdict", "size limit", "exit status 9")
	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGHUP} {
		cmd := gate(t, "--", "sh", "-c", `trap "exit 9" TERM HUP; echo; for i in $(seq 100); do sleep 0.1; done`)
		var stderr strings.Builder
		cmd.Stderr = &stderr
		output, err := cmd.StdoutPipe()
		if err != nil || cmd.Start() != nil {
			t.Fatal("it did not start:", err)
		}
		_, _ = bufio.NewReader(output).ReadString('\n')
		_, _ = cmd.Process.Signal(signal), cmd.Wait()
		for _, text := range []string{"No verdict", "told to terminate", "exit status 9"} {
			if cmd.ProcessState.ExitCode() != statusNoVerdict || !strings.Contains(stderr.String(), text) {
				t.Fatalf("%v: %v, and no %q in:\n%s", signal, cmd.ProcessState, text, &stderr)
			}
		}
	}
}

func TestGateWithoutTheRights(t *testing.T) {
	testenv.NeedRoot(t)
	t.Parallel()
	dir := testenv.PublicDir(t)
	run(t, exec.Command("cp", leaktrace, compileC(t, "worst", worstSource), dir))
	asNobody := func(failOn string, command ...string) *exec.Cmd {
		cmd := exec.Command(filepath.Join(dir, "leaktrace"), append([]string{"record", "--fail-on", failOn, "--"}, command...)...)
		cmd.Dir, cmd.SysProcAttr = dir, &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
		cmd.Env = append(os.Environ(), "HOME="+dir)
		return cmd
	}
	expectGate(t, asNobody("leak", "./worst", "steady", "3000", "0"), statusNoVerdict, "No verdict", "a verdict takes at least 2s")
	expectGate(t, asNobody("unclear", "./worst", "daemon", "200", "20"), statusLeak, "/dev/null")
}

func TestAProcessAtItsLimitIsDescribed(t *testing.T) {
	t.Parallel()
	needRights(t)
	full := exec.Command(testenv.Tool(t, "bash"), "-c", `ulimit -n 40; for i in $(seq 3 38); do eval "exec $i</dev/zero"; done; echo; exec sleep 60`)
	expectGate(t, gate(t, "--pid", start(t, full), "--duration", "1500ms"), statusNoVerdict, "No verdict", "is at its limit", "36 /dev/zero")
}

func TestTheUnclosedGateNamesAHandleThatIsLeftOnce(t *testing.T) {
	t.Parallel()
	worst := compileC(t, "worst", worstSource)
	unclosed := func(args ...string) *exec.Cmd {
		cmd, _ := recordCommand(t, append([]string{"--fail-on", "unclosed", "--", worst}, args...)...)
		return cmd
	}
	expectGate(t, unclosed("steady", "1", "0"), statusLeak, "UNCLOSED  1 File handle", "worst.c:")
	expectGate(t, unclosed("healthy", "50", "1"), 0, "no leak found")
}
