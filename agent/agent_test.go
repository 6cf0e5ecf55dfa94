package agent

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"leaktrace/internal/testkit/dotnettest"
	"leaktrace/internal/testkit/etlscript"
	"leaktrace/internal/testkit/testenv"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// leaksNoDescriptor runs work twice, since the first run also starts the Go runtime's own poller.
func leaksNoDescriptor(t *testing.T, work func(dir string) error) {
	var open [2]int
	for i := range open {
		if err := work(filepath.Join(t.TempDir(), "trace")); err != nil {
			t.Fatal(err)
		}
		entries, err := os.ReadDir("/proc/self/fd")
		if err != nil {
			t.Skip("this system does not list descriptors")
		}
		open[i] = len(entries)
	}
	if open[1] > open[0] {
		t.Errorf("open descriptors went from %d to %d", open[0], open[1])
	}
}

func TestImportLeaksNothing(t *testing.T) {
	files := []string{
		etlscript.File(t, etlscript.Options{}, func(s *etlscript.Script) { s.Running("app.exe", 100).Main.Open("Event", nil) }),
		filepath.Join(testenv.Root(), "examples", "sawtooth.nettrace.zip"),
	}
	leaksNoDescriptor(t, func(dir string) error { return Import(t.Context(), files, Options{Dir: dir}) })
}

func TestRecordReportsProgressAndLeaksNothing(t *testing.T) {
	testenv.Long(t)
	command := dotnettest.Example(t, "dotnet10", "gchandle").Command("6")
	var best Status
	leaksNoDescriptor(t, func(dir string) error {
		_, err := Record(t.Context(), Recording{Command: command, Via: sourceEventPipe, Duration: time.Minute, Options: Options{
			Dir: dir,
			Progress: func(s Status) {
				if s.Handles > 0 && s.SiteOpen > best.SiteOpen {
					best = s
				}
			},
		}})
		return err
	})
	if best.Site != "gchandle.dll!GCHandles.Downloader.Begin" || best.SiteType != "strong" || best.Records == 0 {
		t.Errorf("the fullest status was %+v", best)
	}
}

func TestSignaturesAreBlanked(t *testing.T) {
	got := withoutSecrets(`leaktrace record --upload "https://a.example/c?sv=1&sig=abc%2B&se=2" -- app`)
	if want := `leaktrace record --upload "https://a.example/c?sv=1&sig=...&se=2" -- app`; got != want {
		t.Errorf("got %s", got)
	}
}

func TestAnalyzeNamesWhatIsWrong(t *testing.T) {
	file := filepath.Join(testenv.Root(), "examples", "sawtooth.nettrace.zip")
	for want, c := range map[string]struct {
		path    string
		options AnalyzeOptions
	}{
		"does not exist": {path: "nowhere"},
		"is not a trace": {path: t.TempDir()},
		"neither a mark": {file, AnalyzeOptions{From: "nope"}},
		`symbols "gone"`: {file, AnalyzeOptions{Symbols: []string{"gone"}}},
	} {
		if _, err := Analyze(t.Context(), c.path, c.options); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

// Were the variable read before main, the child would print nothing.
func TestImportingAgentTakesNoProgramOver(t *testing.T) {
	cmd := exec.Command(os.Args[0], "-test.list", "TestImportingAgent")
	cmd.Env = append(os.Environ(), "LEAKTRACE_KEEP_PORT="+filepath.Join(t.TempDir(), "port"))
	cmd.Stdin = strings.NewReader("0\n")
	if got := testenv.Run(t, cmd).Stdout; !strings.Contains(got, t.Name()) {
		t.Errorf("the program printed %q", got)
	}
}
