package locate

import (
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"
	"time"
)

func TestWhatServersRequire(t *testing.T) {
	// A bucket that may not be listed hides what it lacks.
	only := func(path, body string) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path != path {
				w.WriteHeader(http.StatusForbidden)
			} else {
				fmt.Fprint(w, body)
			}
		}
	}
	var tries atomic.Int32
	for name, handler := range map[string]http.HandlerFunc{
		"the second key": only("/store/My App#1.pdb/ABCFFFFFFFF/My App#1.pdb", content),
		"lower case":     only("/store/my app#1.pdb/abc1/my app#1.pdb", content),
		"a cabinet":      only("/store/My App#1.pdb/ABC1/My App#1.pd_", string(cabinet([]byte(content), 1))),
		"a checksum": func(w http.ResponseWriter, r *http.Request) {
			if r.Header.Get("SymbolChecksum") != "SHA256:00ff" {
				w.WriteHeader(http.StatusForbidden)
			}
			found(w, r)
		},
		"patience": func(w http.ResponseWriter, r *http.Request) {
			if tries.Add(1) < 3 {
				w.WriteHeader(http.StatusServiceUnavailable)
			}
			found(w, r)
		},
	} {
		address, requests := serve(t, handler)
		req, path := request, given(t, "srv*"+t.TempDir()+"*"+address+"/store")
		req.Keys, req.LowerKeys, req.Checksums = []string{"ABC1", "ABCFFFFFFFF"}, []string{"abc1"}, []string{"SHA256:00ff"}
		err := New(Options{Path: path, Patience: 6 * time.Second}).Find(t.Context(), req)
		asked := requests.Load()
		if again := New(Options{Path: path}).Find(t.Context(), req); err != nil || again != nil || requests.Load() != asked {
			t.Errorf("%s: %v, then from the cache %v, with %d more requests", name, err, again, requests.Load()-asked)
		}
	}
}

func TestARedirectDoesNotPassOnTheToken(t *testing.T) {
	target, _ := serve(t, func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.Referer()+r.URL.RawQuery+content) })
	address, _ := serve(t, func(w http.ResponseWriter, r *http.Request) { http.Redirect(w, r, target, http.StatusFound) })
	if err := New(Options{Path: given(t, "srv*"+t.TempDir()+"*"+address+"?token=secret")}).Find(t.Context(), request); err != nil {
		t.Error(err)
	}
}
