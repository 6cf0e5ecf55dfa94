package upload

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"
)

func denyReads(w http.ResponseWriter, r *http.Request) bool {
	if r.Method == http.MethodGet {
		w.WriteHeader(http.StatusForbidden)
	}
	return r.Method == http.MethodGet
}

func TestKindsNeverMixInAStoreThatMayOnlyBeWritten(t *testing.T) {
	for _, kinds := range [][2]Options{{redacting(t), {}}, {{}, redacting(t)}} {
		g, at := startGoogle(t, denyReads)
		r := newTrace(t)
		must(Upload(t.Context(), r, at, kinds[0]))
		first := g.writes()
		_, err := Upload(t.Context(), r, at, kinds[1])
		wantError(t, err, "never overwritten")
		if again := must(Upload(t.Context(), r, at, kinds[0])); !again.Whole || !slices.Equal(g.writes(), first) {
			t.Errorf("got %+v, and the further writes %v", again, g.writes()[len(first):])
		}
	}
}

func TestRedactingOverAnInterruptedUploadIsRefused(t *testing.T) {
	r, at := newTrace(t), Location{folder: oddFolder(t)}
	sent := must(Upload(t.Context(), r, at, Options{})).Path
	check(os.Remove(filepath.Join(sent, manifestName)))
	_, err := Upload(t.Context(), r, at, redacting(t))
	wantError(t, err, "holds part of an unredacted copy")
	if _, err := os.Stat(filepath.Join(sent, manifestName)); err == nil {
		t.Error("the copy now claims to be redacted")
	}
}

func TestCredentialsThatMayOnlyCreateCanResume(t *testing.T) {
	var posts atomic.Int32
	var g *fakeGoogle
	g, at := startGoogle(t, func(w http.ResponseWriter, r *http.Request) bool {
		switch {
		case r.Method != http.MethodPost:
			return denyReads(w, r)
		case posts.Add(1) == 5:
			w.WriteHeader(http.StatusServiceUnavailable)
		case slices.Contains(g.writes(), r.URL.Query().Get("name")):
			w.WriteHeader(http.StatusForbidden)
			fmt.Fprint(w, `{"error": {"message": "The caller does not have storage.objects.delete access to the object."}}`)
		default:
			return false
		}
		return true
	})
	r := newTrace(t)
	_, err := Upload(t.Context(), r, at, Options{})
	wantError(t, err, "503")
	if got := must(Upload(t.Context(), r, at, Options{})); !got.Whole || got.Present != 4 || len(g.writes()) != len(contents(r.Dir()))+1+sharedFiles {
		t.Errorf("got %+v, with the writes %v", got, g.writes())
	}
}

func TestALostAnswerDoesNotBlockAStoreThatMayOnlyBeWritten(t *testing.T) {
	var posts atomic.Int32
	var g *fakeGoogle
	g, at := startGoogle(t, func(w http.ResponseWriter, r *http.Request) bool {
		if r.Method != http.MethodPost || posts.Add(1) != 1 {
			return denyReads(w, r)
		}
		g.ServeHTTP(httptest.NewRecorder(), r)
		panic(http.ErrAbortHandler)
	})
	r := newTrace(t)
	if got, err := Upload(t.Context(), r, at, Options{Retries: 2}); err != nil || !got.Whole || len(g.writes()) != len(contents(r.Dir()))+1+sharedFiles {
		t.Errorf("got %+v and %v, with the writes %v", got, err, g.writes())
	}
}
