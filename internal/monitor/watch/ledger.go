package watch

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/gofrs/flock"

	"leaktrace/internal/monitor/notify"
	"leaktrace/internal/safe/atomicfile"
	"leaktrace/internal/safe/plain"
	"leaktrace/internal/safe/private"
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
	// Unwritten is true while its reports are missing, as after a full disk.
	Unwritten bool `json:"unwritten,omitempty"`
	// Empty is true if its report has no finding.
	Empty bool `json:"empty,omitempty"`
	// Unsent is true until an upload that was asked for has succeeded.
	Unsent bool `json:"unsent"`
	// Alerts holds its worst findings. The first Untold of them have still to be posted.
	Alerts []notify.Alert `json:"findings,omitempty"`
	Untold int            `json:"untold,omitempty"`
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
		// EmptyInARow counts each name's latest recordings that had no finding.
		EmptyInARow map[string]int `json:"empty_in_a_row,omitempty"`
	}
}

func openLedger(dir string) (*ledger, error) {
	// A folder that is in use keeps the permissions that its owner gave it.
	if private.CheckEmpty(dir) == nil {
		if err := cmp.Or(private.NewFolder(dir), private.HandOver(dir)); err != nil {
			return nil, err
		}
	}
	if err := private.CheckPlanted(dir); err != nil {
		return nil, err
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
	data, err := atomicfile.ReadFile(path)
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
	return atomicfile.WriteFile(filepath.Join(l.dir, ledgerName), func(w io.Writer) error { return plain.JSON(w, l.state) })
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

// update edits a capture as it now stands, since the uploader changes captures too.
func (l *ledger) update(c capture, edit func(*capture)) error {
	return l.change(func() {
		if i := slices.IndexFunc(l.state.Captures, c.same); i >= 0 {
			edit(&l.state.Captures[i])
		}
	})
}

func (l *ledger) forget(c capture) error {
	return l.change(func() { l.state.Captures = slices.DeleteFunc(l.state.Captures, c.same) })
}

func (c capture) same(other capture) bool { return c.Folder == other.Folder }

// noteRecorded starts a name's rest. emptyInARow is 0 unless the recording has ended with no finding.
func (l *ledger) noteRecorded(name string, emptyInARow int) error {
	return l.change(func() {
		if l.state.LastRecorded == nil {
			l.state.LastRecorded = map[string]time.Time{}
		}
		if l.state.EmptyInARow == nil {
			l.state.EmptyInARow = map[string]int{}
		}
		l.state.LastRecorded[name], l.state.EmptyInARow[name] = time.Now(), emptyInARow
	})
}

func (l *ledger) lastRecorded(name string) (at time.Time, emptyInARow int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.state.LastRecorded[name], l.state.EmptyInARow[name]
}

// traceID reads the id of whatever trace is now in a capture's folder. It is empty if there is none.
func (l *ledger) traceID(c capture) string {
	var manifest struct{ ID string }
	if info, err := os.Lstat(l.path(c)); err == nil && info.IsDir() {
		data, _ := atomicfile.ReadFile(filepath.Join(l.path(c), "manifest.json"))
		_ = json.Unmarshal(data, &manifest)
	}
	return manifest.ID
}
