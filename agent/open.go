package agent

import (
	"archive/zip"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"leaktrace/internal/analyze"
	"leaktrace/internal/source/unpack"
	"leaktrace/trace"
)

const manifestName = "manifest.json"

// Opened is an open trace. Close it when done.
type Opened struct {
	*trace.Reader
	// scratch holds the trace if the argument was a file.
	scratch string
}

// Temporary is true if the trace lasts only until Close, so that changes to it would be lost.
func (o *Opened) Temporary() bool { return o.scratch != "" }

// Close removes a temporary trace.
func (o *Opened) Close() { _ = os.RemoveAll(o.scratch) }

// Open opens a trace folder, a zip of one, or any file that Import takes, which it imports with options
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

func (o *Opened) folder(ctx context.Context, paths []string, options Options) (_ string, err error) {
	if len(paths) != 1 {
		if o.scratch, err = os.MkdirTemp("", "leaktrace-"); err != nil {
			return "", err
		}
		options.Dir = o.scratch
		return o.scratch, Import(ctx, paths, options)
	}
	path := paths[0]
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, os.ErrNotExist):
		return "", fmt.Errorf("%s does not exist", path)
	case err != nil:
		return "", err
	case info.IsDir():
		return onlyTraceIn(path), nil
	case info.Name() == manifestName:
		return filepath.Dir(path), nil
	}
	if o.scratch, err = os.MkdirTemp("", "leaktrace-"); err != nil {
		return "", err
	}
	manifests := zippedManifests(path)
	switch len(manifests) {
	case 0:
		options.Dir = o.scratch
		return o.scratch, Import(ctx, []string{path}, options)
	case 1:
		contents, err := unpack.Zip(ctx, path, o.scratch)
		if err == nil && len(contents.Damage) > 0 {
			err = fmt.Errorf("%s: %s", path, contents.Damage[0])
		}
		return filepath.Join(o.scratch, filepath.Dir(manifests[0])), err
	}
	return "", fmt.Errorf("%s holds %d traces: unzip it and name one", path, len(manifests))
}

// onlyTraceIn looks one level down, since unzipping tends to add a folder around a trace.
func onlyTraceIn(dir string) string {
	isTrace := func(dir string) bool {
		_, err := os.Stat(filepath.Join(dir, manifestName))
		return err == nil
	}
	entries, _ := os.ReadDir(dir)
	entries = slices.DeleteFunc(entries, func(e os.DirEntry) bool { return !isTrace(filepath.Join(dir, e.Name())) })
	if len(entries) == 1 && !isTrace(dir) {
		return filepath.Join(dir, entries[0].Name())
	}
	return dir
}

func zippedManifests(path string) []string {
	archive, _ := zip.OpenReader(path)
	if archive == nil {
		return nil
	}
	defer archive.Close()
	var names []string
	for _, entry := range archive.File {
		if name := strings.ReplaceAll(entry.Name, `\`, "/"); filepath.IsLocal(name) && filepath.Base(name) == manifestName {
			names = append(names, name)
		}
	}
	return names
}
