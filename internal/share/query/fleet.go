package query

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"unicode/utf8"

	"leaktrace/internal/analyze"
	"leaktrace/internal/safe/scratch"
	"leaktrace/internal/share/fleet"
	"leaktrace/internal/share/views"
	"leaktrace/trace"
)

// Fleet is the distinct traces that some paths hold. Close it when done.
type Fleet struct {
	// Open opens one TRACE, and Warn receives whatever limits an answer.
	Open   func(path string) (Opened, error)
	Warn   func(message string)
	Filter fleet.Filter

	named  []os.FileInfo
	traces []member
	// places holds the position in traces of each id.
	places map[string]int
	stores []store
	// storesOpened counts the stores whose traces are in traces.
	storesOpened int
	warned       bool
	scratch      []string
}

// Opened is a trace that may have been imported or unpacked for the occasion.
type Opened struct {
	*trace.Reader
	// Temporary is true if Close removes the trace.
	Temporary bool
	Close     func()
}

type member struct {
	Opened
	path string
}

// stored is true if SQL can read all of the trace where it lies.
func (m member) stored() bool {
	manifest, _ := os.ReadFile(filepath.Join(m.Dir(), "manifest.json"))
	return m.Manifest().Parts != nil && analyze.Saved(m.Reader) && utf8.Valid(manifest)
}

// Add adds the traces that the paths name or hold.
func (f *Fleet) Add(paths []string) error {
	for _, path := range paths {
		if err := f.add(path); err != nil {
			return err
		}
	}
	return nil
}

func (f *Fleet) add(path string) error {
	paths, stores := []string{path}, len(f.stores)
	// Open says what is wrong with a path that cannot be read.
	if info, err := os.Stat(path); err == nil {
		if slices.ContainsFunc(f.named, func(other os.FileInfo) bool { return os.SameFile(info, other) }) {
			return nil
		}
		if f.named = append(f.named, info); info.IsDir() {
			if paths, err = f.find(path); err != nil {
				return err
			}
		}
	}
	if len(paths) == 0 && len(f.stores) == stores {
		return fmt.Errorf("%s holds no trace: name a folder that record, import or download made", path)
	}
	for _, path := range paths {
		if err := f.open(path); err != nil {
			return err
		}
	}
	return nil
}

func (f *Fleet) open(path string) error {
	opened, err := f.Open(path)
	switch {
	case err != nil:
		return err
	case f.Filter.Chooses(opened.Manifest().Start, opened.Manifest().Labels):
		f.admit(member{opened, path})
	default:
		opened.Close()
	}
	return nil
}

// admit keeps one copy of each trace: the first, unless another was taken later in the recording.
func (f *Fleet) admit(m member) {
	i, known := f.places[m.Manifest().ID]
	if !known {
		if f.places == nil {
			f.places = map[string]int{}
		}
		f.places[m.Manifest().ID] = len(f.traces)
		f.traces = append(f.traces, m)
		return
	}
	if m.Manifest().Checkpoint > f.traces[i].Manifest().Checkpoint {
		m, f.traces[i] = f.traces[i], m
	}
	f.Warn(fmt.Sprintf("%s is the same trace as %s, and is left out.", m.path, f.traces[i].path))
	m.Close()
}

// filesFor finds what some views read, and no more.
func (f *Fleet) filesFor(ctx context.Context, wanted views.Set) (files views.Local, err error) {
	files.Filter = f.Filter
	if wanted.ReadsTraces() {
		if files.Traces, err = f.wholeFolders(ctx); err != nil {
			return files, err
		}
	}
	if wanted.ReadsSummaries() {
		files.Partitions, err = f.partitions(ctx)
	}
	f.warnOfDoubts()
	return files, err
}

// wholeFolders returns a folder for each trace, in which every row is in a part. Some may last only until Close.
func (f *Fleet) wholeFolders(ctx context.Context) ([]string, error) {
	return f.folders(func(m member) (string, error) {
		if m.stored() {
			return m.Dir(), nil
		}
		dir, err := scratch.Dir()
		if err != nil {
			return "", err
		}
		f.scratch = append(f.scratch, dir)
		return dir, copyTrace(ctx, m.Reader, dir)
	})
}

// LastingFolders returns a folder for each trace, for SQL that runs after Close. It refuses a trace that would need a copy.
func (f *Fleet) LastingFolders() ([]string, error) {
	defer f.warnOfDoubts()
	return f.folders(func(m member) (string, error) {
		switch {
		case m.Temporary:
			return "", fmt.Errorf("%s is a file, and views need a folder: import or unzip it first", m.path)
		case m.Recording():
			return "", fmt.Errorf("%s is still being recorded, so other tools cannot see all of it: stop the recording, or use --sql", m.path)
		case !m.stored():
			return "", fmt.Errorf("%s cannot be finished where it lies, or its manifest is not UTF-8: copy it to a writable disk, or use --sql", m.path)
		}
		return m.Dir(), nil
	})
}

func (f *Fleet) folders(folderOf func(member) (string, error)) ([]string, error) {
	if err := f.openChosen(); err != nil {
		return nil, err
	} else if len(f.traces) == 0 {
		return nil, f.errNoTrace()
	}
	var folders []string
	for _, m := range f.traces {
		folder, err := folderOf(m)
		if err == nil {
			folder, err = filepath.Abs(folder)
		}
		if err != nil {
			return nil, err
		}
		folders = append(folders, folder)
	}
	return folders, nil
}

func (f *Fleet) warnOfDoubts() {
	var doubtful []string
	for _, m := range f.traces {
		if manifest := m.Manifest(); !manifest.Complete || manifest.LostEvents+manifest.LostBuffers > 0 {
			doubtful = append(doubtful, m.path)
		}
	}
	if len(doubtful) > 1 {
		doubtful[0] = fmt.Sprintf("each of %d traces", len(doubtful))
	}
	if len(doubtful) > 0 && !f.warned {
		f.warned = true
		f.Warn("Counts may be wrong: " + doubtful[0] + " is incomplete or lost events. See the view `traces`.")
	}
}

// copyTrace stores in dir what r holds, journal included, as a finished trace.
func copyTrace(ctx context.Context, r *trace.Reader, dir string) error {
	if err := r.CopyTo(ctx, dir); err != nil {
		return err
	}
	copied, err := trace.Open(dir)
	if err != nil {
		return err
	}
	return analyze.Derive(ctx, copied)
}

// Close removes the temporary traces.
func (f *Fleet) Close() {
	for _, m := range f.traces {
		m.Close()
	}
	for _, dir := range f.scratch {
		scratch.Remove(dir)
	}
}
