package upload

import (
	"crypto/rand"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"leaktrace/internal/share/redact"
	"leaktrace/internal/table"
	"leaktrace/trace"
)

const accessKey, secretKey = "test-access-key", "test-secret-key"

// TestMain gives the SDKs made-up credentials, and makes a server of its own their proxy and
// their metadata service. A request for anything but a test's server ends there, and fails the run.
func TestMain(m *testing.M) {
	var strays atomic.Int32
	trap := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		strays.Add(1)
		fmt.Fprintln(os.Stderr, "stray request:", r.Method, r.Host, r.URL.Path)
		w.WriteHeader(http.StatusForbidden)
	}))
	for _, variable := range os.Environ() {
		name, _, _ := strings.Cut(variable, "=")
		if strings.HasPrefix(name, "AWS_") || strings.HasPrefix(name, "AZURE_") || strings.HasPrefix(name, "GOOGLE_") || strings.HasSuffix(name, "_proxy") {
			_ = os.Unsetenv(name)
		}
	}
	cache := must(os.MkdirTemp("", "cache"))
	for name, value := range map[string]string{
		"XDG_CACHE_HOME": cache, "LocalAppData": cache,
		"HTTP_PROXY": trap.URL, "HTTPS_PROXY": trap.URL, "NO_PROXY": "127.0.0.1",
		"GCE_METADATA_HOST": trap.Listener.Addr().String(), "STORAGE_EMULATOR_HOST": trap.Listener.Addr().String(),
		"AWS_EC2_METADATA_DISABLED": "true", "AWS_CONFIG_FILE": os.DevNull, "AWS_SHARED_CREDENTIALS_FILE": os.DevNull,
		"AWS_ACCESS_KEY_ID": accessKey, "AWS_SECRET_ACCESS_KEY": secretKey,
	} {
		_ = os.Setenv(name, value)
	}
	firstWait, lookEvery, restAfterFailure = 10*time.Millisecond, 10*time.Millisecond, 10*time.Millisecond
	status := m.Run()
	trap.Close()
	check(os.RemoveAll(cache))
	os.Exit(max(status, min(1, int(strays.Load()))))
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

// oddFolder is a path that does not exist yet, with characters that trip URLs and patterns.
func oddFolder(t *testing.T) string { return filepath.Join(t.TempDir(), "l'été [1] 100% #2") }

// newTrace scripts a finished trace with one symbol file.
func newTrace(t *testing.T) *trace.Reader {
	dir := oddFolder(t)
	m := trace.Manifest{Source: "etl", Host: "secret-host", Complete: true, Start: time.Unix(1e9, 0), Labels: map[string]string{"service": "orders"}}
	w := must(trace.Create(dir, m))
	w.Append(&table.Process{Name: "orders.exe", CommandLine: "orders.exe --password secret"})
	w.Append(&table.ObjectName{HandleID: 1, Name: `C:\Users\secret\a.txt`})
	check(w.Close(m))
	write(filepath.Join(dir, "pdbs", "orders v2+é.pdb"), "a secret PDB")
	return must(trace.Open(dir))
}

// addLargeFile gives a trace a file that no buffer holds.
func addLargeFile(r *trace.Reader) {
	data := make([]byte, 5*bufferedBytes)
	must(rand.Read(data))
	write(filepath.Join(r.Dir(), "pdbs", "large.pdb"), string(data))
}

func write(path, text string) {
	check(os.MkdirAll(filepath.Dir(path), 0o700))
	check(os.WriteFile(path, []byte(text), 0o600))
}

func redacting(t *testing.T) Options {
	return Options{Redactor: must(redact.New(filepath.Join(t.TempDir(), "salt")))}
}

// contents sums every file under dir, less checksums.json.
func contents(dir string) checksums {
	sums := checksums{}
	check(fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && name != checksumsName {
			sums[name], err = sumFile(filepath.Join(dir, name))
		}
		return err
	}))
	return sums
}

func wantSameFiles(t *testing.T, want, got string) {
	t.Helper()
	if diff := cmp.Diff(contents(want), contents(got)); diff != "" {
		t.Errorf("%s differs from %s:\n%s", got, want, diff)
	}
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Fatalf("got the error %v, want one with %q", err, text)
	}
}

func fetch(t *testing.T, from Location, dir string) (results []Result, err error) {
	err = Download(t.Context(), from, dir, Options{}, func(r Result) { results = append(results, r) })
	return results, err
}

func waitFor(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(3 * time.Minute); !done(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

// roundTrip is what every kind of store must do.
func roundTrip(t *testing.T, url string, large bool) {
	t.Helper()
	at := must(Parse(url))
	first, second := newTrace(t), newTrace(t)
	if large {
		addLargeFile(first)
	}
	files := len(contents(first.Dir())) + 1
	if got := must(Upload(t.Context(), first, at, Options{Retries: 8})); got.Files+got.Present != files || !got.Whole {
		t.Errorf("the upload of %d files gave %+v", files, got)
	}
	if got := must(Upload(t.Context(), first, at, Options{})); got.Files != 0 || got.Present != files {
		t.Errorf("the second upload gave %+v", got)
	}
	write(filepath.Join(first.Dir(), "pdbs", "orders v2+é.pdb"), "of same size")
	if got := must(Upload(t.Context(), first, at, Options{})); got.Files != 2 {
		t.Errorf("a changed file and the checksums are to be sent, and it gave %+v", got)
	}
	must(Upload(t.Context(), second, at, Options{}))

	one, all := oddFolder(t), oddFolder(t)
	must(fetch(t, at.child(first.Manifest().ID), one))
	wantSameFiles(t, first.Dir(), one)
	must(fetch(t, at, all))
	for _, r := range []*trace.Reader{first, second} {
		wantSameFiles(t, r.Dir(), filepath.Join(all, r.Manifest().ID))
	}
	for _, want := range []Indexed{{Traces: 2, Merged: 4}, {Traces: 2}} {
		if got := must(Index(t.Context(), at, Options{Retries: 8})); got != want {
			t.Errorf("index did %+v, want %+v", got, want)
		}
	}
}

// sharedFiles counts what a first upload adds to a store beside its trace: two summaries and three files of views.
const sharedFiles = 5
