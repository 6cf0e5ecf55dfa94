// Package scratch makes temporary folders that do not outlast their process for long, however it ends.
package scratch

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"sync"

	"github.com/gofrs/flock"
)

// Each folder lies in a wrapper of its own, beside a lock that is held while it is in use.
const (
	pattern   = "leaktrace-scratch-*"
	lockName  = "lock"
	filesName = "files"
)

var (
	// busy is held while a folder is made or removed, so that the process does not exit halfway.
	busy sync.Mutex
	// locks are those of this process's folders.
	locks = map[string]*flock.Flock{}
)

// Dir makes an empty folder that only this user can read.
func Dir() (string, error) {
	busy.Lock()
	defer busy.Unlock()
	wrapper, err := os.MkdirTemp("", pattern)
	if err != nil {
		return "", err
	}
	dir, lock := filepath.Join(wrapper, filesName), flock.New(filepath.Join(wrapper, lockName))
	// Where files cannot be locked, Sweep cannot lock them either.
	_, _ = lock.TryLock()
	if err := os.Mkdir(dir, 0o700); err != nil {
		remove(lock)
		return "", err
	}
	locks[dir] = lock
	return dir, nil
}

// Remove removes a folder that Dir made, and ignores any other.
func Remove(dir string) {
	busy.Lock()
	defer busy.Unlock()
	if lock, ok := locks[dir]; ok {
		delete(locks, dir)
		remove(lock)
	}
}

func remove(lock *flock.Flock) {
	wrapper := filepath.Dir(lock.Path())
	_ = os.RemoveAll(filepath.Join(wrapper, filesName))
	_ = lock.Unlock()
	_ = os.RemoveAll(wrapper)
}

// RemoveAll is for a process that is about to exit without unwinding. Dir and Remove never return after it.
func RemoveAll() {
	busy.Lock()
	for _, lock := range locks {
		remove(lock)
	}
}

// Sweep removes the folders of processes that were killed, or that exited while they still wrote there.
func Sweep() {
	entries, _ := os.ReadDir(os.TempDir())
	for _, entry := range entries {
		if ours, _ := filepath.Match(pattern, entry.Name()); !ours || !entry.IsDir() {
			continue
		}
		wrapper := filepath.Join(os.TempDir(), entry.Name())
		// Until the folder exists, its maker may not have taken the lock yet.
		if _, err := os.Lstat(filepath.Join(wrapper, filesName)); err != nil {
			continue
		}
		lock := flock.New(filepath.Join(wrapper, lockName), flock.SetFlag(os.O_RDWR))
		if free, err := lock.TryLock(); free || errors.Is(err, fs.ErrNotExist) {
			remove(lock)
		}
	}
}
