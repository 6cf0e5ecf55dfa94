//go:build unix

package dotnet

import (
	"bufio"
	"fmt"
	"io"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"leaktrace/event"
	"leaktrace/internal/proc"
	"leaktrace/internal/testkit/dotnettest"
	"leaktrace/internal/testkit/testenv"
)

func eachSDK(t *testing.T, test func(t *testing.T, example dotnettest.Program)) {
	t.Parallel()
	for _, sdk := range dotnettest.SDKs {
		t.Run(sdk, func(t *testing.T) {
			t.Parallel()
			test(t, dotnettest.Example(t, sdk, "sawtooth"))
		})
	}
}

func eventually(t *testing.T, what string, condition func() bool) {
	t.Helper()
	for began := time.Now(); !condition(); time.Sleep(200 * time.Millisecond) {
		if time.Since(began) > 2*time.Minute {
			t.Fatal("gave up waiting for", what)
		}
	}
}

// awaitFinding waits until the running recording shows the sawtooth.
func awaitFinding(t *testing.T, trace string) {
	eventually(t, "a finding", func() bool {
		return strings.Contains(testenv.Run(t, exec.Command(leaktrace, "report", trace, "--format", "json")).Stdout, `"undisposed"`)
	})
}

// launchedPID reads an example's first line, and ends that process with the test.
func launchedPID(t *testing.T, output *bufio.Reader) (pid int) {
	t.Helper()
	line, _ := output.ReadString('\n')
	if _, err := fmt.Sscanf(line, "process %d", &pid); err != nil {
		t.Fatalf("%q: %v", line, err)
	}
	t.Cleanup(func() {
		if proc.Alive(event.PID(pid)) {
			_ = syscall.Kill(pid, syscall.SIGKILL)
		}
	})
	return pid
}

func signal(t *testing.T, pid int, s syscall.Signal) {
	t.Helper()
	if err := syscall.Kill(pid, s); err != nil {
		t.Fatal(err)
	}
}

func TestAgentFinishesTheTraceOfAKilledTarget(t *testing.T) {
	testenv.Long(t)
	eachSDK(t, func(t *testing.T, example dotnettest.Program) {
		target, pid := startExample(t, example.Command("600"))
		agent, trace := recordCommand(t, "--pid", pid)
		start(t, agent)
		awaitFinding(t, trace)
		signal(t, target.Process.Pid, syscall.SIGKILL)
		if err := agent.Wait(); err != nil {
			t.Fatal(err)
		}
		r := reportOn(t, trace)
		sawtoothByType.check(t, r)
		if r.Trace.Complete {
			t.Error("the trace claims to be complete")
		}
	})
}

func TestKilledCommandIsStillBlamedByName(t *testing.T) {
	testenv.Long(t)
	eachSDK(t, func(t *testing.T, example dotnettest.Program) {
		agent, trace := recordCommand(t, append([]string{"--"}, example.Command("600")...)...)
		pid := launchedPID(t, start(t, agent))
		awaitFinding(t, trace)
		signal(t, pid, syscall.SIGKILL)
		_ = agent.Wait() // the status reports the command's death
		sawtooth.check(t, reportOn(t, trace))
	})
}

func TestAttachedTargetSurvivesTheAgent(t *testing.T) {
	testenv.Long(t)
	eachSDK(t, func(t *testing.T, example dotnettest.Program) {
		_, pid := startExample(t, example.Command("600"))
		agent, trace := recordCommand(t, "--pid", pid)
		start(t, agent)
		awaitFinding(t, trace)
		signal(t, agent.Process.Pid, syscall.SIGKILL)
		// That it can be recorded again shows that it is alive and at work.
		sawtoothByType.check(t, record(t, "--pid", pid, "--duration", "5s"))
	})
}

// The script kills the agent while one program is traced. The next one then starts suspended, with no agent to resume it.
func TestCommandSurvivesTheAgent(t *testing.T) {
	eachSDK(t, func(t *testing.T, example dotnettest.Program) {
		const script = `{ "$@" 2; echo "first: $?"; } | { read line; kill -9 $PPID; cat; }; "$@" 0 >/dev/null; echo "second: $?"`
		agent, _ := recordCommand(t, append([]string{"--", "sh", "-c", script, "sh"}, example.Command()...)...)
		if output, err := io.ReadAll(start(t, agent)); err != nil || string(output) != "first: 0\nsecond: 0\n" {
			t.Errorf("%q, %v", output, err)
		}
	})
}

func TestCtrlCStopsTheSessionAndThenTheCommand(t *testing.T) {
	testenv.Long(t)
	eachSDK(t, func(t *testing.T, example dotnettest.Program) {
		agent, trace := recordCommand(t, append([]string{"--"}, example.Command("600")...)...)
		// A terminal signals the whole group.
		agent.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
		pid := launchedPID(t, start(t, agent))
		awaitFinding(t, trace)
		signal(t, -agent.Process.Pid, syscall.SIGINT)
		if err := agent.Wait(); err != nil {
			t.Fatal(err)
		}
		r := reportOn(t, trace)
		checkWhole(t, r)
		sawtooth.check(t, r)
		eventually(t, "the command's exit", func() bool { return !proc.Alive(event.PID(pid)) })
	})
}

func TestProgramThatIsNotDotnet(t *testing.T) {
	t.Parallel()
	sleeper := exec.Command("sleep", "600")
	start(t, sleeper)
	for _, args := range [][]string{{"--", "true"}, {"--pid", fmt.Sprint(sleeper.Process.Pid)}} {
		cmd, _ := recordCommand(t, append([]string{"--via", "eventpipe"}, args...)...)
		if r := testenv.Run(t, cmd); r.Status != 1 || !strings.Contains(r.Stderr, "is not a .NET program") || r.Stdout != "" {
			t.Errorf("%s: %+v", args, r)
		}
	}
}

func TestCommandSurvivesAnAgentKilledAtOnce(t *testing.T) {
	eachSDK(t, func(t *testing.T, example dotnettest.Program) {
		agent, _ := recordCommand(t, append([]string{"--", "sh", "-c", `kill -9 $PPID; exec "$@" 0`, "sh"}, example.Command()...)...)
		launchedPID(t, start(t, agent))
	})
}
