package watch

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// tracesPerBudget is how many of the largest traces fit in the budget.
const tracesPerBudget = 4

// makeRoom deletes the agent's traces until wanted bytes of the budget are free, and returns how many are. Those with no
// finding go first, and else the oldest. It keeps those that wait to be uploaded, and a newest with a finding unless another is about to be made.
func (w *watcher) makeRoom(wanted int64) (free int64) {
	captures := w.ledger.all()
	sizes := make([]int64, len(captures))
	free = w.Budget
	for i, c := range captures {
		if w.stillOurs(c) {
			sizes[i] = sizeOf(w.files(c))
			free -= sizes[i]
		} else {
			sizes[i] = -1
			w.failed("the ledger cannot be written", w.ledger.forget(c))
		}
	}
	for _, empty := range []bool{true, false} {
		for i, c := range captures {
			kept := c.Unsent && w.Upload != nil || wanted == 0 && i == len(captures)-1 && !c.Empty
			if free < wanted && c.Empty == empty && sizes[i] >= 0 && !kept && !w.failed("a trace cannot be deleted", w.remove(c)) {
				w.Log.Info("deleted, to keep within the disk budget", "trace", c.Folder)
				free += sizes[i]
			}
		}
	}
	return free
}

// stillOurs is false once someone has moved a trace away, or put another in its place.
func (w *watcher) stillOurs(c capture) bool { return !c.Reported || w.ledger.traceID(c) == c.TraceID }

func (w *watcher) files(c capture) (paths []string) {
	for extension := range w.Reports {
		paths = append(paths, w.ledger.path(c)+extension)
	}
	return append(paths, w.ledger.path(c))
}

// remove takes the manifest last, so that a trace that is half gone is still known for the agent's.
func (w *watcher) remove(c capture) error {
	paths := w.files(c)
	dir := paths[len(paths)-1]
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		if entry.Name() != "manifest.json" {
			err = errors.Join(err, os.RemoveAll(filepath.Join(dir, entry.Name())))
		}
	}
	for _, path := range paths {
		if err == nil {
			err = os.RemoveAll(path)
		}
	}
	if err != nil {
		return err
	}
	return w.ledger.forget(c)
}

func sizeOf(paths []string) (size int64) {
	for _, path := range paths {
		_ = filepath.WalkDir(path, func(_ string, entry fs.DirEntry, err error) error {
			if err == nil && !entry.IsDir() {
				if info, err := entry.Info(); err == nil {
					size += info.Size()
				}
			}
			return nil
		})
	}
	return size
}
