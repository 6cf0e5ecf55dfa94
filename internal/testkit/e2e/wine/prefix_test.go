//go:build linux && amd64

// Package wine runs the unchanged Windows executable under Wine, against the stand-in for ETW in testdata/standin.
package wine

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"sync"
	"testing"

	"leaktrace/internal/testkit/testenv"
)

const (
	compiler = "x86_64-w64-mingw32-gcc"
	objdump  = "x86_64-w64-mingw32-objdump"
)

// root holds the Wine prefix and the programs, which all tests share.
var root string

func TestMain(m *testing.M) {
	var err error
	if root, err = os.MkdirTemp("", "leaktrace-wine-"); err != nil {
		panic(err)
	}
	defer os.RemoveAll(root)
	defer stopWine()
	m.Run()
}

var prepareOnce = sync.OnceValue(func() error {
	// The server stays up between tests, and leaves by itself if they are killed.
	steps := []func() error{createPrefix, installStandin, buildPrograms, func() error { return runTool("wineserver", "-p120") }, boot}
	for _, step := range steps {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
})

func prepare(t testing.TB) {
	t.Helper()
	for _, tool := range []string{"wine", "wineserver", compiler, objdump} {
		testenv.Tool(t, tool)
	}
	if err := prepareOnce(); err != nil {
		t.Fatal(err)
	}
}

func inPrefix(name string, arguments ...string) *exec.Cmd {
	cmd := exec.Command(name, arguments...)
	cmd.Env = append(os.Environ(), "WINEPREFIX="+filepath.Join(root, "prefix"), "WINEDEBUG=-all", "DISPLAY=", "LC_ALL=C.UTF-8",
		"WINEDLLOVERRIDES=mscoree,mshtml,winemenubuilder.exe=;sechost,powershell.exe=n,b")
	return cmd
}

// runTool gives the tool a file to write to, since the daemons that Wine starts would keep a pipe open.
func runTool(name string, arguments ...string) error {
	log, err := os.CreateTemp(root, "log")
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := inPrefix(name, arguments...)
	cmd.Stdout, cmd.Stderr = log, log
	if err := cmd.Run(); err != nil {
		output, _ := os.ReadFile(log.Name())
		return fmt.Errorf("%v: %w\n%s", cmd, err, output)
	}
	return nil
}

// stopWine ends this prefix's server and every program in it.
func stopWine() {
	_ = runTool("wineserver", "-k") // it fails if none is running
	_ = runTool("wineserver", "-w")
}

func boot() error { return runTool("wine", "wineboot") }

func createPrefix() error {
	defer stopWine()
	return errors.Join(boot(), runTool("wine", "winecfg", "-v", "win10"), runTool("wineserver", "-w"))
}

func system32(name string) string {
	return filepath.Join(root, "prefix", "drive_c", "windows", "system32", name)
}

func compile(output string, arguments ...string) error {
	// GCC 12 takes the headers' reads through the GS register for null pointers.
	return runTool(compiler, slices.Concat([]string{"-O1", "-Wall", "-Werror", "-Wno-array-bounds", "-o", output}, arguments)...)
}

// installStandin replaces sechost.dll with one that has the tracing calls and forwards the rest to a copy of Wine's.
func installStandin() error {
	implemented := []string{
		"StartTraceW", "ControlTraceW", "QueryAllTracesW", "TraceSetInformation", "TraceQueryInformation",
		"EnableTraceEx2", "EnumerateTraceGuidsEx", "OpenTraceW", "ProcessTrace", "CloseTrace",
	}
	library := system32("sechost.dll")
	original, readErr := os.ReadFile(library)
	listing, listErr := exec.Command(objdump, "-p", library).Output()
	sources, globErr := filepath.Glob("testdata/standin/*.c")
	if err := errors.Join(readErr, listErr, globErr); err != nil {
		return err
	}
	exports := "EXPORTS\n"
	for _, match := range regexp.MustCompile(`(?m)^\t\[ *\d+\] (\w+)$`).FindAllSubmatch(listing, -1) {
		if name := string(match[1]); slices.Contains(implemented, name) {
			exports += name + "\n"
		} else {
			exports += fmt.Sprintf("%s = sechost_wine.%[1]s\n", name)
		}
	}
	definition := filepath.Join(root, "sechost.def")
	return errors.Join(
		// With its mark, Wine would look for the copy among its own libraries.
		os.WriteFile(system32("sechost_wine.dll"), bytes.Replace(original, []byte("Wine builtin DLL"), []byte("Wine renamed DLL"), 1), 0o644),
		os.WriteFile(definition, []byte(exports), 0o644),
		os.Remove(library),
		compile(library, append(sources, definition, "-shared", "-lntdll")...),
		compile(system32("bcryptprimitives.dll"), "-shared", "testdata/programs/prng.c"),
	)
}

func buildPrograms() error {
	_, err := testenv.Build(root, "GOOS=windows", "GOARCH=amd64")
	return errors.Join(err,
		compile(program("leaky"), "-Wl,--pdb="+filepath.Join(root, "leaky.pdb"), "testdata/programs/leaky.c", "-lgdi32"),
		compile(program("dwarf"), "-g", "testdata/programs/leaky.c", "-lgdi32"),
		compile(program("windowed"), "-mwindows", "testdata/programs/leaky.c"),
		runTool("cp", program("leaky"), program("büro")),
		compile(program("managed"), "testdata/programs/managed.c", "testdata/programs/runtime.c"),
		runTool("cp", program("leaky"), program("bystander")),
		runTool("cp", program("managed"), program("neighbour")),
	)
}

func program(name string) string { return filepath.Join(root, name+".exe") }
