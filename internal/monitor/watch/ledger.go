package watch

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/gofrs/flock"

	"leaktrace/internal/safe/plain"
	"leaktrace/internal/safe/private"
	"leaktrace/internal/safe/whole"
)

const ledgerName, lockName = "watch.json", "watch.lock"

// capture is one recording that the agent made.
type capture struct {
	// Folder is the trace's name in the agent's folder, and TraceID proves that it is still the same trace.
	Folder  string `json:"folder"`
	TraceID string `json:"trace_id,omitempty"`
	Name    string `json:"name"`
	PID     int32  `json:"pid"`
	Reason  string `json:"reason"`
	// Reported is true once the trace is finished and its reports have been tried.
	Reported bool `json:"reported"`
	// Unsent is true until an upload that was asked for has succeeded.
	Unsent bool `json:"unsent"`
}

// ledger is all that must outlast a crash. Each step is written down before it is taken, and can be taken again.
type ledger struct {
	dir  string
	lock *flock.Flock

	mu    sync.Mutex
	state struct {
		// Captures is oldest first.
		Captures     []capture            `json:"traces"`
		LastRecorded map[string]time.Time `json:"last_recorded"`
	}
}

func openLedger(dir string) (*ledger, error) {
	// A folder that is in use keeps the permissions that its owner gave it.
	if private.CheckEmpty(dir) == nil {
		if err := private.NewFolder(dir); err != nil {
			return nil, err
		}
	}
	l := &ledger{dir: dir, lock: flock.New(filepath.Join(dir, lockName))}
	if free, err := l.lock.TryLock(); err != nil {
		return nil, err
	} else if !free {
		return nil, fmt.Errorf("another leaktrace watch is using %s", dir)
	}
	if err := l.load(); err != nil {
		l.close()
		return nil, err
	}
	return l, nil
}

func (l *ledger) load() error {
	path := filepath.Join(l.dir, ledgerName)
	data, err := whole.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return l.change(func() {})
	} else if err != nil {
		return err
	}
	err = json.Unmarshal(data, &l.state)
	for _, c := range l.state.Captures {
		if !filepath.IsLocal(c.Folder) || filepath.Base(c.Folder) != c.Folder || c.Folder == "." {
			err = fmt.Errorf("%q is not a trace's folder", c.Folder)
		}
	}
	if err != nil {
		return fmt.Errorf("%s is damaged: %w\nMove it away to start afresh. The traces that it listed will then never be deleted or uploaded", path, err)
	}
	return nil
}

func (l *ledger) close() { _ = l.lock.Close() }

func (l *ledger) path(c capture) string { return filepath.Join(l.dir, c.Folder) }

func (l *ledger) change(edit func()) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	edit()
	return whole.WriteFile(filepath.Join(l.dir, ledgerName), func(w io.Writer) error { return plain.JSON(w, l.state) })
}

func (l *ledger) all() []capture {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.state.Captures)
}

// put adds a capture, or replaces the one with its folder.
func (l *ledger) put(c capture) error {
	return l.change(func() {
		if i := slices.IndexFunc(l.state.Captures, c.same); i >= 0 {
			l.state.Captures[i] = c
		} else {
			l.state.Captures = append(l.state.Captures, c)
		}
	})
}

func (l *ledger) forget(c capture) error {
	return l.change(func() { l.state.Captures = slices.DeleteFunc(l.state.Captures, c.same) })
}

func (c capture) same(other capture) bool { return c.Folder == other.Folder }

func (l *ledger) noteRecorded(name string) error {
	return l.change(func() {
		times := map[string]time.Time{}
		maps.Copy(times, l.state.LastRecorded)
		times[name], l.state.LastRecorded = time.Now(), times
	})
}

func (l *ledger) lastRecorded(name string) time.Time {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.state.LastRecorded[name]
}

// traceID reads the id of whatever trace is now in a capture's folder. It is empty if there is none.
func (l *ledger) traceID(c capture) string {
	var manifest struct{ ID string }
	if info, err := os.Lstat(l.path(c)); err == nil && info.IsDir() {
		data, _ := whole.ReadFile(filepath.Join(l.path(c), "manifest.json"))
		_ = json.Unmarshal(data, &manifest)
	}
	return manifest.ID
}
