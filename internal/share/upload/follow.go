package upload

import (
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"time"

	"leaktrace/internal/share/pack"
	"leaktrace/trace"
)

var (
	lookEvery = 2 * time.Second
	// restAfterFailure spares a store that is down, and the log.
	restAfterFailure = 30 * time.Second
)

// Follower sends a recording's parts as they close. It shares nothing with the recorder but the folder,
// and has one part in flight, so a slow or dead store costs the recording neither time nor memory.
type Follower struct {
	uploader *uploader
	options  Options
	stop     context.CancelFunc
	stopped  chan struct{}
}

// Follow starts to watch dir, in which the trace need not exist yet. The caller must Close the Follower.
func Follow(dir string, to Location, options Options) *Follower {
	ctx, stop := context.WithCancel(context.Background())
	// The next look is the retry, and the terminal belongs to the recording.
	f := &Follower{newUploader(dir, to, Options{Redactor: options.Redactor}), options, stop, make(chan struct{})}
	go f.watch(ctx)
	return f
}

func (f *Follower) watch(ctx context.Context) {
	defer close(f.stopped)
	failing := false
	for wait := time.Duration(0); ; {
		select {
		case <-ctx.Done():
			return
		case <-time.After(wait):
		}
		err := f.look(ctx)
		if err != nil && !failing && ctx.Err() == nil {
			f.options.warn("the upload is failing; the recording goes on, and its parts wait on disk: %v", err)
		}
		if failing, wait = err != nil, lookEvery; failing {
			wait = restAfterFailure
		}
	}
}

func (f *Follower) look(ctx context.Context) error {
	u := f.uploader
	if u.store == nil {
		// trace.Open would load the journal, and repair a trace that is only just being created.
		var m trace.Manifest
		if data, err := os.ReadFile(filepath.Join(u.dir, manifestName)); err != nil || json.Unmarshal(data, &m) != nil {
			return nil //nolint:nilerr // The recorder has not written it yet.
		}
		if err := u.connect(ctx, m); err != nil {
			return err
		}
	}
	files, err := pack.Files(u.dir, false)
	if err != nil {
		return err
	}
	return u.sendAll(ctx, files, 1)
}

// Finish sends the rest of a trace whose recording has ended, and then its manifest.
func (f *Follower) Finish(ctx context.Context) (Result, error) {
	f.stop()
	select {
	case <-f.stopped:
	case <-ctx.Done():
		return Result{}, ctx.Err()
	}
	u := f.uploader
	r, err := trace.Open(u.dir)
	if err != nil {
		return u.result, err
	}
	if u.options = f.options; u.store != nil {
		u.root.Options, u.store.Options = f.options, f.options
	}
	return u.finish(ctx, r)
}

// Close stops the Follower. What it has sent stays in the store, for an upload to resume from.
func (f *Follower) Close() {
	f.stop()
	select {
	case <-f.stopped:
	case <-time.After(time.Second): // A write to a share that has gone cannot be interrupted.
	}
}
