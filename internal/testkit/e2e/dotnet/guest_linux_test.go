package dotnet

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/creack/pty"

	"leaktrace/internal/testkit/dotnettest"
	"leaktrace/internal/testkit/perftest"
	"leaktrace/internal/testkit/testenv"
)

func ending(t testing.TB, name string) dotnettest.Program {
	t.Helper()
	program, err := dotnettest.Compile(filepath.Base(testenv.Tool(t, "dotnet10")), "../../recordings/testdata/programs/endings/"+name+".cs")
	if err != nil {
		t.Fatal(err)
	}
	return program
}

func expect(t *testing.T, r testenv.Result, status int, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if r.Status != status || !strings.Contains(r.Stdout+r.Stderr, text) {
			t.Errorf("want status %d and %q, got %d:\n%s%s", status, text, r.Status, r.Stdout, r.Stderr)
			return
		}
	}
}

func TestUnaskedSnapshotsSpareAProgramNearItsLimit(t *testing.T) {
	t.Parallel()
	cmd, _ := recordCommand(t, slices.Concat([]string{"--", "sh", "-c", `ulimit -d 700000; exec "$@"`, "sh"}, ending(t, "Grow").Command("6", "6"))...)
	expect(t, testenv.Run(t, cmd), 0, "done, ", "Snapshots were skipped")
}

// public copies an example and its runtime to where any user can run them.
func public(t *testing.T, example dotnettest.Program) (dir string, command []string) {
	testenv.NeedRoot(t)
	dir = testenv.PublicDir(t)
	const script = `root=$("$0" --list-runtimes | sed -n 's|.*\[\(.*\)/shared/Microsoft.NETCore.App\]|\1|p' | head -1)
		mkdir "$2/shared" && cp -rL "$root/dotnet" "$root/host" "$1"/* "$2" && cp -rL "$root/shared/Microsoft.NETCore.App" "$2/shared" && chmod -R a+rX "$2"`
	if r := testenv.Run(t, exec.Command("sh", "-c", script, example.Dotnet, filepath.Dir(example.DLL), dir)); r.Status != 0 {
		t.Fatalf("%+v", r)
	}
	return dir, []string{filepath.Join(dir, "dotnet"), filepath.Join(dir, filepath.Base(example.DLL))}
}

func TestAProgramUnderAnotherUser(t *testing.T) {
	t.Parallel()
	dir, command := public(t, dotnettest.Example(t, "dotnet10", "sawtooth"))
	for _, args := range [][]string{
		{"--", "setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", "timeout", "-s", "KILL", "60"},
		{"--via", "eventpipe", "--user", "nobody", "--"},
	} {
		cmd, trace := recordCommand(t, slices.Concat(args, command, []string{"3"})...)
		cmd.Dir, cmd.Env = dir, append(cmd.Env, "LD_LIBRARY_PATH=")
		expect(t, testenv.Run(t, cmd), 0, "process ")
		if r := reportOn(t, trace); !r.Trace.Complete || len(r.Findings) == 0 || !strings.Contains(r.Findings[0].Site, "Poll") {
			t.Errorf("%s: %+v", args, r)
		}
	}
}

// These are the capabilities that the manual grants. None lets a user connect to another's socket.
func TestARuntimeThatRefusesIsNotPassedOver(t *testing.T) {
	t.Parallel()
	testenv.NeedRoot(t)
	perftest.NeedRights(t)
	const capabilities = "+perfmon,+dac_read_search,+sys_ptrace,+ipc_lock"
	_, pid := startExample(t, dotnettest.Example(t, "dotnet10", "sawtooth").Command("600", "--fixed"))
	dir := testenv.PublicDir(t)
	cmd := exec.Command("setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", "--inh-caps="+capabilities, "--ambient-caps="+capabilities,
		leaktrace, "record", "--fail-on", "leak", "--pid", pid, "--duration", "2s")
	cmd.Dir, cmd.Env = dir, append(os.Environ(), "HOME="+dir)
	expect(t, testenv.Run(t, cmd), 1, "No verdict", "no managed frames", "permission denied")
}

func TestABuildIsNotPassedAsChecked(t *testing.T) {
	t.Parallel()
	cmd, _ := recordCommand(t, "--fail-on", "leak", "--", "sh", "-c", `ls; "$0" build --help`, testenv.Tool(t, "dotnet10"))
	r := testenv.Run(t, cmd)
	if expect(t, r, 1, "No verdict", "the .NET SDK itself is not recorded"); strings.Contains(r.Stderr, "wpr") {
		t.Error("it advises a Windows tool")
	}
}

func TestADaemonIsFollowedOverEventPipe(t *testing.T) {
	t.Parallel()
	cmd, trace := viaEventPipe(t, []string{"sh", "-c", `{ sleep 0.5; exec "$@"; } &`, "sh"}, "3")
	expect(t, testenv.Run(t, cmd), 0, "the recording goes on")
	sawtooth.check(t, reportOn(t, trace))
}

// The terminal sends Ctrl-C to the program too, which dies without a rundown.
func TestCtrlCAtATerminalGivesAWholeTrace(t *testing.T) {
	t.Parallel()
	for _, flags := range [][]string{{"--"}, {"--snapshot", "--"}} {
		cmd, trace := recordCommand(t, append(flags, dotnettest.Example(t, "dotnet10", "sawtooth").Command("600")...)...)
		terminal, err := pty.Start(cmd)
		if err != nil {
			t.Fatal(err)
		}
		defer terminal.Close()
		defer syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) //nolint:errcheck // it has gone, unless the test failed
		awaitFinding(t, trace)
		if _, err := terminal.WriteString("\x03"); err != nil || cmd.Wait() != nil {
			t.Fatal(err, cmd.ProcessState)
		}
		r := reportOn(t, trace)
		checkWhole(t, r)
		sawtooth.check(t, r)
		expect(t, testenv.Run(t, exec.Command(leaktrace, "heap", "types", trace)), 0, "StatusPoller")
	}
}
