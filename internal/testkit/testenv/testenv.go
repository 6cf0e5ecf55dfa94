// Package testenv finds what tests need from outside the repository.
package testenv

import (
	"bytes"
	"errors"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"
)

// Root returns the repository's top folder.
func Root() string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(file), "..", "..", "..")
}

// Shared returns the path of a file in the folder of outside test data that
// lies beside the repository. Without that folder the test is skipped, or under .ci/run fails.
func Shared(t testing.TB, path string) string {
	t.Helper()
	folder := filepath.Join(Root(), "..", "shared")
	_, err := os.Stat(folder)
	if err != nil && long() {
		t.Skip("left to .ci/run: a scheduled run has only the repository")
	}
	Need(t, "the folder shared, beside the repository,", err)
	return filepath.Join(folder, filepath.FromSlash(path))
}

// Tool returns the path of a program on PATH. If it is missing, the test is
// skipped; under .ci/run, which installs every tool, it fails instead. -short skips it in any case.
func Tool(t testing.TB, name string) string {
	t.Helper()
	Slow(t)
	path, err := exec.LookPath(name)
	Need(t, name, err)
	return path
}

// Need skips the test if err says that something is lacking, or under .ci/run fails it.
func Need(t testing.TB, what string, err error) {
	t.Helper()
	if err == nil {
		return
	}
	if os.Getenv("LEAKTRACE_REQUIRE_TOOLS") != "" {
		t.Fatalf("%s is required: %v", what, err)
	}
	t.Skipf("%s is missing: %v", what, err)
}

// Slow skips a test under -short.
func Slow(t testing.TB) {
	t.Helper()
	if testing.Short() {
		t.Skip("too slow for -short")
	}
}

func long() bool { return os.Getenv("LEAKTRACE_LONG") != "" }

// Long leaves a test to .ci/long. It is for tests that take minutes, or that judge a live run by its timing.
func Long(t testing.TB) {
	t.Helper()
	if !long() {
		t.Skip("left to .ci/long; LEAKTRACE_LONG=1 runs it")
	}
}

// ToolFolder is the folder in which a program on PATH is really installed.
func ToolFolder(name string) (string, error) {
	path, err := exec.LookPath(name)
	if err != nil {
		return "", err
	}
	path, err = filepath.EvalSymlinks(path)
	return filepath.Dir(path), err
}

// Build compiles leaktrace into dir, without cgo unless env says otherwise, and returns its path.
func Build(dir string, env ...string) (string, error) {
	cmd := exec.Command("go", "build", "-o", dir+string(filepath.Separator), "./cmd/leaktrace")
	cmd.Dir = Root()
	cmd.Env = append(append(os.Environ(), "CGO_ENABLED=0"), env...)
	if out, err := cmd.CombinedOutput(); err != nil {
		return "", errors.Join(err, errors.New(string(out)))
	}
	path := filepath.Join(dir, "leaktrace")
	if _, err := os.Stat(path + ".exe"); err == nil {
		path += ".exe"
	}
	return path, nil
}

// SlowMain is Main for a package that -short leaves out, which saves linking the executable once more.
func SlowMain(m *testing.M, executable *string) {
	if flag.Parse(); !testing.Short() {
		Main(m, executable)
	}
}

// Main builds leaktrace, stores its path in executable, and runs a package's tests.
func Main(m *testing.M, executable *string) {
	dir, err := os.MkdirTemp("", "leaktrace-test-")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(dir)
	if *executable, err = Build(dir); err != nil {
		panic(err)
	}
	_ = os.Unsetenv("_NT_SYMBOL_PATH") // a developer's may name a real server
	_ = os.Unsetenv("DEBUGINFOD_URLS")
	m.Run()
}

// Result is what a finished program left.
type Result struct {
	Stdout, Stderr string
	Status         int
}

// Run runs cmd to its end. Any exit status is a result; a failure to start fails the test.
func Run(t testing.TB, cmd *exec.Cmd) Result {
	t.Helper()
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); err != nil && cmd.ProcessState == nil {
		t.Fatal(err)
	}
	return Result{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

// NeedRoot is for a test that acts as several users.
func NeedRoot(t testing.TB) {
	t.Helper()
	if os.Geteuid() != 0 {
		Need(t, "root", os.ErrPermission)
	}
}

// PublicDir is a folder that every user may reach and write, as /tmp is.
func PublicDir(t testing.TB) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "leaktrace-public-")
	if err == nil {
		err = os.Chmod(dir, 0o777|os.ModeSticky)
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { os.RemoveAll(dir) })
	return dir
}
