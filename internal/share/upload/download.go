package upload

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"leaktrace/internal/safe/atomicfile"
	"leaktrace/internal/safe/plain"
	"leaktrace/internal/safe/private"
	"leaktrace/internal/share/fleet"
	"leaktrace/trace"
)

// Download fetches the trace at a Location into dir, or each trace under it into dir/TRACE_ID, and tells each of them.
// An empty dir stands for the trace's id, or for "traces". It adds to an earlier download, and refuses any other folder
// that holds anything. A damaged trace does not keep the others from being fetched.
func Download(ctx context.Context, from Location, dir string, options Options, each func(Result)) error {
	s, err := open(ctx, from, options)
	if err != nil {
		return err
	}
	var m trace.Manifest
	if err := s.readJSON(ctx, manifestName, &m); isAbsent(err) {
		return downloadAll(ctx, s, cmp.Or(dir, "traces"), each)
	} else if err != nil {
		return err
	}
	if !options.Filter.Chooses(m.Start, m.Labels) {
		return fmt.Errorf("%s does not match %s", from, options.Filter)
	}
	if dir == "" && !safeFolderName(m.ID) {
		return fmt.Errorf("%s is damaged: its id %q cannot name a folder", from.child(manifestName), m.ID)
	}
	return downloadTrace(ctx, s, cmp.Or(dir, m.ID), each)
}

func downloadAll(ctx context.Context, s *store, dir string, each func(Result)) error {
	names, _, err := s.list(ctx)
	if err != nil {
		return err
	}
	if slices.Contains(names, "processes") || slices.Contains(names, "handle_events") {
		return fmt.Errorf("%s has no %s yet: its recording or its upload has not ended", s.at, manifestName)
	}
	if err := checkCollection(dir); err != nil {
		return err
	}
	if names, err = mayBeChosen(ctx, s, names); err != nil {
		return err
	}
	var failures []error
	whole := 0
	for _, name := range names {
		if !safeFolderName(name) {
			s.warn("skipped %q, which cannot name a folder", name)
			continue
		}
		manifest, err := s.sub(name).readAll(ctx, manifestName)
		if isAbsent(err) {
			each(Result{Path: s.at.child(name).String()})
			continue
		}
		if err != nil && !isDenied(err) {
			// The store has stopped answering, and would for every other trace.
			return errors.Join(append(failures, err)...)
		}
		// The checksums tell of a manifest that is damaged.
		var m trace.Manifest
		if json.Unmarshal(plain.Decode(manifest), &m) == nil && !s.Filter.Chooses(m.Start, m.Labels) {
			continue
		}
		whole++
		failures = append(failures, downloadTrace(ctx, s.sub(name), filepath.Join(dir, name), each))
	}
	if whole == 0 && !s.Filter.ChoosesAll() {
		return fmt.Errorf("no trace in %s matches %s", s.at, s.Filter)
	} else if whole == 0 {
		return fmt.Errorf("%s holds no whole trace: give the URL that upload was given, or wait for the upload to end", s.at)
	}
	return errors.Join(failures...)
}

// mayBeChosen leaves out the folders that are no traces, and the traces whose summaries show that the filter does not choose them.
func mayBeChosen(ctx context.Context, s *store, names []string) (kept []string, err error) {
	names = slices.DeleteFunc(names, func(name string) bool { return name == fleet.Folder })
	if s.Filter.ChoosesAll() {
		return names, nil
	}
	catalog, err := fleet.OpenCatalog(summaryReader{ctx, s})
	if err != nil {
		return nil, err
	}
	for _, name := range names {
		chosen := true
		if catalog.Has(name) {
			if chosen, err = catalog.Chooses(s.Filter, name); err != nil {
				return nil, err
			}
		}
		if chosen {
			kept = append(kept, name)
		}
	}
	return kept, nil
}

// checkCollection accepts a folder that is absent, is empty or holds an earlier download.
func checkCollection(dir string) error {
	entries, err := private.Entries(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil || len(entries) == 0 {
		return err
	}
	for _, entry := range entries {
		if readChecksums(filepath.Join(dir, entry.Name())) != nil {
			return nil
		}
	}
	return fmt.Errorf("%s holds something other than downloaded traces: choose another folder with -o", dir)
}

// readChecksums returns the list that a download left in dir, or nil.
func readChecksums(dir string) checksums {
	var sums checksums
	if data, err := os.ReadFile(filepath.Join(dir, checksumsName)); err != nil || json.Unmarshal(plain.Decode(data), &sums) != nil {
		return nil
	}
	return sums
}

// download is the fetching of one trace.
type download struct {
	store *store
	dir   string
	// earlier is what the last download into dir was to fetch, and sums what this one is.
	earlier, sums checksums

	mu     sync.Mutex
	meter  meter
	result Result
}

func downloadTrace(ctx context.Context, s *store, dir string, each func(Result)) error {
	d := &download{store: s, dir: dir, earlier: readChecksums(dir), meter: meter{report: s.Progress}, result: Result{Path: dir, Whole: true}}
	if err := s.readJSON(ctx, checksumsName, &d.sums); isAbsent(err) {
		return fmt.Errorf("%s has no %s, so it cannot be checked: put traces there with leaktrace upload", s.at, checksumsName)
	} else if err != nil {
		return err
	}
	if err := d.sums.check(); err != nil {
		return fmt.Errorf("%s is damaged: %w", s.at.child(checksumsName), err)
	}
	// The list goes first, to mark the folder as this trace's. Only this trace has this manifest.
	if d.earlier[manifestName].SHA256 == "" || d.earlier[manifestName] != d.sums[manifestName] {
		if err := private.NewFolder(dir); err != nil {
			return err
		}
		if err := d.saveChecksums(); err != nil {
			return err
		}
	}
	if err := d.fetchAll(ctx); err != nil {
		return err
	}
	each(d.result)
	return nil
}

func (d *download) saveChecksums() error {
	return writeFile(filepath.Join(d.dir, checksumsName), func(w io.Writer) error {
		_, err := w.Write(d.sums.encode())
		return err
	})
}

func (d *download) fetchAll(ctx context.Context) error {
	for _, sum := range d.sums {
		d.meter.total += sum.Size
	}
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(parallelFiles)
	for name := range d.sums {
		if name != manifestName {
			group.Go(func() error { return d.fetch(groupCtx, name) })
		}
	}
	if err := group.Wait(); err != nil {
		return err
	}
	if d.earlier != nil && !maps.Equal(d.earlier, d.sums) {
		if err := d.saveChecksums(); err != nil {
			return err
		}
	}
	return d.fetch(ctx, manifestName)
}

func (d *download) fetch(ctx context.Context, name string) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	path, want := filepath.Join(d.dir, name), d.sums[name]
	have, err := sumFile(path)
	needed := errors.Is(err, fs.ErrNotExist) || err == nil && have != want && have == d.earlier[name]
	switch {
	case needed:
		err = d.copy(ctx, name, path)
	case err == nil && have != want:
		d.store.warn("%s was changed after it was downloaded, and is kept: delete it to fetch it again", path)
	}
	if err != nil {
		return err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.result.count(want, needed)
	d.meter.add(want.Size)
	return nil
}

func (d *download) copy(ctx context.Context, name, path string) error {
	want := d.sums[name]
	return d.store.read(ctx, name, func(object io.Reader) error {
		return writeFile(path, func(w io.Writer) error {
			have, err := copyAndSum(w, io.LimitReader(object, want.Size+1))
			if err == nil && have != want {
				return errMismatch
			}
			return err
		})
	})
}

var errMismatch = errors.New("it does not match its checksum: if the trace is not being uploaded again just now, delete this file there and upload again")

func sumFile(path string) (checksum, error) {
	file, err := os.Open(path)
	if err != nil {
		return checksum{}, err
	}
	defer file.Close()
	return copyAndSum(io.Discard, file)
}

func writeFile(path string, write func(io.Writer) error) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	return atomicfile.Replace(path, 0o600, write)
}
