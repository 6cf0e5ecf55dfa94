package upload

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"mime"
	"mime/multipart"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"leaktrace/internal/table"
	"leaktrace/trace"
)

// fakeGoogle is as much of Cloud Storage's API as small files need. fault may answer a request in its place.
type fakeGoogle struct {
	fault   func(http.ResponseWriter, *http.Request) (answered bool)
	mu      sync.Mutex
	objects map[string]*fakeObject
	written []string
}

type fakeObject struct {
	Name     string            `json:"name"`
	Size     int               `json:"size,string"`
	Metadata map[string]string `json:"metadata"`
	data     []byte
}

func startGoogle(t *testing.T, fault func(http.ResponseWriter, *http.Request) bool) (*fakeGoogle, Location) {
	g := &fakeGoogle{fault: fault, objects: map[string]*fakeObject{}}
	s := httptest.NewServer(g)
	t.Cleanup(s.Close)
	t.Setenv("STORAGE_EMULATOR_HOST", s.Listener.Addr().String())
	return g, must(Parse("gs://traces/team?anonymous=true"))
}

func (g *fakeGoogle) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if g.fault != nil && g.fault(w, r) {
		return
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	name, described := strings.CutPrefix(r.URL.Path, "/storage/v1/b/traces/o/")
	object := g.objects[strings.TrimPrefix(name, "/traces/")]
	switch {
	case r.URL.Query().Get("ifGenerationMatch") == "0" && g.objects[r.URL.Query().Get("name")] != nil:
		w.WriteHeader(http.StatusPreconditionFailed)
	case r.Method == http.MethodPost:
		if object, err := readUpload(r); err == nil {
			g.objects[object.Name], g.written = object, append(g.written, object.Name)
			_ = json.NewEncoder(w).Encode(object)
		}
	case r.URL.Path == "/storage/v1/b/traces/o":
		prefix, folders := r.URL.Query().Get("prefix"), map[string]bool{}
		var files []*fakeObject
		for name, object := range g.objects {
			rest, within := strings.CutPrefix(name, prefix)
			if folder, _, deeper := strings.Cut(rest, "/"); within && deeper {
				folders[prefix+folder+"/"] = true
			} else if within {
				files = append(files, object)
			}
		}
		_ = json.NewEncoder(w).Encode(map[string]any{"prefixes": slices.Sorted(maps.Keys(folders)), "items": files})
	case object == nil:
		w.WriteHeader(http.StatusNotFound)
	case r.Method == http.MethodDelete:
		delete(g.objects, name)
	case described:
		_ = json.NewEncoder(w).Encode(object)
	default:
		w.Header().Set("Content-Length", fmt.Sprint(object.Size))
		_, _ = w.Write(object.data)
	}
}

func readUpload(r *http.Request) (*fakeObject, error) {
	_, parameters, _ := mime.ParseMediaType(r.Header.Get("Content-Type"))
	parts := multipart.NewReader(r.Body, parameters["boundary"])
	var bodies [2][]byte
	for i := range bodies {
		part, err := parts.NextPart()
		if err != nil {
			return nil, err
		}
		if bodies[i], err = io.ReadAll(part); err != nil {
			return nil, err
		}
	}
	object := &fakeObject{Size: len(bodies[1]), data: bodies[1]}
	return object, json.Unmarshal(bodies[0], object)
}

func (g *fakeGoogle) writes() []string {
	g.mu.Lock()
	defer g.mu.Unlock()
	return slices.Clone(g.written)
}

func TestGoogle(t *testing.T) {
	_, at := startGoogle(t, nil)
	roundTrip(t, at.String(), false)
}

func TestFailedWritesAreRepeatedAndTheManifestIsLast(t *testing.T) {
	var posts, warnings atomic.Int32
	g, at := startGoogle(t, func(w http.ResponseWriter, r *http.Request) bool {
		fail := r.Method == http.MethodPost && posts.Add(1)%3 == 0
		if fail {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
		return fail
	})
	got := must(Upload(t.Context(), newTrace(t), at, Options{Retries: 20, Warn: func(string) { warnings.Add(1) }}))
	// A file of views gets one try, since the next upload makes up for it.
	writes := slices.DeleteFunc(g.writes(), func(name string) bool { return path.Ext(name) == ".sql" })
	if summaries := 2; len(writes) != got.Files+summaries || path.Base(writes[len(writes)-1]) != manifestName || warnings.Load() == 0 {
		t.Errorf("got %+v and %d warnings, with the writes %v", got, warnings.Load(), writes)
	}
}

func hang(_ http.ResponseWriter, r *http.Request) bool {
	_, _ = io.Copy(io.Discard, r.Body)
	<-r.Context().Done()
	return true
}

func TestASilentStoreIsGivenUp(t *testing.T) {
	defer func(old time.Duration) { silence = old }(silence)
	silence = 50 * time.Millisecond
	_, at := startGoogle(t, hang)
	_, err := Upload(t.Context(), newTrace(t), at, Options{Retries: 1})
	wantError(t, err, "no answer for")
}

func TestErrorsHoldNoCredentials(t *testing.T) {
	t.Setenv("AZURE_STORAGE_KEY", "SECRET-key")
	at := must(Parse(portalURL))
	for _, text := range []string{
		`Put "` + portalURL + `": EOF`, "the signature SECRET+x/y= is wrong", "GET /c?comp=list&sig=SECRET-of-another\nfailed", "cannot decode SECRET-key",
	} {
		if got := at.describe(errors.New(text)); strings.Contains(got, "SECRET") {
			t.Errorf("got %s", got)
		}
	}
	s := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }))
	defer s.Close()
	_, err := Upload(t.Context(), newTrace(t), must(Parse(s.URL+"/acct/traces?sv=2022-11-02&sig=SECRET")), Options{})
	if err == nil || strings.Contains(fmt.Sprintf("%+v", err), "SECRET") {
		t.Errorf("got %v", err)
	}
}

// recordAPart appends rows that do not compress until the writer closes a part.
func recordAPart(w *trace.Writer) {
	noise := make([]byte, 1<<10)
	for range 18 << 10 {
		must(rand.Read(noise))
		w.Append(&table.ObjectName{Name: base64.StdEncoding.EncodeToString(noise)})
	}
	w.Checkpoint(trace.Manifest{}, func(func(trace.Row)) {})
}

func TestFollowerSendsPartsAsTheyCloseAndOutlastsAnOutage(t *testing.T) {
	dir, share := oddFolder(t), oddFolder(t)
	write(share, "a file in the way stands for a share that is down")
	var warnings atomic.Int32
	f := Follow(dir, Location{folder: share}, Options{Warn: func(string) { warnings.Add(1) }})
	defer f.Close()
	w := must(trace.Create(dir, trace.Manifest{ID: "id"}))
	recordAPart(w)
	waitFor(t, "a warning", func() bool { return warnings.Load() > 0 })
	check(os.Remove(share))
	part := filepath.Join(share, "id", "object_names", "part-000001.parquet")
	waitFor(t, "the part", func() bool {
		_, err := os.Stat(part)
		return err == nil
	})
	sent := must(os.Stat(part)).ModTime()
	if got := must(Upload(t.Context(), must(trace.Open(dir)), Location{folder: share}, Options{})); got.Whole || len(contents(got.Path)) != 1 {
		t.Errorf("while recording, the store has %v", contents(got.Path))
	}
	check(w.Close(trace.Manifest{Complete: true}))
	got := must(f.Finish(t.Context()))
	wantSameFiles(t, dir, got.Path)
	if !got.Whole || warnings.Load() != 1 || !must(os.Stat(part)).ModTime().Equal(sent) {
		t.Errorf("got %+v and %d warnings, or the part was sent twice", got, warnings.Load())
	}
}

func TestAHungStoreHoldsUpNeitherTheRecordingNorAnInterrupt(t *testing.T) {
	var asked atomic.Bool
	_, at := startGoogle(t, func(w http.ResponseWriter, r *http.Request) bool {
		asked.Store(true)
		return hang(w, r)
	})
	dir := oddFolder(t)
	f := Follow(dir, at, Options{})
	defer f.Close()
	w := must(trace.Create(dir, trace.Manifest{}))
	waitFor(t, "a request", asked.Load)
	recordAPart(w)
	check(w.Close(trace.Manifest{Complete: true}))
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	if _, err := f.Finish(ctx); !errors.Is(err, context.DeadlineExceeded) || !must(trace.Open(dir)).Manifest().Complete {
		t.Errorf("got %v", err)
	}
}
