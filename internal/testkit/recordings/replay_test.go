package recordings

import (
	"bytes"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"leaktrace/internal/finding"
	"leaktrace/internal/output"
)

var update = flag.Bool("update", false, "rewrite the golden reports")

func allCases(t *testing.T) []Case {
	t.Helper()
	cases, err := Cases()
	if err != nil {
		t.Fatal(err)
	}
	return cases
}

func storedCases(t *testing.T) []Case {
	t.Helper()
	return slices.DeleteFunc(allCases(t), func(c Case) bool { return !c.Stored() })
}

func replay(t *testing.T, c Case, archive string) (*finding.Report, Outcome) {
	t.Helper()
	report, err := Replay(t.Context(), archive, t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	outcome, err := c.Score(report)
	if err != nil {
		t.Fatal(err)
	}
	return report, outcome
}

// knownWrong reads the cases that are wrong today, each with its outcome.
func knownWrong(t *testing.T) map[string]Outcome {
	t.Helper()
	text, err := os.ReadFile(testdata("known-wrong.txt"))
	if err != nil {
		t.Fatal(err)
	}
	known := map[string]Outcome{}
	for line := range strings.Lines(string(text)) {
		switch words := strings.Fields(line); {
		case len(words) == 0 || words[0] == "#":
		case len(words) < 3:
			t.Fatalf("known-wrong.txt: %q needs a case, its outcome and a reason", line)
		default:
			known[words[0]] = Outcome(words[1])
		}
	}
	return known
}

// goldenText is the report as a user sees it, and then what the text leaves out of each finding that needs attention.
func goldenText(report *finding.Report) []byte {
	var text bytes.Buffer
	_ = output.Text(&text, report, output.TextOptions{}) // a Buffer takes anything
	fmt.Fprintln(&text, "---")
	for _, f := range report.Findings {
		if f.Verdict.NeedsAttention() {
			fmt.Fprintf(&text, "%s %s %s %s at %q: opened %d, outstanding %d, finalized %d\n",
				f.ID, f.Verdict, f.Resource, f.Type, f.Site, f.Opened, f.Outstanding, f.Finalized)
		}
	}
	return text.Bytes()
}

func checkGolden(t *testing.T, path string, got []byte) {
	t.Helper()
	if *update {
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, got, 0o644); err != nil {
			t.Fatal(err)
		}
	}
	want, err := os.ReadFile(path)
	if err != nil {
		t.Fatalf("%v; -update writes it", err)
	}
	if diff := cmp.Diff(strings.Split(string(want), "\n"), strings.Split(string(got), "\n")); diff != "" {
		t.Errorf("%s differs (-want +got); if that is meant, -update rewrites it:\n%s", filepath.Base(path), diff)
	}
}

func TestReplay(t *testing.T) {
	known := knownWrong(t)
	var scores tally
	t.Cleanup(func() { t.Logf("the score:\n%s", &scores) })
	for _, c := range storedCases(t) {
		t.Run(c.Name(), func(t *testing.T) {
			t.Parallel()
			report, outcome := replay(t, c, c.Archive())
			scores.add(c, outcome)
			checkGolden(t, c.Golden(), goldenText(report))
			switch listed, isListed := known[c.Name()]; {
			case !isListed && outcome != Right:
				t.Errorf("%s is now %s", c.Name(), outcome)
			case isListed && (outcome != listed || outcome == Right):
				t.Errorf("known-wrong.txt is out of date: %s is %s", c.Name(), outcome)
			}
		})
	}
}

// These healthy programs leave open only what their libraries or their shell keep, except for a listener that is never stopped.
func TestWhatTheUnclosedGateLists(t *testing.T) {
	want := map[string]string{
		"dotnet/file-kept.fixed.linux.launch": "", "dotnet/process-pipes.fixed.wine.launch": "", "windows/web.fixed.wine.launch": "",
		"windows/forms.fixed.wine.launch": "", "real/serve.git.linux.launch": "", "dotnet/socket.fixed.linux.launch": "socket.cs:9",
	}
	for _, c := range storedCases(t) {
		if lines, chosen := want[c.Name()]; chosen {
			report, _ := replay(t, c, c.Archive())
			finding.Gate{Unclosed: true}.Mark(report)
			var got []string
			for _, f := range report.Findings {
				if f.FailsGate {
					got = append(got, f.Stack[0].Position())
				}
			}
			if strings.Join(got, " ") != lines || lines == "" && got != nil {
				t.Errorf("%s lists %q, want %q", c.Name(), got, lines)
			}
			delete(want, c.Name())
		}
	}
	if len(want) > 0 {
		t.Errorf("these are not stored: %v", want)
	}
}

func TestEveryFileBelongsToAStoredCaseAndAllFit(t *testing.T) {
	const mostBytes = 25_000_000
	expected, known := map[string]bool{}, knownWrong(t)
	for _, c := range storedCases(t) {
		expected[c.Archive()], expected[c.Golden()] = true, true
		delete(known, c.Name())
	}
	for name := range known {
		t.Errorf("known-wrong.txt is out of date: %s is not stored", name)
	}
	var total int64
	err := filepath.WalkDir(testdata(), func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		generated := strings.HasPrefix(path, testdata("traces")) || strings.HasPrefix(path, testdata("golden"))
		if generated && !expected[path] {
			t.Errorf("%s belongs to no stored case", path)
		}
		info, err := entry.Info()
		if err == nil {
			total += info.Size()
		}
		return err
	})
	if err != nil || total > mostBytes || len(expected) == 0 {
		t.Errorf("%d recordings take %d bytes, of at most %d; error %v", len(expected)/2, total, mostBytes, err)
	}
}
