package upload

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"leaktrace/internal/safe/scratch"
	"leaktrace/internal/share/fleet"
	"leaktrace/internal/share/pack"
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
	return newUploader(r.Dir(), to, options).finish(ctx, r)
}

// uploader sends one trace, and remembers what it has sent.
type uploader struct {
	dir     string
	to      Location
	options Options
	// root is the whole store, and store the trace's folder in it.
	root, store *store
	// receipts is set if the store may not be read.
	receipts *receipts

	mu     sync.Mutex
	stored map[pack.File]checksum
	result Result
}

func newUploader(dir string, to Location, options Options) *uploader {
	return &uploader{dir: dir, to: to, options: options, stored: map[pack.File]checksum{}}
}

// connect opens the trace's folder in the store, once.
func (u *uploader) connect(ctx context.Context, m trace.Manifest) error {
	if u.store != nil {
		return nil
	}
	if !safeFolderName(m.ID) || m.ID == fleet.Folder {
		return fmt.Errorf("%s is damaged: its id %q cannot name a folder", filepath.Join(u.dir, manifestName), m.ID)
	}
	// Made now, so that a recording hears of a folder that cannot be written before its first part closes.
	if u.to.url == nil {
		if err := os.MkdirAll(u.to.folder, 0o777); err != nil {
			return fmt.Errorf("%s: %s", u.to, u.to.describe(err))
		}
	}
	root, err := open(ctx, u.to, u.options)
	if err != nil {
		return err
	}
	s := root.sub(m.ID)
	if err := u.checkKind(ctx, s, m); err != nil {
		return err
	}
	u.root, u.store, u.result.Path = root, s, s.at.String()
	return nil
}

func (u *uploader) finish(ctx context.Context, r *trace.Reader) (Result, error) {
	m := r.Manifest()
	if m.Parts == nil && !r.Recording() {
		return u.result, fmt.Errorf("the recording of %s was cut short, and it cannot be repaired there: copy it to a disk with room to write", u.dir)
	}
	files, err := pack.Files(u.dir, u.options.Redactor == nil)
	if err != nil {
		return u.result, err
	}
	if err := u.connect(ctx, m); err != nil {
		return u.result, err
	}
	// Where the store may not be read, a refused first file is what shows another copy, and must be the only one tried.
	parts := slices.DeleteFunc(slices.Clone(files), func(f pack.File) bool { return !f.IsPart() })
	if u.receipts != nil {
		if err := u.sendAll(ctx, parts, 1); err != nil {
			return u.result, err
		}
	}
	if err := u.sendAll(ctx, files, parallelFiles); err != nil || r.Recording() {
		return u.result, err
	}
	err = u.seal(ctx, r, files)
	u.result.Whole = err == nil
	return u.result, err
}

func (u *uploader) sendAll(ctx context.Context, files []pack.File, parallel int) error {
	meter := meter{report: u.store.Progress}
	files = slices.DeleteFunc(slices.Clone(files), func(f pack.File) bool { return u.stored[f] != checksum{} })
	for _, file := range files {
		meter.total += file.Size
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallel)
	for _, file := range files {
		group.Go(func() error {
			sum, sent, err := u.send(ctx, file.Name)
			if err != nil {
				return err
			}
			u.mu.Lock()
			defer u.mu.Unlock()
			u.stored[file] = sum
			u.result.count(sum, sent)
			meter.add(file.Size)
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
		return u.put(ctx, name, io.NewSectionReader(file, 0, size))
	}
	dir, err := scratch.Dir()
	if err != nil {
		return sum, false, err
	}
	defer scratch.Remove(dir)
	redacted, err := os.Create(filepath.Join(dir, "part"))
	if err != nil {
		return sum, false, err
	}
	defer redacted.Close()
	if err := u.options.Redactor.Part(redacted, path.Dir(name), file, size); err != nil {
		return sum, false, fmt.Errorf("redacting %s: %w", file.Name(), err)
	}
	if size, err = redacted.Seek(0, io.SeekEnd); err != nil {
		return sum, false, err
	}
	return u.put(ctx, name, io.NewSectionReader(redacted, 0, size))
}

// put stores content under name, unless the store has it already.
func (u *uploader) put(ctx context.Context, name string, content *io.SectionReader) (sum checksum, sent bool, err error) {
	o, err := prepare(ctx, name, content)
	if err != nil {
		return sum, false, err
	}
	sent, err = u.putInto(ctx, u.store, o)
	return o.checksum, sent, err
}

func (u *uploader) putInto(ctx context.Context, s *store, o outgoing) (sent bool, err error) {
	if held, err := s.holds(ctx, o.name, o.checksum); held || err != nil {
		return false, err
	}
	if u.receipts != nil {
		return u.receipts.write(ctx, s, o)
	}
	err = s.write(ctx, o)
	return err == nil, err
}

// seal sends the reports, the summaries, the checksums and then the manifest, whose arrival declares the trace whole.
func (u *uploader) seal(ctx context.Context, r *trace.Reader, files []pack.File) error {
	manifest, err := os.ReadFile(filepath.Join(u.dir, manifestName))
	if u.options.Redactor != nil {
		manifest, err = json.MarshalIndent(u.options.Redactor.Manifest(r.Manifest()), "", "  ")
	}
	if err != nil {
		return err
	}
	sums := checksums{}
	sums[manifestName] = sumOf(manifest)
	for _, file := range files {
		sums[file.Name] = u.stored[file]
	}
	put := func(name string, data []byte) error {
		sum, sent, err := u.put(ctx, name, inMemory(data))
		if err == nil {
			u.result.count(sum, sent)
		}
		return err
	}
	for name, report := range u.options.Reports {
		sums[name] = sumOf(report)
		if err := put(name, report); err != nil {
			return err
		}
	}
	if err := u.summarize(ctx, r, sums); err != nil {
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
