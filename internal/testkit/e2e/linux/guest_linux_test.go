package linux

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"leaktrace/internal/testkit/testenv"
)

const nobody = 65534

func TestStandardOutputIsTheCommands(t *testing.T) {
	t.Parallel()
	cmd, _ := recordCommand(t, "--", "printf", "an archive")
	if r := run(t, cmd); r.Stdout != "an archive" || !strings.Contains(r.Stderr, "The trace is in") {
		t.Errorf("%+v", r)
	}
}

// Such a signal comes when the thread that forked ends, which is a race, so this tries several times.
func TestAParentDeathSignalDoesNotFire(t *testing.T) {
	t.Parallel()
	program := compileC(t, "orphan", "testdata/orphan.c")
	for range 3 {
		record(t, "--", program)
	}
}

func TestUserRunsTheCommandAsSomeoneElse(t *testing.T) {
	testenv.NeedRoot(t)
	t.Parallel()
	cmd, _ := recordCommand(t, "--user", "nobody", "--", "sh", "-c", `echo $(id -u) $(id -G) $USER`)
	if r := run(t, cmd); r.Stdout != "65534 65534 nobody\n" {
		t.Errorf("%+v", r)
	}
	cmd, _ = recordCommand(t, "--user", "no-such-user", "--", "true")
	if r := testenv.Run(t, cmd); r.Status != 1 || !strings.Contains(r.Stderr, "no-such-user") {
		t.Errorf("%+v", r)
	}
}

func TestUnderSudoTheTraceIsTheAskers(t *testing.T) {
	testenv.NeedRoot(t)
	t.Parallel()
	dir := testenv.PublicDir(t)
	for _, args := range [][]string{{"record", "-o", "new/trace", "--", "true"}, {"report", "new/trace", "-o", "report.txt"}} {
		cmd := exec.Command(leaktrace, args...)
		cmd.Dir, cmd.Env = dir, append(os.Environ(), "SUDO_UID=65534", "SUDO_GID=65534")
		run(t, cmd)
	}
	_ = filepath.Walk(dir, func(path string, info fs.FileInfo, _ error) error {
		if owner := info.Sys().(*syscall.Stat_t).Uid; (owner == nobody) != (path != dir) {
			t.Errorf("%s belongs to %d", path, owner)
		}
		return nil
	})
}

func TestRootWritesNothingIntoAPlantedFolder(t *testing.T) {
	testenv.NeedRoot(t)
	t.Parallel()
	dir := testenv.PublicDir(t)
	run(t, exec.Command("sh", "-c", `cd "$0" && mkdir folder roots && ln -s roots link && chown -h 65534 folder link`, dir))
	for _, name := range []string{"folder", "folder/trace", "link"} {
		r := testenv.Run(t, exec.Command(leaktrace, "record", "-o", filepath.Join(dir, name), "--", "true"))
		if r.Status != 1 || !strings.Contains(r.Stderr, "belongs to another user") {
			t.Errorf("%s: %+v", name, r)
		}
	}
}

func TestRootKeepsOutOfAnotherUsersFolders(t *testing.T) {
	testenv.NeedRoot(t)
	t.Parallel()
	dir := testenv.PublicDir(t)
	run(t, exec.Command("sh", "-c", `cd "$0" && mkdir -p home leaktrace-scratch-1/files && chown -R 65534 *`, dir))
	cmd, _ := recordCommand(t, "--", "sleep", "0.3")
	cmd.Env = append(os.Environ(), "HOME="+filepath.Join(dir, "home"), "XDG_CACHE_HOME=", "TMPDIR="+dir)
	run(t, cmd)
	written, _ := os.ReadDir(filepath.Join(dir, "home"))
	if _, err := os.Stat(filepath.Join(dir, "leaktrace-scratch-1", "files")); err != nil || len(written) > 0 {
		t.Errorf("their temporary folder: %v; in their home: %v", err, written)
	}
}

// The target has a mount namespace of its own, in which its debug file is whatever it likes.
func TestATargetCannotHaveRootCopyAFile(t *testing.T) {
	testenv.NeedRoot(t)
	t.Parallel()
	const id, debugFile = "abcdef0123", ".build-id/ab/cdef0123.debug"
	program := compile(t, "ways", "gcc", "-g", "-pthread", "-Wl,--build-id=0x"+id, waysSource)
	testenv.Need(t, "the right to make namespaces", exec.Command(testenv.Tool(t, "unshare"), "--mount", "true").Run())
	secret := filepath.Join(t.TempDir(), "secret")
	run(t, exec.Command("sh", "-c", `cp "$0" "$1" && chmod 600 "$1"`, program, secret))
	for plant, kept := range map[string]bool{
		`cp "$0" $D; chmod 644 $D`:                    true,
		`ln -s "$1" $D`:                               false,
		`cp -p "$1" $D`:                               false,
		`echo other >$D; chmod 644 $D`:                false,
		`cp "$0" $D; chmod 644 $D; truncate -s 3G $D`: false,
	} {
		script := `mount -t tmpfs none /usr/lib/debug; D=/usr/lib/debug/` + debugFile + `; mkdir -p ${D%/*}; cp "$0" /usr/lib/debug/inside; ` + plant +
			`; chmod 755 /usr/lib/debug/inside; exec setpriv --reuid=65534 --regid=65534 --clear-groups /usr/lib/debug/inside file 20`
		trace := record(t, "--", "unshare", "--mount", "sh", "-ec", script, program, secret)
		if _, err := os.Stat(filepath.Join(trace, "pdbs", debugFile)); (err == nil) != kept {
			t.Errorf("after %s: %v", plant, err)
		}
	}
}

func TestGrantedCapabilitiesServeOnlyForRecording(t *testing.T) {
	testenv.NeedRoot(t)
	t.Parallel()
	secret, copied := record(t, "--", "true"), filepath.Join(testenv.PublicDir(t), "leaktrace")
	run(t, exec.Command("cp", leaktrace, copied))
	testenv.Need(t, "file capabilities", exec.Command(testenv.Tool(t, "setcap"), "cap_perfmon,cap_dac_read_search,cap_sys_ptrace,cap_ipc_lock+ep", copied).Run())
	asNobody := func(args ...string) testenv.Result {
		// The recipe mounts tracefs, which here is done for this command alone.
		const script = `[ -d /sys/kernel/tracing/events ] || mount -t tracefs none /sys/kernel/tracing; exec setpriv --reuid=65534 --regid=65534 --clear-groups "$@"`
		cmd := exec.Command(testenv.Tool(t, "unshare"), append([]string{"--mount", "sh", "-c", script, "sh", copied}, args...)...)
		cmd.Dir = filepath.Dir(copied)
		cmd.Env = append(os.Environ(), "HOME="+cmd.Dir)
		return testenv.Run(t, cmd)
	}
	if r := asNobody("report", secret); r.Status != 1 || !strings.Contains(r.Stderr, "permission denied") {
		t.Errorf("reading root's trace: %+v", r)
	}
	if r := asNobody("record", "-o", "own", "--", "true"); r.Status != 0 || strings.Contains(r.Stderr, "no call sites") {
		t.Errorf("recording: %+v", r)
	}
	if r := asNobody("report", "own"); r.Status != 0 {
		t.Errorf("reading their own trace: %+v", r)
	}
}
