package upload

import (
	"archive/zip"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"leaktrace/internal/testkit/testenv"
)

// page returns the HTML report in a zip file.
func (u user) page(file string) string {
	u.Helper()
	archive, err := zip.OpenReader(filepath.Join(u.dir, file))
	if err != nil {
		u.Fatal(err)
	}
	defer archive.Close()
	page, err := fs.ReadFile(archive, strings.TrimSuffix(file, ".zip")+"/report.html")
	if err != nil {
		u.Fatal(err)
	}
	return string(page)
}

func TestEveryCommandTakesTheZipThatRecordWrites(t *testing.T) {
	testenv.Tool(t, "duckdb")
	u := newUser(t)
	args := recordArguments(t, "3", "--label", "ticket=4711", "--snapshot-every", "1s")
	args[2] = "case.zip"
	u.run(0, args...)
	if made, _ := filepath.Glob(filepath.Join(u.dir, "case*")); len(made) != 1 || !strings.Contains(u.page("case.zip"), "Program.cs:8") {
		t.Fatalf("want one file whose page has the line, got %v", made)
	}
	for want, args := range map[string][]string{
		"Program.cs:8": {"report", "case.zip"},
		"1 unchanged":  {"diff", "case.zip", "case.zip"},
		"StatusPoller": {"heap", "types", "case.zip"},
		"a line":       {"symbolize", "case.zip"},
		"4711":         {"query", "case.zip", "--sql", "SELECT labels FROM fleet_traces"},
		"1.0.0.0":      {"query", "case.zip", "--sql", "SELECT module_version FROM fleet_findings"},
		"store":        {"upload", "case.zip", "store"},
	} {
		if got := u.run(0, args...).Stdout; !strings.Contains(got, want) {
			t.Errorf("%v lacks %q:\n%s", args, want, got)
		}
	}
	if refused := u.run(1, args...); !strings.Contains(refused.Stderr, "never overwritten") {
		t.Errorf("a second recording gave %+v", refused)
	}

	u.run(0, "import", "case.zip", "-o", "redacted.zip", "--redact")
	u.run(0, "import", "case.zip", "-o", "whole")
	u.run(0, "import", "redacted.zip", "-o", "redacted")
	host, _ := os.Hostname()
	u.wantRedacted("whole", "redacted", `"`+strings.ToLower(host)+`"`, "leaktrace-tests")
	if page := u.page("redacted.zip"); strings.Contains(page, "leaktrace-tests") || strings.Contains(page, ">"+host+"<") || !strings.Contains(u.text("redacted"), "4711") {
		t.Error("the redacted page has a path or the host, or the label is gone")
	}
}
