package upload

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v5"
	"gocloud.dev/blob"
	"gocloud.dev/blob/fileblob"

	"leaktrace/internal/share/redact"
)

// Options adjusts a transfer. Its functions may be nil, and may be called from several goroutines at once.
type Options struct {
	// Redactor, if set, makes an upload send a redacted copy.
	Redactor *redact.Redactor
	// Retries is how often a failed request is repeated, after waits that double from a second.
	Retries uint
	// Progress is told the bytes dealt with, of all in the trace.
	Progress func(done, total int64)
	// Warn is told of what went wrong without ending the transfer.
	Warn func(message string)
}

func (o Options) warn(format string, args ...any) {
	if o.Warn != nil {
		o.Warn(fmt.Sprintf(format, args...))
	}
}

// parallelFiles hides the round trips of a trace's many small files.
const parallelFiles = 4

var (
	// silence is how long a store may give no sign of life before a request is given up.
	silence   = 30 * time.Second
	firstWait = time.Second
)

// store is an open Location. Its methods take names relative to that, retry, and return errors that are fit to print.
type store struct {
	Options
	at     Location
	bucket *blob.Bucket
	prefix string
}

// open makes the folder of a Location only if create is set.
func open(ctx context.Context, at Location, create bool, options Options) (*store, error) {
	s := &store{Options: options, at: at}
	var err error
	if at.url == nil {
		// A temporary file must lie beside its final name, since a rename cannot cross to another volume.
		s.bucket, err = fileblob.OpenBucket(at.folder, &fileblob.Options{CreateDir: create, NoTempDir: true, Metadata: fileblob.MetadataDontWrite})
	} else {
		s.bucket, s.prefix, err = openCloud(ctx, at.url)
		s.prefix = strings.Trim(s.prefix, "/")
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %s", at, at.describe(err))
	}
	return s, nil
}

func (s *store) close() { _ = s.bucket.Close() }

// sub is a folder of s. It shares the connection, and is not closed.
func (s *store) sub(name string) *store {
	return &store{s.Options, s.at.child(name), s.bucket, s.key(name)}
}

func (s *store) key(name string) string { return path.Join(s.prefix, name) }

// storeError is a failed request. It keeps none of the SDK's error, which may hold credentials.
type storeError struct {
	text           string
	absent, denied bool
}

func (e *storeError) Error() string { return e.text }

func isAbsent(err error) bool {
	e, ok := errors.AsType[*storeError](err)
	return ok && e.absent
}

func isDenied(err error) bool {
	e, ok := errors.AsType[*storeError](err)
	return ok && e.denied
}

// request is one try at something. It calls alive whenever data moves.
type request func(ctx context.Context, alive func()) error

// retry repeats a request until it succeeds, fails for good or runs out of tries.
func (s *store) retry(ctx context.Context, name string, patience time.Duration, do request) error {
	waits := &backoff.ExponentialBackOff{InitialInterval: firstWait, RandomizationFactor: 0.25, Multiplier: 2, MaxInterval: time.Minute}
	_, err := backoff.Retry(ctx, func() (struct{}, error) {
		err := try(ctx, patience, do)
		if err != nil && lasting(err) {
			err = backoff.Permanent(err)
		}
		return struct{}{}, err
	}, backoff.WithBackOff(waits), backoff.WithMaxTries(s.Retries+1), backoff.WithMaxElapsedTime(0),
		backoff.WithNotify(func(err error, wait time.Duration) {
			s.warn("%s: %s; trying again in %s", name, s.at.describe(err), wait.Round(time.Second))
		}))
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return ctx.Err()
	}
	return &storeError{fmt.Sprintf("%s: %s", s.at.child(name), s.at.describe(err)), absent(err), denied(err)}
}

func try(ctx context.Context, patience time.Duration, do request) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	watchdog := time.AfterFunc(patience, func() { cancel(fmt.Errorf("no answer for %s", patience.Round(time.Second))) })
	defer watchdog.Stop()
	err := do(ctx, func() { watchdog.Reset(patience) })
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

// watchedReader reports each read, and ends with its context, which reads of a file would not.
type watchedReader struct {
	ctx   context.Context
	from  io.Reader
	alive func()
}

func (r watchedReader) Read(p []byte) (int, error) {
	if err := r.ctx.Err(); err != nil {
		return 0, err
	}
	defer r.alive()
	return r.from.Read(p)
}

// read passes an object to use, from its start again on each try.
func (s *store) read(ctx context.Context, name string, use func(io.Reader) error) error {
	return s.retry(ctx, name, silence, func(ctx context.Context, alive func()) error {
		object, err := s.reader(ctx, name)
		if err != nil {
			return err
		}
		defer object.Close()
		return use(watchedReader{ctx, object, alive})
	})
}

func (s *store) reader(ctx context.Context, name string) (io.ReadCloser, error) {
	if s.at.url == nil {
		// fileblob refuses every key when its folder is the root of a drive or a share.
		return os.Open(filepath.Join(s.at.folder, name))
	}
	return s.bucket.NewReader(ctx, s.key(name), nil)
}

// maxJSONBytes is far above the checksums of a year's recording.
const maxJSONBytes = 256 << 20

func (s *store) readJSON(ctx context.Context, name string, into any) error {
	var data []byte
	err := s.read(ctx, name, func(r io.Reader) (err error) {
		data, err = io.ReadAll(io.LimitReader(r, maxJSONBytes+1))
		return err
	})
	if err != nil {
		return err
	}
	if len(data) > maxJSONBytes {
		return fmt.Errorf("%s is larger than the limit of %d bytes", s.at.child(name), maxJSONBytes)
	}
	if err := json.Unmarshal(data, into); err != nil {
		return fmt.Errorf("%s is damaged: %w", s.at.child(name), err)
	}
	return nil
}

// folders lists the folders directly in s.
func (s *store) folders(ctx context.Context) (names []string, err error) {
	if s.at.url == nil {
		// fileblob's listing passes over what it cannot read.
		entries, err := os.ReadDir(s.at.folder)
		for _, entry := range entries {
			if entry.IsDir() {
				names = append(names, entry.Name())
			}
		}
		return names, err
	}
	prefix := strings.TrimPrefix(s.prefix+"/", "/")
	err = s.retry(ctx, "", silence, func(ctx context.Context, alive func()) error {
		names = nil
		for objects := s.bucket.List(&blob.ListOptions{Prefix: prefix, Delimiter: "/"}); ; alive() {
			object, err := objects.Next(ctx)
			if err == io.EOF { //nolint:errorlint // A wrapped EOF is a broken connection.
				return nil
			} else if err != nil {
				return err
			}
			if object.IsDir {
				names = append(names, strings.TrimSuffix(strings.TrimPrefix(object.Key, prefix), "/"))
			}
		}
	})
	return names, err
}
