package dotnet

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"leaktrace/internal/testkit/dotnettest"
	"leaktrace/internal/testkit/testenv"
)

func viaEventPipe(t *testing.T, wrapper []string, seconds string) (*exec.Cmd, string) {
	return recordCommand(t, slices.Concat([]string{"--via", "eventpipe", "--"}, wrapper, dotnettest.Example(t, "dotnet10", "sawtooth").Command(seconds))...)
}

// needWrapper returns a command that runs another, if this user may use it.
func needWrapper(t *testing.T, name string, args ...string) []string {
	path := testenv.Tool(t, name)
	testenv.Need(t, "the right to use "+name, exec.Command(path, append(args, "true")...).Run())
	return append([]string{path}, args...)
}

func TestAttachWithoutTheRightToReadTheEnvironment(t *testing.T) {
	testenv.Long(t)
	t.Parallel()
	wrapper := needWrapper(t, "setpriv", "--bounding-set=-all")
	_, pid := startExample(t, dotnettest.Example(t, "dotnet10", "sawtooth").Command("600"))
	if exec.Command(wrapper[0], wrapper[1], "cat", "/proc/"+pid+"/environ").Run() == nil {
		t.Fatal("the environment can still be read")
	}
	cmd, trace := recordCommand(t, "--via", "eventpipe", "--pid", pid, "--duration", "5s")
	cmd.Path, cmd.Args = wrapper[0], append(wrapper, cmd.Args...)
	if result := testenv.Run(t, cmd); result.Status != 0 {
		t.Fatalf("%+v", result)
	}
	sawtoothByType.check(t, reportOn(t, trace))
}

func TestLaunchIntoAPidNamespace(t *testing.T) {
	testenv.Long(t)
	t.Parallel()
	cmd, trace := viaEventPipe(t, needWrapper(t, "unshare", "--pid", "--fork", "--mount-proc"), "5")
	if result := testenv.Run(t, cmd); result.Status != 0 || !strings.Contains(result.Stderr, "in sawtooth (pid") || strings.Contains(result.Stderr, "(pid 1)") {
		t.Fatalf("%+v", result)
	}
	sawtooth.check(t, reportOn(t, trace))
}

func TestOtherUsesOfThePortVariableAreExplained(t *testing.T) {
	testenv.Long(t)
	t.Parallel()
	waiting, _ := viaEventPipe(t, []string{"timeout", "3"}, "1")
	waiting.Env = append(waiting.Env, "DOTNET_DiagnosticPorts="+filepath.Join(t.TempDir(), "absent"))
	replaced, _ := viaEventPipe(t, []string{"env", "DOTNET_DiagnosticPorts="}, "1")
	for want, cmd := range map[string]*exec.Cmd{"waits until that tool resumes it": waiting, "something replaced DOTNET_DiagnosticPorts": replaced} {
		if result := testenv.Run(t, cmd); !strings.Contains(result.Stderr, want) {
			t.Errorf("no %q in %+v", want, result)
		}
	}
}

func TestCommandSurvivesTheAgentAndItsKeeper(t *testing.T) {
	t.Parallel()
	gate := filepath.Join(t.TempDir(), "gate")
	agent, _ := viaEventPipe(t, []string{"sh", "-c", `echo; until [ -e "$GATE" ]; do sleep 0.1; done; exec timeout 60 "$@"`, "sh"}, "0")
	agent.Env = append(agent.Env, "GATE="+gate)
	output := start(t, agent)
	_, _ = output.ReadString('\n')
	_, _ = agent.Process.Kill(), agent.Wait()
	eventually(t, "the keeper", func() bool {
		processes, _ := os.ReadDir("/proc")
		return slices.ContainsFunc(processes, func(p os.DirEntry) bool {
			pid, _ := strconv.Atoi(p.Name())
			if program, _ := os.Readlink(fmt.Sprintf("/proc/%d/exe", pid)); program != leaktrace {
				return false
			}
			environment, _ := os.ReadFile(fmt.Sprintf("/proc/%d/environ", pid))
			return bytes.Contains(environment, []byte(gate)) && syscall.Kill(pid, syscall.SIGKILL) == nil
		})
	})
	if err := os.WriteFile(gate, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	launchedPID(t, output)
}
