// Package upload drives upload, download and record --upload in the built executable.
package upload

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/parquet-go/parquet-go"

	"leaktrace/internal/testkit/dotnettest"
	"leaktrace/internal/testkit/testenv"
)

var (
	executable string
	example    = filepath.Join(testenv.Root(), "examples", "sawtooth.nettrace.zip")
)

func TestMain(m *testing.M) { testenv.SlowMain(m, &executable) }

// user runs commands in a folder of their own, which also holds their salt.
type user struct {
	*testing.T
	dir string
}

func newUser(t *testing.T) user { return user{t, t.TempDir()} }

func (u user) command(args ...string) *exec.Cmd {
	cmd := exec.Command(executable, args...)
	cmd.Dir, cmd.Env = u.dir, append(os.Environ(), "HOME="+u.dir, "XDG_CONFIG_HOME="+u.dir, "AppData="+u.dir)
	return cmd
}

func (u user) run(status int, args ...string) testenv.Result {
	u.Helper()
	result := testenv.Run(u, u.command(args...))
	if result.Status != status {
		u.Fatalf("%v gave %+v, want status %d", args, result, status)
	}
	return result
}

// path runs a command that prints one path.
func (u user) path(args ...string) string {
	u.Helper()
	return strings.TrimSpace(u.run(0, args...).Stdout)
}

type finding struct {
	ID, Verdict, Type, Process, Site, Evidence string
	Opened, Outstanding                        int64
	RootPath                                   []string `json:"root_path"`
}

func (u user) wantSameFindings(original, copied string) {
	u.Helper()
	var reports [2]struct{ Findings []finding }
	for i, dir := range []string{original, copied} {
		if err := json.Unmarshal([]byte(u.run(0, "report", dir, "--all", "--format", "json").Stdout), &reports[i]); err != nil {
			u.Fatal(err)
		}
	}
	if diff := cmp.Diff(reports[0], reports[1]); diff != "" || len(reports[0].Findings) == 0 {
		u.Errorf("there are no findings, or they differ:\n%s", diff)
	}
}

// text joins a trace's manifest and every distinct text in its tables, in lower case.
func (u user) text(dir string) string {
	u.Helper()
	trace := os.DirFS(filepath.Join(u.dir, dir))
	text, err := fs.ReadFile(trace, "manifest.json")
	if err != nil {
		u.Fatal(err)
	}
	seen := map[string]bool{}
	parts, _ := fs.Glob(trace, "*/*.parquet")
	for _, part := range parts {
		data, _ := fs.ReadFile(trace, part)
		reader, rows := parquet.NewGenericReader[any](bytes.NewReader(data)), make([]parquet.Row, 256)
		for err := error(nil); !errors.Is(err, io.EOF); {
			var n int
			if n, err = reader.ReadRows(rows); err != nil && !errors.Is(err, io.EOF) {
				u.Fatal(err)
			}
			for _, v := range slices.Concat(rows[:n]...) {
				if v.Kind() == parquet.ByteArray {
					seen[v.String()] = true
				}
			}
		}
	}
	return strings.ToLower(string(text) + strings.Join(slices.Collect(maps.Keys(seen)), "\n"))
}

func (u user) wantRedacted(original, redacted string, secrets ...string) {
	u.Helper()
	u.wantSameFindings(original, redacted)
	before, after := u.text(original), u.text(redacted)
	for _, secret := range secrets {
		if was, is := strings.Contains(before, secret), strings.Contains(after, secret); !was || is {
			u.Errorf("%q is in the original: %t, and in the redacted copy: %t", secret, was, is)
		}
	}
}

func TestUploadThenDownload(t *testing.T) {
	u := newUser(t)
	const store = "l'équipe [1]"
	u.run(0, "import", example, "-o", "trace")
	there := u.path("upload", "trace", store)
	if again := u.run(0, "upload", "trace", store); !strings.Contains(again.Stderr, "Sent 0 files") {
		t.Errorf("a second upload gave %+v", again)
	}
	unfinished := u.path("upload", example, store)
	if err := os.Remove(filepath.Join(u.dir, unfinished, "manifest.json")); err != nil {
		t.Fatal(err)
	}
	all := u.run(0, "download", store)
	if all.Stdout != filepath.Join("traces", filepath.Base(there))+"\n" || !strings.Contains(all.Stderr, "skipped "+unfinished) {
		t.Errorf("got %+v", all)
	}
	u.wantSameFindings("trace", u.path("download", there))
	u.run(1, "download", there, "-o", "trace")
}

func TestRedactionKeepsTheFindings(t *testing.T) {
	for file, secrets := range map[string][]string{
		"handles/server.etl.zip":            {"server.etl", "faktură", "inbox"},
		"handles/runner.etl.zip":            {"runneradmin", "go-build"},
		"handles/sawtooth.etl.zip":          {"sawtooth.etl"},
		"handles/timers.etl.zip":            {"timers.etl"},
		"dotnet/event-handler.nettrace":     {"srv/example", "repros"},
		"dotnet/gchandle-launched.nettrace": {"repros"},
		"windows/net.4.5.2.x64.etl.zip":     {"brianrob", "perfinvestigations", "clrmain\\"},
	} {
		t.Run(file, func(t *testing.T) {
			u := newUser(t)
			u.run(0, "import", testenv.Shared(t, "traces/"+file), "-o", "trace")
			u.wantRedacted("trace", u.path("upload", "trace", "store", "--redact"), secrets...)
		})
	}
}

func TestWrongUsage(t *testing.T) {
	const sas = "https://127.0.0.1/acct/traces?sv=1&sig=SECRET"
	u := newUser(t)
	for _, args := range [][]string{
		{"upload", sas, "trace"}, {"upload", example, "ftp://store"}, {"upload", example, "store", "--salt-file", "salt"},
		{"download", "sv=1&sig=SECRET"}, {"record", "--redact", "--", "app"}, {"record", "--upload", "", "--", "app"},
	} {
		if result := u.run(2, args...); strings.Contains(result.Stderr, "SECRET") {
			t.Errorf("%v gave %+v", args, result)
		}
	}
}

func recordArguments(t *testing.T, seconds string, flags ...string) []string {
	program := dotnettest.Example(t, "dotnet10", "sawtooth")
	return slices.Concat([]string{"record", "-o", "trace", "--via", "eventpipe"}, flags, []string{"--"}, program.Command(seconds))
}

func TestRecordUploadsARedactedCopy(t *testing.T) {
	u := newUser(t)
	u.run(0, recordArguments(t, "2", "--upload", "store", "--redact")...)
	host, _ := os.Hostname()
	u.wantRedacted("trace", u.path("download", "store"), `"`+strings.ToLower(host)+`"`, "leaktrace-tests", "sawtooth.dll 2")
}

func TestRecordSurvivesARefusingStore(t *testing.T) {
	store := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		http.Error(w, r.URL.String(), http.StatusForbidden)
	}))
	defer store.Close()
	u := newUser(t)
	result := u.run(1, recordArguments(t, "2", "--upload", store.URL+"/acct/traces?sv=1&sig=sas-secret")...)
	if !strings.Contains(result.Stderr, "The trace is in") || !strings.Contains(result.Stderr, "leaktrace upload trace URL") ||
		strings.Contains(result.Stdout+result.Stderr+u.text("trace"), "sas-secret") {
		t.Errorf("got %+v", result)
	}
	u.wantSameFindings("trace", u.path("upload", "trace", "store"))
}

// interrupt presses Ctrl-C for each value that presses brings.
func (u user) interrupt(presses <-chan struct{}, args ...string) testenv.Result {
	u.Helper()
	if runtime.GOOS == "windows" {
		u.Skip("Windows cannot send Ctrl-C to one process")
	}
	var stderr strings.Builder
	cmd := u.command(args...)
	cmd.Stderr = &stderr
	if err := cmd.Start(); err != nil {
		u.Fatal(err)
	}
	go func() {
		for {
			select {
			case <-presses:
				_ = cmd.Process.Signal(os.Interrupt)
			case <-u.Context().Done():
				return
			}
		}
	}()
	_ = cmd.Wait()
	return testenv.Result{Stderr: stderr.String(), Status: cmd.ProcessState.ExitCode()}
}

// hungStore answers no request, and tells of each.
func hungStore(t *testing.T) (url string, asked <-chan struct{}) {
	requests := make(chan struct{})
	store := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		select {
		case requests <- struct{}{}:
		case <-r.Context().Done():
		}
		<-r.Context().Done()
	}))
	t.Cleanup(store.Close)
	return store.URL + "/acct/traces?sig=x", requests
}

func TestCtrlCEndsATransferToAHungStore(t *testing.T) {
	for _, args := range [][]string{{"upload", example}, {"download"}} {
		url, asked := hungStore(t)
		result := newUser(t).interrupt(asked, append(args, url)...)
		if result.Status != 1 || !strings.HasSuffix(result.Stderr, "leaktrace: interrupted\n") {
			t.Errorf("%v gave %+v", args, result)
		}
	}
}

func TestASecondCtrlCEndsTheUploadAndSaysHowToResume(t *testing.T) {
	// The store is asked once as the recording starts, and again when it has ended.
	url, asked := hungStore(t)
	result := newUser(t).interrupt(asked, recordArguments(t, "60", "--upload", url)...)
	if result.Status != 1 || !strings.Contains(result.Stderr, "leaktrace upload trace URL") {
		t.Errorf("got %+v", result)
	}
}

func TestCtrlCEndsTheRecordingButNotItsUpload(t *testing.T) {
	u := newUser(t)
	connected := make(chan struct{}, 1)
	go func() {
		for ; t.Context().Err() == nil; time.Sleep(20 * time.Millisecond) {
			if _, err := os.Stat(filepath.Join(u.dir, "store")); err == nil {
				connected <- struct{}{}
				return
			}
		}
	}()
	if result := u.interrupt(connected, recordArguments(t, "60", "--upload", "store")...); !strings.Contains(result.Stderr, "Sent ") {
		t.Errorf("got %+v", result)
	}
	u.run(0, "download", "store")
}
