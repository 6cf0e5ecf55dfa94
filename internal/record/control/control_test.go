package control

import (
	"context"
	"errors"
	"os"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"
)

func useOwnCache(t *testing.T) {
	cache := t.TempDir()
	for _, variable := range []string{"XDG_CACHE_HOME", "HOME", "LocalAppData"} {
		t.Setenv(variable, cache)
	}
}

// serve starts a recording that answers each request with its own name and the mark, and returns its folder and inbox.
func serve(t *testing.T, name string) (dir, inbox string) {
	dir = t.TempDir()
	ctx, stop := context.WithCancel(t.Context())
	var served sync.WaitGroup
	served.Go(func() {
		if err := Serve(ctx, dir, func(r Request) error { return errors.New(name + " got " + r.Mark) }); err != nil {
			t.Error(err)
		}
	})
	t.Cleanup(func() { stop(); served.Wait() })
	for inbox == "" && !t.Failed() {
		time.Sleep(time.Millisecond)
		inbox, _ = findInbox(dir)
	}
	return dir, inbox
}

func TestRequestsReachTheRightRecording(t *testing.T) {
	useOwnCache(t)
	answers := func(dir, want string) {
		t.Helper()
		if err := Send(t.Context(), dir, Request{Mark: "m"}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	answers("", "no recording")
	serve(t, "first")
	answers("", "first got m")
	second, _ := serve(t, "second")
	answers("", "pick one with --trace")
	answers(second, "second got m")
}

func TestInboxIsPrivate(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows has access lists, not modes")
	}
	useOwnCache(t)
	_, inbox := serve(t, "only")
	if info, err := os.Stat(inbox); err != nil || info.Mode().Perm() != 0o700 {
		t.Errorf("%v, %v", info, err)
	}
}
