package upload

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"leaktrace/trace"
)

// Result describes the transfer of one trace.
type Result struct {
	// Path is where the trace now is: a folder, or a URL without credentials.
	Path string
	// Files and Bytes count what was copied. Present counts the files that were there already.
	Files, Present int
	Bytes          int64
	// Whole is false if the trace has no manifest yet, since its recording or its upload has not ended.
	Whole bool
}

func (r *Result) count(sum checksum, copied bool) {
	if copied {
		r.Files++
		r.Bytes += sum.Size
	} else {
		r.Present++
	}
}

// Upload sends to URL/TRACE_ID whatever of a trace is not there yet.
// Of a trace that is still being recorded, it sends the closed parts and no manifest.
func Upload(ctx context.Context, r *trace.Reader, to Location, options Options) (Result, error) {
	u := newUploader(r.Dir(), to, options)
	defer u.close()
	return u.finish(ctx, r)
}

// uploader sends one trace, and remembers what it has sent.
type uploader struct {
	dir     string
	to      Location
	options Options
	store   *store

	mu     sync.Mutex
	stored map[localFile]checksum
	result Result
}

func newUploader(dir string, to Location, options Options) *uploader {
	return &uploader{dir: dir, to: to, options: options, stored: map[localFile]checksum{}}
}

func (u *uploader) close() {
	if u.store != nil {
		u.store.close()
	}
}

// connect opens the trace's folder in the store, once.
func (u *uploader) connect(ctx context.Context, m trace.Manifest) error {
	if u.store != nil {
		return nil
	}
	if !safeFolderName(m.ID) {
		return fmt.Errorf("%s is damaged: its id %q cannot name a folder", filepath.Join(u.dir, manifestName), m.ID)
	}
	s, err := open(ctx, u.to.child(m.ID), true, u.options)
	if err != nil {
		return err
	}
	var earlier trace.Manifest
	err = s.readJSON(ctx, manifestName, &earlier)
	if err == nil && earlier.Redacted != (m.Redacted || u.options.Redactor != nil) {
		kind := map[bool]string{true: "a redacted", false: "an unredacted"}[earlier.Redacted]
		s.close()
		return fmt.Errorf("%s holds %s copy of this trace, which is never overwritten: choose another URL", s.at, kind)
	}
	// A damaged manifest is about to be replaced, and one that may not be read is no obstacle to writing.
	if e, failed := errors.AsType[*storeError](err); failed && !e.absent && !e.denied {
		s.close()
		return err
	}
	u.store, u.result.Path = s, s.at.String()
	return nil
}

func (u *uploader) finish(ctx context.Context, r *trace.Reader) (Result, error) {
	m := r.Manifest()
	if m.Parts == nil && !r.Recording() {
		return u.result, fmt.Errorf("the recording of %s was cut short, and it cannot be repaired there: copy it to a disk with room to write", u.dir)
	}
	files, err := listFiles(u.dir, u.options.Redactor == nil)
	if err != nil {
		return u.result, err
	}
	if err := u.connect(ctx, m); err != nil {
		return u.result, err
	}
	if err := u.sendAll(ctx, files, parallelFiles); err != nil || r.Recording() {
		return u.result, err
	}
	err = u.seal(ctx, m, files)
	u.result.Whole = err == nil
	return u.result, err
}

func (u *uploader) sendAll(ctx context.Context, files []localFile, parallel int) error {
	meter := meter{report: u.store.Progress}
	files = slices.DeleteFunc(slices.Clone(files), func(f localFile) bool { return u.stored[f] != checksum{} })
	for _, file := range files {
		meter.total += file.size
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallel)
	for _, file := range files {
		group.Go(func() error {
			sum, sent, err := u.send(ctx, file.name)
			if err != nil {
				return err
			}
			u.mu.Lock()
			defer u.mu.Unlock()
			u.stored[file] = sum
			u.result.count(sum, sent)
			meter.add(file.size)
			return nil
		})
	}
	return group.Wait()
}

func (u *uploader) send(ctx context.Context, name string) (sum checksum, sent bool, err error) {
	if err := ctx.Err(); err != nil {
		return sum, false, err
	}
	file, err := os.Open(filepath.Join(u.dir, name))
	if err != nil {
		return sum, false, err
	}
	defer file.Close()
	size, err := file.Seek(0, io.SeekEnd)
	if err != nil {
		return sum, false, err
	}
	if u.options.Redactor == nil {
		return u.store.put(ctx, name, io.NewSectionReader(file, 0, size))
	}
	redacted, err := os.CreateTemp("", "leaktrace-redacted-*")
	if err != nil {
		return sum, false, err
	}
	defer os.Remove(redacted.Name())
	defer redacted.Close()
	if err := u.options.Redactor.Part(redacted, path.Dir(name), file, size); err != nil {
		return sum, false, fmt.Errorf("redacting %s: %w", file.Name(), err)
	}
	if size, err = redacted.Seek(0, io.SeekEnd); err != nil {
		return sum, false, err
	}
	return u.store.put(ctx, name, io.NewSectionReader(redacted, 0, size))
}

// seal sends the checksums and then the manifest, whose arrival declares the trace whole.
func (u *uploader) seal(ctx context.Context, m trace.Manifest, files []localFile) error {
	manifest, err := os.ReadFile(filepath.Join(u.dir, manifestName))
	if u.options.Redactor != nil {
		manifest, err = json.MarshalIndent(u.options.Redactor.Manifest(m), "", "  ")
	}
	if err != nil {
		return err
	}
	sums := checksums{}
	sums[manifestName], _ = copyAndSum(io.Discard, bytes.NewReader(manifest))
	for _, file := range files {
		sums[file.name] = u.stored[file]
	}
	put := func(name string, data []byte) error {
		sum, sent, err := u.store.put(ctx, name, io.NewSectionReader(bytes.NewReader(data), 0, int64(len(data))))
		if err == nil {
			u.result.count(sum, sent)
		}
		return err
	}
	if err := put(checksumsName, sums.encode()); err != nil {
		return err
	}
	return put(manifestName, manifest)
}

// meter sums the progress of one trace.
type meter struct {
	done, total int64
	report      func(done, total int64)
}

func (m *meter) add(bytes int64) {
	if m.done += bytes; m.report != nil {
		m.report(m.done, m.total)
	}
}
