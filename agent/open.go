package agent

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"leaktrace/internal/analyze"
	"leaktrace/internal/safe/scratch"
	"leaktrace/trace"
)

const manifestName = "manifest.json"

// Opened is an open trace. Close it when done.
type Opened struct {
	*trace.Reader
	// files is set if the arguments were files, and holds the trace.
	files *inputs
}

// Temporary is true if the trace lasts only until Close, so that changes to it would be lost.
func (o *Opened) Temporary() bool { return o.files != nil }

// Close removes a temporary trace.
func (o *Opened) Close() {
	if o.files != nil {
		o.files.close()
	}
}

// Open opens a trace folder, an archive of one, or any file that Import takes, which it imports with options
// into a temporary folder. A trace whose recorder crashed is finished first.
func Open(ctx context.Context, path string, options Options) (*Opened, error) {
	return OpenAll(ctx, []string{path}, options)
}

// OpenAll is Open for one path, and imports several as one trace, such as the heap dumps of one process.
func OpenAll(ctx context.Context, paths []string, options Options) (*Opened, error) {
	o := new(Opened)
	dir, err := o.folder(ctx, paths, options)
	if err == nil {
		o.Reader, err = trace.Open(dir)
	}
	if err != nil {
		o.Close()
		return nil, err
	}
	imported := o.Temporary() && options.Derive != nil
	if !imported && !o.Recording() && !analyze.Saved(o.Reader) {
		// Only SQL needs the derived tables, so a read-only or full disk must not stop a report.
		if err := analyze.Derive(ctx, o.Reader); err != nil && options.Warn != nil {
			options.Warn("The stacks and findings tables could not be written: " + err.Error())
		}
	}
	return o, nil
}

func (o *Opened) folder(ctx context.Context, paths []string, options Options) (string, error) {
	if len(paths) == 1 {
		switch info, err := os.Stat(paths[0]); {
		case errors.Is(err, os.ErrNotExist):
			return "", fmt.Errorf("%s does not exist", paths[0])
		case err != nil:
			return "", err
		case info.IsDir():
			return onlyTraceIn(paths[0]), nil
		case info.Name() == manifestName:
			return filepath.Dir(paths[0]), nil
		}
	}
	in := newInputs()
	o.files = in
	switch err := in.addAll(ctx, paths); {
	case err != nil:
		return "", err
	case len(in.stored) == 0 || len(paths) > 1:
	case len(in.stored) > 1:
		return "", fmt.Errorf("%s holds %d traces: unzip it and name one", paths[0], len(in.stored))
	case len(in.damage) > 0:
		return "", fmt.Errorf("%s: %s", paths[0], in.damage[0])
	default:
		return in.stored[0], nil
	}
	dir, err := scratch.Dir()
	if err != nil {
		return "", err
	}
	in.scratch, options.Dir = append(in.scratch, dir), dir
	err = in.importWith(ctx, options)
	// A report can take long, and a large archive fills the disk meanwhile.
	for _, unpacked := range in.scratch[:len(in.scratch)-1] {
		scratch.Remove(unpacked)
	}
	return dir, err
}

// onlyTraceIn looks one level down, since unzipping tends to add a folder around a trace.
func onlyTraceIn(dir string) string {
	if trace.Exists(dir) {
		return dir
	}
	entries, _ := os.ReadDir(dir)
	if entries = slices.DeleteFunc(entries, func(e os.DirEntry) bool { return !trace.Exists(filepath.Join(dir, e.Name())) }); len(entries) == 1 {
		return filepath.Join(dir, entries[0].Name())
	}
	return dir
}
