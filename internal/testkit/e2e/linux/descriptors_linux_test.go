package linux

import (
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"leaktrace/internal/finding"
	"leaktrace/internal/testkit/testenv"
)

const waysSource = "testdata/ways.c"

func TestKnownLeaks(t *testing.T) {
	testenv.Long(t)
	const source = "testdata/descriptors.c"
	program := compileC(t, "descriptors", source)
	found := report(t, record(t, "--", program, "400")).Findings
	if len(found) != 2 || found[0].Outstanding != 400 || found[1].Outstanding != 100 || found[1].Call != "fopen" {
		t.Fatalf("%+v", found)
	}
	checkLine(t, found[0], finding.Leak, source, "leak: the write end")
	checkLine(t, found[1], finding.Leak, source, "leak: one round in four")
	if found := report(t, record(t, "--", program, "400", "fixed")).Findings; len(found) != 0 {
		t.Errorf("fixed: %+v", found)
	}
}

func TestEachWayToOpen(t *testing.T) {
	testenv.Long(t)
	program := compileC(t, "ways", waysSource)
	for way, want := range map[string]struct{ typeName, name, call string }{
		"file":     {"File", `^/dev/zero$`, "open"},
		"event":    {"Eventfd", `^eventfd$`, "eventfd"},
		"poller":   {"Epoll", `^epoll$`, "epoll_create1"},
		"copy":     {"Pipe", `^pipe$`, "fcntl"},
		"pair":     {"Socket", `^unix`, "socketpair"},
		"client":   {"Socket", `^tcp 127\.0\.0\.1:\d+ CLOSE_WAIT$`, "socket"},
		"terminal": {"File", `^/dev/pts/`, "openpty"},
		"thread":   {"Thread", ``, "pthread_create"},
	} {
		t.Run(way, func(t *testing.T) {
			f := only(t, record(t, "--", program, way, "60"))
			checkLine(t, f, finding.Leak, waysSource, way+" */")
			named := want.name == "" || slices.ContainsFunc(f.Names, func(n finding.Name) bool { return regexp.MustCompile(want.name).MatchString(n.Name) })
			if f.Type != want.typeName || !named || f.Outstanding != 60 || !strings.HasPrefix(f.Call, want.call) {
				t.Errorf("want 60 of %+v, got %+v", want, f)
			}
			if f.Limit == 0 || f.SecondsToLimit == nil {
				t.Errorf("no time to the limit: %+v", f)
			}
		})
	}
}

func TestThreadsThatAreNeverJoined(t *testing.T) {
	testenv.Long(t)
	for _, compiler := range []string{"gcc", "musl-gcc"} {
		program := compile(t, "ways", compiler, "-O2", "-g", "-pthread", waysSource)
		checkLine(t, only(t, record(t, "--", program, "unjoined", "60")), finding.Leak, waysSource, "unjoined */")
		if found := report(t, record(t, "--", program, "joined", "60")).Findings; len(found) > 0 {
			t.Errorf("%s: %+v", compiler, found)
		}
	}
}

func TestInotifyInstancesRunOutFirst(t *testing.T) {
	testenv.Long(t)
	setting, err := os.ReadFile("/proc/sys/fs/inotify/max_user_instances")
	must(t, err)
	f := only(t, record(t, "--", compileC(t, "ways", waysSource), "watcher", "60"))
	if f.LimitOf != "inotify" || fmt.Sprintln(f.Limit) != string(setting) {
		t.Errorf("the limit is %s: %+v", setting, f)
	}
}

func TestSocketsAreNamedOnABusyMachine(t *testing.T) {
	testenv.Long(t)
	program := compileC(t, "ways", waysSource)
	for range 4 {
		start(t, exec.Command("sh", "-c", "echo; while :; do :; done"))
	}
	const sockets, inLastSecond = 400, 67
	f := only(t, record(t, "--", program, "client", strconv.Itoa(sockets)))
	if name := f.Names[0]; !strings.HasSuffix(name.Name, "CLOSE_WAIT") || name.Count < (sockets-inLastSecond)*95/100 {
		t.Errorf("%+v", f.Names)
	}
}

func TestEachWayToClose(t *testing.T) {
	testenv.Long(t)
	trace := record(t, "--", compileC(t, "ways", waysSource), "tidy", "60")
	var closed int64
	for _, f := range report(t, trace, "--all").Findings {
		if f.Verdict.NeedsAttention() {
			t.Errorf("%+v", f)
		} else if strings.HasSuffix(f.Site, "tidy") {
			closed += f.Opened - f.Outstanding
		}
	}
	if closed != 3*60 {
		t.Errorf("%d were closed", closed)
	}
}

func TestReceivedDescriptorsHaveNoSite(t *testing.T) {
	testenv.Long(t)
	if f := only(t, record(t, "--", compileC(t, "ways", waysSource), "received", "200")); f.Site != "" || f.Outstanding < 150 || f.Names[0].Name != "/dev/null" {
		t.Errorf("%+v", f)
	}
}

func TestLeakThatHasReachedTheLimit(t *testing.T) {
	testenv.Long(t)
	f := only(t, record(t, "--", compileC(t, "ways", waysSource), "full", "150"))
	if checkLine(t, f, finding.Leak, waysSource, "full */"); f.Limit != 40 {
		t.Errorf("the limit is %d", f.Limit)
	}
}

func TestAttach(t *testing.T) {
	testenv.Long(t)
	name := "w" + rand.Text()[:12]
	program := compileC(t, name, waysSource)
	for way, flag := range map[string]string{"file": "--name", "crowd": "--pid"} {
		t.Run(way, func(t *testing.T) {
			target := map[string]string{"--name": name, "--pid": start(t, exec.Command(program, way, "900"))}[flag]
			checkLine(t, only(t, record(t, flag, target, "--duration", "2s")), finding.Leak, waysSource, way+" */")
		})
	}
}

func TestOnlyTheTypesAskedFor(t *testing.T) {
	testenv.Long(t)
	program := compileC(t, "ways", waysSource)
	if f := only(t, record(t, "--types", "Eventfd", "--", "sh", "-c", "$0 file 40; $0 event 40", program)); f.Type != "Eventfd" {
		t.Errorf("%+v", f)
	}
}

// The program is in a file system that only its own namespace has, and that is gone before the report.
func TestContainerIsRecordedFromOutside(t *testing.T) {
	testenv.Long(t)
	program, unshare := compileC(t, "ways", waysSource), testenv.Tool(t, "unshare")
	testenv.Need(t, "the right to make namespaces", exec.Command(unshare, "--mount", "--pid", "--fork", "true").Run())
	const script = `mount -t tmpfs none "$1" && cp "$0" "$1/inside" && rm "$0" && exec "$1/inside" file 900`
	container := exec.Command(unshare, "--mount", "--pid", "--fork", "--kill-child", "sh", "-c", script, program, t.TempDir())
	trace := record(t, "--pid", start(t, container), "--duration", "2s")
	_ = container.Process.Kill()
	checkLine(t, only(t, trace), finding.Leak, waysSource, "file */")
}

// The recorder shares the target's namespaces, as a debug container in its pod would, and has only the manual's capabilities.
func TestContainerIsRecordedFromInside(t *testing.T) {
	testenv.Long(t)
	program, trace := compileC(t, "ways", waysSource), filepath.Join(t.TempDir(), "trace")
	const script = `mountpoint -q /sys/kernel/tracing || mount -t tracefs none /sys/kernel/tracing
		"$0" file 900 & exec setpriv --bounding-set=-all,+perfmon,+sys_ptrace,+dac_read_search,+ipc_lock "$1" record -o "$2" --pid $! --duration 2s`
	run(t, exec.Command(testenv.Tool(t, "unshare"), "--mount-proc", "--pid", "--net", "--fork", "--kill-child", "sh", "-c", script, program, leaktrace, trace))
	checkLine(t, only(t, trace), finding.Leak, waysSource, "file */")
}

// In a private namespace, the list of processors lacks the program's own at first.
func TestAProcessorThatIsAddedIsFollowed(t *testing.T) {
	testenv.Long(t)
	program, dir := compileC(t, "ways", waysSource), t.TempDir()
	const script = `echo 0 >"$2/present" && mount --bind "$2/present" /sys/devices/system/cpu/present
		taskset -c 1 "$0" file 900 & (sleep 1; echo 0-1 >"$2/present") & exec "$1" record -o "$2/trace" --name ways --duration 6s`
	run(t, exec.Command(testenv.Tool(t, "unshare"), "--mount-proc", "--pid", "--fork", "--kill-child", "sh", "-c", script, program, leaktrace, dir))
	checkLine(t, report(t, filepath.Join(dir, "trace")).Findings[0], finding.Leak, waysSource, "file */")
}

func TestWithoutTheRights(t *testing.T) {
	testenv.Long(t)
	program := compileC(t, "ways", waysSource)
	if os.Getuid() != 0 {
		t.Skip("only root can become a user without the rights")
	}
	dir, err := os.MkdirTemp("", "leaktrace-nobody-")
	if err != nil {
		t.Fatal(err)
	}
	defer os.RemoveAll(dir)
	run(t, exec.Command("sh", "-c", `cp "$1" "$2" "$0" && chmod 777 "$0"`, dir, leaktrace, program))
	asNobody := func(args ...string) *exec.Cmd {
		cmd := exec.Command("./leaktrace", args...)
		cmd.Dir, cmd.SysProcAttr = dir, &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 65534, Gid: 65534}}
		return cmd
	}
	if r := run(t, asNobody("record", "-o", "trace", "--", "./ways", "file", "200")); !strings.Contains(r.Stderr, "setcap cap_perfmon") {
		t.Errorf("it does not say what to grant: %+v", r)
	}
	if f := only(t, filepath.Join(dir, "trace")); f.Site != "" || f.Outstanding < 100 || f.Names[0].Name != "/dev/zero" {
		t.Errorf("%+v", f)
	}
	if r := testenv.Run(t, asNobody("doctor")); r.Status == 0 || !strings.Contains(r.Stdout, "setcap cap_perfmon") {
		t.Errorf("doctor: %+v", r)
	}
}

// The recorder is stopped while a program that leaks nothing fills the rings.
func TestLostRecordsAreCountedAndAreNoLeak(t *testing.T) {
	testenv.Long(t)
	storm := compileC(t, "storm", "testdata/storm.c")
	r := report(t, record(t, "--", "sh", "-c", `kill -STOP $PPID; $0 50000 0; kill -CONT $PPID; $0 1000 2000`, storm))
	if r.Trace.LostEvents == 0 {
		t.Error("no loss was counted")
	}
	for _, f := range r.Findings {
		if f.Verdict == finding.Leak {
			t.Errorf("%+v", f)
		}
	}
	if advice := fmt.Sprint(r.Coverage); !strings.Contains(advice, "--buffer-size 256MiB") || strings.Contains(advice, "--allocations") {
		t.Errorf("the advice does not fit a C program: %s", advice)
	}
}

// This is the one live test of perf events that is not left to .ci/long. The child leaks 100 descriptors in a loop.
func TestDoctor(t *testing.T) {
	needRights(t)
	if output := run(t, exec.Command(leaktrace, "doctor")).Stdout; !strings.Contains(output, "ok    call stacks") {
		t.Error(output)
	}
}

func TestTheManualsStory(t *testing.T) {
	testenv.Long(t)
	source := filepath.Join(testenv.Root(), "examples", "descriptors", "probe.c")
	program := compileC(t, "probe", source)
	before, after := record(t, "--", program), record(t, "--", program, "--fixed")
	checkLine(t, only(t, before), finding.Leak, source, "leak */")
	if output := run(t, exec.Command(leaktrace, "diff", before, after)).Stdout; !strings.Contains(output, "FIXED") {
		t.Error(output)
	}
}
