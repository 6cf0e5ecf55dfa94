package locate

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"leaktrace/internal/testkit/symtest"
)

const content = "the right symbols"

var request = Request{Name: "My App#1.pdb", Keys: []string{"ABC1"}, Use: func(file io.ReaderAt, size int64) error {
	if data, _ := io.ReadAll(io.NewSectionReader(file, 0, size)); string(data) != content {
		return errors.New("another build")
	}
	return nil
}}

func given(t *testing.T, texts ...string) (path Path) {
	t.Helper()
	for _, text := range texts {
		if err := path.Add(text); err != nil {
			t.Fatal(err)
		}
	}
	return path
}

func inherited(t *testing.T, text string) (path Path) {
	t.Helper()
	if err := path.Inherit(text); err != nil {
		t.Fatal(err)
	}
	return path
}

func serve(t *testing.T, handler http.HandlerFunc) (address string, requests *atomic.Int32) {
	requests = new(atomic.Int32)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		handler(w, r)
	}))
	t.Cleanup(server.Close)
	return server.URL, requests
}

func found(w http.ResponseWriter, r *http.Request) {
	if r.URL.Path != "/store/My App#1.pdb/ABC1/My App#1.pdb" {
		http.NotFound(w, r)
		return
	}
	fmt.Fprint(w, content)
}

func filesIn(dir string) (files []string) {
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			files = append(files, filepath.ToSlash(path[len(dir)+1:]))
		}
		return err
	})
	return files
}

func TestDownloadIsCached(t *testing.T) {
	address, requests := serve(t, found)
	cache := filepath.Join(t.TempDir(), "new cache")
	var progress bytes.Buffer
	for range 2 {
		l := New(Options{Path: inherited(t, "SRV*"+cache+"*"+address+"/store/"), Progress: &progress})
		if err := l.Find(t.Context(), request); err != nil {
			t.Fatal(err)
		}
	}
	if diff := cmp.Diff([]string{"My App#1.pdb/ABC1/My App#1.pdb"}, filesIn(cache)); diff != "" || requests.Load() != 1 {
		t.Errorf("%d requests, want 1; cache:\n%s", requests.Load(), diff)
	}
	if !strings.Contains(progress.String(), request.Name) {
		t.Errorf("no progress bar in %q", progress.String())
	}
}

func TestFailedDownloadsLeaveNothing(t *testing.T) {
	half := func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Length", fmt.Sprint(len(content)))
		fmt.Fprint(w, content[:8])
		w.(http.Flusher).Flush()
	}
	for name, c := range map[string]struct {
		handler  http.HandlerFunc
		patience time.Duration
		want     string
	}{
		"missing":   {http.NotFound, 0, "not found"},
		"forbidden": {func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusForbidden) }, 0, "answered 403 Forbidden"},
		"wrong":     {func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "<html>") }, 0, "refused: another build"},
		"cut off":   {half, 0, "stopped after 8 bytes"},
		"silent":    {func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }, 100 * time.Millisecond, "timed out"},
		"stalled":   {func(w http.ResponseWriter, r *http.Request) { half(w, r); <-r.Context().Done() }, time.Second, "timed out"},
		"huge":      {func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Content-Length", "99999999999") }, 0, "over the limit"},
	} {
		t.Run(name, func(t *testing.T) {
			address, _ := serve(t, c.handler)
			cache := t.TempDir()
			address = strings.Replace(address, "://", "://user:secret@", 1) + "/store?sig=secret"
			err := New(Options{Path: given(t, "srv*"+cache+"*"+address), Patience: c.patience}).Find(t.Context(), request)
			if err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "secret") {
				t.Errorf("got %v, want %q and no credentials", err, c.want)
			}
			if files := filesIn(cache); files != nil {
				t.Errorf("the cache holds %v", files)
			}
		})
	}
}

func TestSlowButSteadyDownloadOutlastsThePatience(t *testing.T) {
	address, _ := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		for _, c := range content {
			fmt.Fprintf(w, "%c", c)
			w.(http.Flusher).Flush()
			time.Sleep(150 * time.Millisecond)
		}
	})
	l := New(Options{Path: given(t, "cache*"+t.TempDir(), address), Patience: 2 * time.Second})
	if err := l.Find(t.Context(), request); err != nil {
		t.Error(err)
	}
}

func TestSilentServerIsAskedOnceAndTheNextIsUsed(t *testing.T) {
	silent, asked := serve(t, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	good, _ := serve(t, found)
	l := New(Options{Path: inherited(t, fmt.Sprintf("cache*%s;srv*%s;srv*%s/store", t.TempDir(), silent, good)), Patience: 2 * time.Second})
	other := request
	other.Name = "other.pdb"
	if err := l.Find(t.Context(), other); err == nil {
		t.Error("found a file that no server has")
	}
	if err := l.Find(t.Context(), request); err != nil || asked.Load() != 1 {
		t.Errorf("error %v after asking the silent server %d times", err, asked.Load())
	}
}

func TestFolders(t *testing.T) {
	dir := t.TempDir()
	symtest.Write(t, filepath.Join(dir, request.Name), []byte("stale"))
	symtest.Write(t, filepath.Join(dir, "bin", "x64", strings.ToUpper(request.Name)), []byte(content))
	address, requests := serve(t, found)
	if err := New(Options{Path: given(t, "srv*"+t.TempDir()+"*"+address, dir)}).Find(t.Context(), request); err != nil || requests.Load() > 0 {
		t.Errorf("a subfolder of --symbols: error %v, %d requests", err, requests.Load())
	}
	if err := New(Options{Path: given(t, filepath.Join(dir, "bin", "x64", strings.ToUpper(request.Name)))}).Find(t.Context(), request); err != nil {
		t.Errorf("the file itself: %v", err)
	}
	err := New(Options{Path: inherited(t, "no such folder;;"+dir)}).Find(t.Context(), request)
	if want := filepath.Join(dir, request.Name) + " was refused: another build"; err == nil || err.Error() != want {
		t.Errorf("got %v, want %s", err, want)
	}
	if err := new(Path).Add(filepath.Join(dir, "typo")); err == nil {
		t.Error("a missing --symbols folder was accepted")
	}
}

func TestParsePath(t *testing.T) {
	for path, want := range map[string]string{
		`srv*`:                    "[DEFAULT] <nil>",
		`srv*\\files\store`:       `[\\files\store] <nil>`,
		`srv*http://localhost/s`:  "[DEFAULT] http://localhost/s",
		`srv**http://localhost/s`: "[DEFAULT] http://localhost/s",
		`symsrv*symsrv.dll*C:\a*D:\b*http://localhost`: `[C:\a D:\b] http://localhost`,
		`; "C:\my pdbs" ;`: `[C:\my pdbs] <nil>`,
	} {
		places := inherited(t, path).places
		if len(places) != 1 {
			t.Fatalf("%s: %v", path, places)
		}
		if got := strings.ReplaceAll(fmt.Sprint(places[0].folders, places[0].server), defaultCache(), "DEFAULT"); got != want {
			t.Errorf("%s: %s, want %s", path, got, want)
		}
	}
}

func TestNamesFromATraceStayInTheCache(t *testing.T) {
	address, requests := serve(t, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, content) })
	dir := t.TempDir()
	l := New(Options{Path: given(t, "srv*"+filepath.Join(dir, "a", "cache")+"*"+address)})
	for _, name := range []string{"", "..", ".. ", "../x.pdb", `..\x.pdb`, "C:x.pdb", "x.pdb:stream", "NUL", "com1.pdb", "x\x00.pdb"} {
		odd := request
		odd.Name = name
		if err := l.Find(t.Context(), odd); err == nil {
			t.Errorf("%q was used", name)
		}
	}
	if requests.Load() > 0 || filesIn(dir) != nil {
		t.Errorf("%d requests, files %v", requests.Load(), filesIn(dir))
	}
}

func TestOnlyLocalPathsMayBeOpened(t *testing.T) {
	for recorded, want := range map[string][2]string{ // on Windows, elsewhere
		`C:\app\a.dll`:                              {`C:\app\a.dll`, ""},
		`\??\C:\app\a.dll`:                          {`C:\app\a.dll`, ""},
		`\Device\HarddiskVolume3\a.dll`:             {`\\?\GLOBALROOT\Device\HarddiskVolume3\a.dll`, ""},
		`/app/a.dll`:                                {"", "/app/a.dll"},
		`a.dll`:                                     {},
		`\\host\share\a.dll`:                        {},
		`//host/share/a.dll`:                        {},
		`/\host\share\a.dll`:                        {},
		`\\?\UNC\host\share\a.dll`:                  {},
		`\??\UNC\host\share\a.dll`:                  {},
		`\Device\Mup\host\share\a.dll`:              {},
		`\\?\C:\..\UNC\host\share\a.dll`:            {},
		`\Device\HarddiskVolume3\..\Mup\host\a.dll`: {},
	} {
		if got := [2]string{localPath(recorded, true), localPath(recorded, false)}; got != want {
			t.Errorf("%s: %q, want %q", recorded, got, want)
		}
	}
}
