// Package cli_test drives the built executable as a user would.
package cli_test

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"leaktrace/internal/finding"
	"leaktrace/internal/testkit/etlscript"
	"leaktrace/internal/testkit/testenv"
	"leaktrace/trace"
)

var executable string

func TestMain(m *testing.M) { testenv.Main(m, &executable) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// leaktrace runs the executable in a fresh folder and insists on an exit status.
func leaktrace(t *testing.T, status int, args ...string) testenv.Result {
	t.Helper()
	cmd := exec.Command(executable, args...)
	cmd.Dir = t.TempDir()
	result := testenv.Run(t, cmd)
	if result.Status != status {
		t.Fatalf("leaktrace %q: status %d, want %d\n%s%s", args, result.Status, status, result.Stdout, result.Stderr)
	}
	return result
}

func reportOf(t *testing.T, path string, flags ...string) *finding.Report {
	t.Helper()
	var report finding.Report
	must(t, json.Unmarshal([]byte(leaktrace(t, 0, append([]string{"report", path, "--format", "json"}, flags...)...).Stdout), &report))
	return &report
}

// answers words each finding as "verdict type outstanding+finalized/opened function".
func answers(r *finding.Report) string {
	var lines []string
	for _, f := range r.Findings {
		_, function, _ := strings.Cut(f.Site, "!")
		lines = append(lines, strings.TrimSpace(fmt.Sprintf("%s %s %d+%d/%d %s", f.Verdict, f.Type, f.Outstanding, f.Finalized, f.Opened, function)))
	}
	return strings.Join(lines, "; ")
}

func imported(t *testing.T, file string) *trace.Reader {
	t.Helper()
	dir := filepath.Join(t.TempDir(), "trace")
	leaktrace(t, 0, "import", file, "-o", dir)
	r, err := trace.Open(dir)
	must(t, err)
	return r
}

func contains(t *testing.T, text string, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if !strings.Contains(text, want) {
			t.Errorf("missing %q in:\n%s", want, text)
		}
	}
}

const leakyAnswer = "leak File 600+0/600"

// leakyFile is a scripted recording that fills many buffers.
func leakyFile(t *testing.T, name string) string {
	return etlscript.File(t, etlscript.Options{BufferSize: 4096}, func(s *etlscript.Script) {
		app := s.Running("app.exe", 100)
		app.Main.Open("Key", app.Stack(0x30))
		for range 600 {
			app.Main.Open("File", app.Stack(0x10, 0x40)).Named(name)
			app.Main.Close(app.Main.Open("Event", app.Stack(0x20, 0x40)))
			s.Sleep(100 * time.Millisecond)
		}
	})
}
