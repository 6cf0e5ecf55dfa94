// Package scratch makes temporary folders that do not outlast their process for long, however it ends.
package scratch

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/signal"
	"path/filepath"
	"strconv"
	"sync"
	"syscall"
	"time"

	"github.com/gofrs/flock"

	"leaktrace/internal/safe/private"
)

// Each folder lies in a wrapper of its own, beside a lock that is held while it is in use.
const (
	pattern   = "leaktrace-scratch-*"
	lockName  = "lock"
	filesName = "files"
)

// exitVariable holds the status that Exit was given.
const exitVariable = "LEAKTRACE_SWEEP_AND_EXIT"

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

// Exit removes this process's folders and ends it without unwinding. The program must call Sweep as it starts.
func Exit(status int) {
	busy.Lock()
	for _, lock := range locks {
		_ = lock.Unlock()
	}
	// A goroutine that still writes would make a removed folder anew. Running the program again stops them all, and then sweeps.
	signal.Ignore(os.Interrupt)
	if self, err := os.Executable(); err == nil {
		_ = syscall.Exec(self, os.Args[:1], append(os.Environ(), fmt.Sprint(exitVariable, "=", status)))
	}
	// Windows cannot do that, and leaves what remains to the next run.
	for _, lock := range locks {
		remove(lock)
	}
	os.Exit(status)
}

// Sweep removes the folders that this user's processes have left behind. After Exit it also ends the process.
func Sweep() {
	entries, _ := os.ReadDir(os.TempDir())
	for _, entry := range entries {
		if ours, _ := filepath.Match(pattern, entry.Name()); !ours || !entry.IsDir() {
			continue
		}
		// Another user could swap what lies in a folder of theirs for links.
		wrapper := filepath.Join(os.TempDir(), entry.Name())
		if info, err := entry.Info(); err == nil && private.IsMine(wrapper) {
			sweep(wrapper, info.ModTime())
		}
	}
	if status, err := strconv.Atoi(os.Getenv(exitVariable)); err == nil {
		os.Exit(status)
	}
}

func sweep(wrapper string, changed time.Time) {
	// Until the folder exists, its maker may not have taken the lock yet.
	if _, err := os.Lstat(filepath.Join(wrapper, filesName)); err != nil && time.Since(changed) < time.Minute {
		return
	}
	lock := flock.New(filepath.Join(wrapper, lockName), flock.SetFlag(os.O_RDWR))
	if free, err := lock.TryLock(); free || errors.Is(err, fs.ErrNotExist) {
		remove(lock)
	}
}
