// Package scratch makes temporary folders that do not outlast their process for long, however it ends.
package scratch

import (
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

// locks maps this process's folders to their *flock.Flock.
var locks sync.Map

// Dir makes an empty folder that only this user can read.
func Dir() (string, error) {
	wrapper, err := os.MkdirTemp("", pattern)
	if err != nil {
		return "", err
	}
	dir, lock := filepath.Join(wrapper, filesName), flock.New(filepath.Join(wrapper, lockName))
	locks.Store(dir, lock)
	// Where files cannot be locked, Sweep cannot lock them either.
	_, _ = lock.TryLock()
	if err := os.Mkdir(dir, 0o700); err != nil {
		Remove(dir)
		return "", err
	}
	return dir, nil
}

// Remove removes a folder that Dir made, and ignores any other.
func Remove(dir string) {
	if lock, ok := locks.LoadAndDelete(dir); ok {
		remove(lock.(*flock.Flock))
	}
}

func remove(lock *flock.Flock) {
	wrapper := filepath.Dir(lock.Path())
	_ = os.RemoveAll(filepath.Join(wrapper, filesName))
	_ = lock.Unlock()
	_ = os.RemoveAll(wrapper)
}

// RemoveAll is for a process that is about to exit without unwinding.
func RemoveAll() {
	for dir := range locks.Range {
		Remove(dir.(string))
	}
}

// Sweep removes the folders of processes that were killed.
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
		if free, _ := lock.TryLock(); free {
			remove(lock)
		}
	}
}
