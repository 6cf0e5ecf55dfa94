// Package control carries marks and snapshot requests to a running recording.
//
// Each recording keeps an inbox, a private folder in the user's cache, and holds a lock in it
// for as long as it lives. Files work alike on every system, and between an elevated
// recording and its user's ordinary terminal.
package control

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/gofrs/flock"
	"github.com/google/uuid"

	"leaktrace/internal/safe/private"
)

// Request asks for a snapshot, or else for a mark.
type Request struct {
	Snapshot bool
	Mark     string
	// Time is the sender's, so a mark does not depend on how soon it is picked up.
	Time time.Time
}

const (
	pollPeriod = 200 * time.Millisecond
	lockFile   = "lock"
	// traceFile holds the trace's folder. It is written last, once the inbox is served.
	traceFile     = "trace"
	requestSuffix = ".request"
	replySuffix   = ".reply"
)

func inboxes() (string, error) {
	cache, err := private.CacheDir()
	return filepath.Join(cache, "recordings"), err
}

// Serve passes each request for the recording into traceDir to handle, on a goroutine of its own, until ctx ends.
func Serve(ctx context.Context, traceDir string, handle func(Request) error) error {
	root, err := inboxes()
	if err != nil {
		return err
	}
	if traceDir, err = filepath.Abs(traceDir); err != nil {
		return err
	}
	inbox := filepath.Join(root, uuid.NewString())
	if err := private.NewFolder(inbox); err != nil {
		return err
	}
	defer os.RemoveAll(inbox)
	lock := flock.New(filepath.Join(inbox, lockFile))
	defer lock.Close()
	if err := errors.Join(lock.Lock(), post(filepath.Join(inbox, traceFile), traceDir)); err != nil {
		return err
	}
	var handlers sync.WaitGroup
	defer handlers.Wait()
	for wait(ctx) == nil {
		entries, _ := os.ReadDir(inbox)
		for _, entry := range entries {
			name, isRequest := strings.CutSuffix(filepath.Join(inbox, entry.Name()), requestSuffix)
			var request Request
			if !isRequest || collect(name+requestSuffix, &request) != nil || os.Remove(name+requestSuffix) != nil {
				continue
			}
			handlers.Go(func() {
				failure := ""
				if err := handle(request); err != nil {
					failure = err.Error()
				}
				_ = post(name+replySuffix, failure)
			})
		}
	}
	return nil
}

// Send delivers a request and waits until it is carried out. traceDir may be empty if only one recording runs.
func Send(ctx context.Context, traceDir string, request Request) error {
	inbox, err := findInbox(traceDir)
	if err != nil {
		return err
	}
	name := filepath.Join(inbox, uuid.NewString())
	if err := post(name+requestSuffix, request); err != nil {
		return err
	}
	defer os.Remove(name + replySuffix)
	for wait(ctx) == nil {
		alive := served(inbox)
		var failure string
		switch err := collect(name+replySuffix, &failure); {
		case err == nil && failure == "":
			return nil
		case err == nil:
			return errors.New(failure)
		case !alive:
			return errors.New("the recording ended before it answered")
		}
	}
	return context.Cause(ctx)
}

func findInbox(traceDir string) (string, error) {
	root, err := inboxes()
	if err != nil {
		return "", err
	}
	wanted, _ := os.Stat(traceDir)
	entries, _ := os.ReadDir(root)
	var found, dirs []string
	for _, entry := range entries {
		inbox, dir := filepath.Join(root, entry.Name()), ""
		if collect(filepath.Join(inbox, traceFile), &dir) != nil {
			continue
		}
		if !served(inbox) {
			_ = os.RemoveAll(inbox) // left by a crash
		} else if info, _ := os.Stat(dir); traceDir == "" || os.SameFile(info, wanted) {
			found, dirs = append(found, inbox), append(dirs, dir)
		}
	}
	switch {
	case len(found) == 1:
		return found[0], nil
	case len(found) > 1:
		return "", fmt.Errorf("several recordings are running; pick one with --trace: %s", strings.Join(dirs, ", "))
	case traceDir != "":
		return "", fmt.Errorf("no recording of yours is running in %s", traceDir)
	}
	return "", errors.New("no recording of yours is running: start one with `leaktrace record`")
}

// served tests with a shared lock, so that two senders do not take each other for the recording.
func served(inbox string) bool {
	lock := flock.New(filepath.Join(inbox, lockFile))
	defer lock.Close()
	free, err := lock.TryRLock()
	return err == nil && !free
}

func wait(ctx context.Context) error {
	select {
	case <-ctx.Done():
	case <-time.After(pollPeriod):
	}
	return ctx.Err()
}

// post needs no rename: a message that is read half-written does not parse, and is read again.
func post(path string, message any) error {
	data, err := json.Marshal(message)
	if err != nil {
		return err
	}
	return os.WriteFile(path, data, 0o600)
}

func collect(path string, message any) error {
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	return json.Unmarshal(data, message)
}
