package reports_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"leaktrace/internal/testkit/etlscript"
	"leaktrace/internal/testkit/testenv"
)

var example = filepath.Join(testenv.Root(), "examples", "sawtooth.nettrace.zip")

func read(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

// leakingEvery scripts 400 opens, of which every nth is left open.
func leakingEvery(t *testing.T, n int) string {
	return etlscript.File(t, etlscript.Options{}, func(s *etlscript.Script) {
		app := s.Running("app.exe", 100)
		for i := range 400 {
			if handle := app.Main.Open("File", app.Stack(0x1010)); i%n != 0 {
				app.Main.Close(handle)
			}
			s.Sleep(time.Second)
		}
	})
}

func TestAWorseLeakFailsAgainstAJSONBaseline(t *testing.T) {
	before, baseline, written := leakingEvery(t, 20), awkward(t, "baseline.json"), awkward(t, "leaks.md")
	leaktrace(t, 0, "report", before, "--format", "json", "-o", baseline)
	if got := changes(t, 0, baseline, before, "--fail-on", "leak"); got != "unchanged File" {
		t.Error(got)
	}
	result := leaktrace(t, 3, "diff", baseline, leakingEvery(t, 2), "--fail-on", "leak", "--format", "markdown", "-o", written)
	contains(t, result.Stderr, "leak: 200 File handles")
	contains(t, read(t, written), "### WORSE: File at app.exe+0x1010", "left 200 of 400 behind, where the old code would have left about 20")
	contains(t, leaktrace(t, 2, "diff", before, baseline).Stderr, "AFTER must be a trace")
}

func TestABaselineIsAsGoodAsItsTrace(t *testing.T) {
	before := scripted(t, map[string]bool{"Event": true, "File": true, "Key": true, "Section": false})
	after := scripted(t, map[string]bool{"Event": true, "File": false, "Section": true})
	// PowerShell's > adds a byte-order mark and carriage returns.
	baseline := notepad(t, strings.Split(leaktrace(t, 0, "report", before, "--format", "json").Stdout, "\n")...)
	if got, want := changes(t, 0, baseline, after), changes(t, 0, before, after); got != want {
		t.Errorf("the baseline gives %q, and its trace %q", got, want)
	}
}

func TestTheUnclosedGateListsEverySite(t *testing.T) {
	file := etlscript.File(t, etlscript.Options{}, func(s *etlscript.Script) {
		app := s.Running("app.exe", 100)
		for site := range uint64(20) {
			app.Main.Open("Key", app.Stack(0x1000+0x10*site))
		}
		for range 60 {
			app.Main.Close(app.Main.Open("File", app.Stack(0x10)))
			s.Sleep(time.Second)
		}
	})
	leaktrace(t, 0, "report", file, "--fail-on", "unclear")
	if text := leaktrace(t, 3, "report", file, "--fail-on", "unclosed").Stdout; strings.Count(text, "UNCLOSED  1 Key handle") != 20 || strings.Contains(text, "File") {
		t.Errorf("want the 20 keys and no file in:\n%s", text)
	}
	if listed := leaktrace(t, 3, "report", file, "--fail-on", "unclosed", "--format", "json").Stderr; strings.Count(listed, "unclosed: 1 Key handle") != 20 {
		t.Errorf("want the 20 keys in:\n%s", listed)
	}
	leaktrace(t, 0, "report", file, "--fail-on", "unclosed", "--suppress", notepad(t, "type: Key"))
	// Without the kernel's events, a handle that is kept cannot be seen.
	contains(t, leaktrace(t, 1, "report", example, "--fail-on", "unclosed", "--suppress", notepad(t, "process: *")).Stderr, "cannot pass")
}

func TestWhatAReportPrintsWorksAsASuppression(t *testing.T) {
	text := leaktrace(t, 0, "report", example).Stdout
	for key, pattern := range map[string]string{"type: ": `UNDISPOSED +\d+ (.*) in sawtooth`, "site: ": ` from (.*)`, "function: ": `(sawtooth\.dll!.*)`, "": `(id: \w+)`} {
		rule := key + regexp.MustCompile(pattern).FindStringSubmatch(text)[1]
		contains(t, leaktrace(t, 0, "report", example, "--fail-on", "undisposed", "--suppress", notepad(t, rule)).Stdout, "hid 1 finding")
	}
}
