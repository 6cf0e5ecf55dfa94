// Package dotnettest builds and records the repository's .NET programs, for tests and benchmarks.
package dotnettest

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/gofrs/flock"

	"leaktrace/internal/testkit/testenv"
)

// SDKs are the names on PATH of the dotnet programs that the tests cover.
var SDKs = []string{"dotnet8", "dotnet10"}

// Program is a built project. Its portable PDB lies beside DLL.
type Program struct{ Dotnet, DLL string }

// Command is the command line that runs the program.
func (p Program) Command(args ...string) []string { return append([]string{p.Dotnet, p.DLL}, args...) }

// Example returns examples/NAME, built by one of SDKs.
func Example(t testing.TB, sdk, name string) Program {
	t.Helper()
	program, err := Build(testenv.Tool(t, sdk), filepath.Join("examples", name))
	if err != nil {
		t.Fatal(err)
	}
	return program
}

// Env is the environment for an SDK command that uses no network and leaves no server running.
func Env() []string {
	return append(os.Environ(), "DOTNET_CLI_TELEMETRY_OPTOUT=1", "DOTNET_NOLOGO=1", "DOTNET_CLI_WORKLOAD_UPDATE_NOTIFY_DISABLE=1",
		"DOTNET_GENERATE_ASPNET_CERTIFICATE=0", "DOTNET_SYSTEM_GLOBALIZATION_INVARIANT=1", "MSBUILDDISABLENODEREUSE=1", "UseSharedCompilation=false")
}

// Build builds the project in a folder of the repository. A build takes seconds and several
// test programs want the same one, so it is kept in the user's cache, under a hash of its inputs.
func Build(dotnet, project string) (Program, error) {
	project = filepath.Join(testenv.Root(), project)
	name := filepath.Base(project)
	hash, err := hashInputs(dotnet, project)
	if err != nil {
		return Program{}, err
	}
	built, err := cached(name+"-"+hash, func(output string) error {
		cmd := exec.Command(dotnet, "build", project, "--configuration", "Release", "--artifacts-path", filepath.Dir(output), "--output", output)
		return runSDK(cmd)
	})
	return Program{dotnet, filepath.Join(built, name+".dll")}, err
}

// cached returns the folder that build filled for a key, now or earlier.
func cached(key string, build func(output string) error) (string, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	dir := filepath.Join(cache, "leaktrace-tests", key)
	built, building := filepath.Join(dir, "built"), filepath.Join(dir, "building")
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return "", err
	}
	lock := flock.New(filepath.Join(dir, "lock"))
	if err := lock.Lock(); err != nil {
		return "", err
	}
	defer lock.Close()
	if _, err := os.Stat(built); err == nil {
		return built, nil
	}
	if err := os.MkdirAll(building, 0o700); err != nil {
		return "", err
	}
	if err := build(building); err != nil {
		return "", fmt.Errorf("building %s: %w", key, err)
	}
	return built, os.Rename(building, built)
}

func runSDK(cmd *exec.Cmd) error {
	cmd.Env = Env()
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%w\n%s", err, out)
	}
	return nil
}

// hashInputs covers the SDK, the project's files and those one folder up, which projects share.
func hashInputs(dotnet, project string) (string, error) {
	sdks, err := exec.Command(dotnet, "--list-sdks").Output()
	if err != nil {
		return "", fmt.Errorf("%s --list-sdks: %w", dotnet, err)
	}
	hash := sha256.New()
	fmt.Fprintln(hash, string(sdks), project)
	parent := os.DirFS(filepath.Dir(project))
	for _, pattern := range []string{"*.cs", "*.props", filepath.Base(project) + "/*.cs*"} {
		paths, err := fs.Glob(parent, pattern)
		if err != nil {
			return "", err
		}
		for _, path := range paths {
			content, err := fs.ReadFile(parent, path)
			if err != nil {
				return "", err
			}
			fmt.Fprintln(hash, path, string(content))
		}
	}
	return fmt.Sprintf("%.8x", hash.Sum(nil)), nil
}
