package upload

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v5"

	"leaktrace/internal/safe/plain"
	"leaktrace/internal/share/fleet"
	"leaktrace/internal/share/redact"
)

// Options adjusts a transfer. Its functions may be nil, and may be called from several goroutines at once.
type Options struct {
	// Redactor, if set, makes an upload send a redacted copy.
	Redactor *redact.Redactor
	// Reports are files that an upload stores beside the trace's own, by name. They are sent as they are.
	Reports map[string][]byte
	// Filter chooses the traces that a download fetches.
	Filter fleet.Filter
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
	bucket bucket
	prefix string
}

func open(ctx context.Context, at Location, options Options) (*store, error) {
	b, folder, err := openBucket(ctx, at)
	if err != nil {
		return nil, fmt.Errorf("%s: %s", at, at.describe(err))
	}
	return &store{options, at, b, strings.Trim(folder, "/")}, nil
}

// sub is a folder of s.
func (s *store) sub(name string) *store {
	return &store{s.Options, s.at.child(name), s.bucket, s.key(name)}
}

func (s *store) key(name string) string { return path.Join(s.prefix, name) }

// storeError is a failed request. It keeps none of the SDK's error, which may hold credentials.
type storeError struct {
	text                  string
	status                int
	absent, denied, taken bool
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
	status, _ := refusalIn(err)
	return &storeError{fmt.Sprintf("%s: %s", s.at.child(name), s.at.describe(err)), status, absent(err), denied(err), taken(err)}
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
		object, err := s.bucket.get(ctx, s.key(name))
		if err != nil {
			return err
		}
		defer object.Close()
		return use(watchedReader{ctx, object, alive})
	})
}

// maxReadBytes is far above the checksums of a year's recording, and the summaries of a day.
const maxReadBytes = 256 << 20

func (s *store) readAll(ctx context.Context, name string) (data []byte, err error) {
	err = s.read(ctx, name, func(r io.Reader) (err error) {
		data, err = io.ReadAll(io.LimitReader(r, maxReadBytes+1))
		return err
	})
	if err == nil && len(data) > maxReadBytes {
		return nil, fmt.Errorf("%s is larger than the limit of %d bytes", s.at.child(name), maxReadBytes)
	}
	return data, err
}

func (s *store) readJSON(ctx context.Context, name string, into any) error {
	data, err := s.readAll(ctx, name)
	if err != nil {
		return err
	}
	if err := json.Unmarshal(plain.Decode(data), into); err != nil {
		return fmt.Errorf("%s is damaged: %w", s.at.child(name), err)
	}
	return nil
}

// list returns the names of the folders and the files directly in s.
func (s *store) list(ctx context.Context) (folders, files []string, err error) {
	for page, more := "", true; more && err == nil; more = page != "" {
		err = s.retry(ctx, "", silence, func(ctx context.Context, _ func()) error {
			l, err := s.bucket.list(ctx, strings.TrimPrefix(s.prefix+"/", "/"), page)
			if err != nil {
				return err
			}
			for _, key := range l.folders {
				folders = append(folders, path.Base(key))
			}
			for _, key := range l.files {
				files = append(files, path.Base(key))
			}
			page = l.next
			return nil
		})
	}
	return folders, files, err
}

// remove does not mind if the file has already gone.
func (s *store) remove(ctx context.Context, name string) error {
	err := s.retry(ctx, name, silence, func(ctx context.Context, _ func()) error { return s.bucket.remove(ctx, s.key(name)) })
	if isAbsent(err) {
		return nil
	}
	return err
}
