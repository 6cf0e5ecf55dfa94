// Package reports_test drives diff, --suppress and the html and pprof formats through the executable.
package reports_test

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"leaktrace/internal/testkit/dotnettest"
	"leaktrace/internal/testkit/etlscript"
	"leaktrace/internal/testkit/testenv"
)

var buildDir string

func TestMain(m *testing.M) {
	var err error
	if buildDir, err = os.MkdirTemp("", "leaktrace-reports-"); err != nil {
		panic(err)
	}
	defer os.RemoveAll(buildDir)
	m.Run()
}

var build = sync.OnceValues(func() (string, error) { return testenv.Build(buildDir) })

// leaktrace runs the executable, and expects an exit status.
func leaktrace(t *testing.T, status int, args ...string) testenv.Result {
	t.Helper()
	path, err := build()
	if err != nil {
		t.Fatal(err)
	}
	result := testenv.Run(t, exec.Command(path, args...))
	if result.Status != status {
		t.Fatalf("leaktrace %q: want status %d, got %+v", args, status, result)
	}
	return result
}

func contains(t *testing.T, text string, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if !strings.Contains(text, want) {
			t.Errorf("%q is not in:\n%.3000s", want, text)
		}
	}
}

// awkward returns a path in a folder whose name needs quoting everywhere.
func awkward(t *testing.T, name string) string {
	t.Helper()
	dir := filepath.Join(t.TempDir(), "Zoë's [old] traces")
	if err := os.Mkdir(dir, 0o700); err != nil {
		t.Fatal(err)
	}
	return filepath.Join(dir, name)
}

// scripted writes a trace in which each type is opened 60 times at a site of its own, and is leaked or closed.
func scripted(t *testing.T, leaks map[string]bool) string {
	return etlscript.File(t, etlscript.Options{}, func(s *etlscript.Script) {
		app := s.Running("app.exe", 100)
		for range 60 {
			for i, typeName := range []string{"Event", "File", "Key", "Section"} {
				if leaked, runs := leaks[typeName]; runs {
					if handle := app.Main.Open(typeName, app.Stack(0x1010+0x100*uint64(i), 0x2000)); !leaked {
						app.Main.Close(handle)
					}
				}
			}
			s.Sleep(time.Second)
		}
	})
}

func TestOneBugInManyProcessesHidesNoOther(t *testing.T) {
	file := etlscript.File(t, etlscript.Options{}, func(s *etlscript.Script) {
		app := s.Running("app.exe", 100)
		for i := range uint32(15) {
			worker := app.Main.Spawn("worker.exe", 200+4*i, app.Stack(0x90))
			for range 20 {
				worker.Main.Open("File", worker.Stack(0x10))
			}
			worker.Exit()
			app.Main.Open("Event", app.Stack(0x20))
		}
	})
	contains(t, leaktrace(t, 0, "report", file).Stdout, "Found 2 leaks", "also: 280 more in 14 other processes", "LEAK  15 Event handles")
	contains(t, leaktrace(t, 0, "report", file, "--all").Stdout, "Found 16 leaks", "worker.exe (pid 256)")
}

// changes runs diff, and returns each change as "status type".
func changes(t *testing.T, status int, args ...string) string {
	t.Helper()
	var result struct {
		Changes []struct{ Status, Type string }
	}
	if err := json.Unmarshal([]byte(leaktrace(t, status, append([]string{"diff", "--format", "json"}, args...)...).Stdout), &result); err != nil {
		t.Fatal(err)
	}
	var all []string
	for _, change := range result.Changes {
		all = append(all, change.Status+" "+change.Type)
	}
	return strings.Join(all, ", ")
}

func notepad(t *testing.T, lines ...string) string {
	t.Helper()
	path := awkward(t, "known leaks.txt")
	if err := os.WriteFile(path, []byte("\ufeff"+strings.Join(lines, "\r\n")), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestDiff(t *testing.T) {
	before := scripted(t, map[string]bool{"Event": true, "File": true, "Key": true, "Section": false})
	after := scripted(t, map[string]bool{"Event": true, "File": false, "Section": true})
	if got := changes(t, 3, before, after, "--fail-on", "leak"); got != "new Section, unchanged Event, unverified Key, fixed File" {
		t.Error(got)
	}
	contains(t, leaktrace(t, 0, "diff", before, after, "--fail-on", "leak", "--suppress", notepad(t, "type: Section")).Stdout,
		"0 new, 1 unchanged, 1 unverified, 1 fixed, 1 suppressed", "left 0 of 60", "have no symbols")

	blind := etlscript.File(t, etlscript.Options{NoHandleTracing: true}, func(s *etlscript.Script) { s.Running("app.exe", 100) })
	contains(t, leaktrace(t, 1, "diff", before, blind, "--fail-on", "leak").Stdout, "3 unverified, 0 fixed", "proves nothing")
}

func TestDiffProvesTheFixOfARealProgram(t *testing.T) {
	testenv.Long(t)
	for name, c := range map[string]struct {
		flags []string
		want  string
	}{
		"sawtooth":      {nil, "fixed SafeFileHandle"},
		"event-handler": {[]string{"--snapshot-every", "2s"}, "fixed EventHandlers.Page"},
	} {
		t.Run(name, func(t *testing.T) {
			program := dotnettest.Example(t, "dotnet10", name)
			record := func(args ...string) string {
				dir := awkward(t, "trace")
				leaktrace(t, 0, append(append(append([]string{"record", "-o", dir}, c.flags...), "--"), program.Command(args...)...)...)
				return dir
			}
			if got := changes(t, 0, record("10"), record("10", "--fixed")); got != c.want {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}

func TestSuppress(t *testing.T) {
	trace := scripted(t, map[string]bool{"Event": true, "File": true})
	both := notepad(t, "type: Event", "", "# ticket 12", "app.exe+0x1110  ", "module: gone.dll", "")
	for _, command := range [][]string{{"report", trace}, {"import", trace, "-o", awkward(t, "trace")}} {
		result := leaktrace(t, 0, append(command, "--fail-on", "leak", "--suppress", both)...)
		contains(t, result.Stdout, "hid 2 findings")
		contains(t, result.Stderr, "line 5, hid nothing: module: gone.dll")
	}
	contains(t, leaktrace(t, 3, "report", trace, "--format", "json", "--fail-on", "leak", "--suppress", notepad(t, "type: Event")).Stdout, `"suppressed": 1`)
	contains(t, leaktrace(t, 1, "report", trace, "--suppress", notepad(t, "", "typ: Event")).Stderr, "known leaks.txt: line 2", `unknown key "typ"`)
}

func TestFormats(t *testing.T) {
	trace := filepath.Join(testenv.Root(), "examples", "sawtooth.nettrace.zip")
	contains(t, leaktrace(t, 0, "report", trace, "--format", "html").Stdout, "<h1>Found 1 undisposed site</h1>", "Sawtooth.StatusPoller.Poll")

	profile := awkward(t, "leaks.pprof")
	leaktrace(t, 0, "report", scripted(t, map[string]bool{"Event": true, "File": false}), "--format", "pprof", "-o", profile)
	top := testenv.Run(t, exec.Command(testenv.Tool(t, "go"), "tool", "pprof", "-top", "-sample_index=opened", "-tagfocus=verdict=leak", profile))
	contains(t, top.Stdout, "accounting for 60, 50.00% of 120 total", "app.exe+0x1010")
}
