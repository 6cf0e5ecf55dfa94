package query

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"leaktrace/internal/share/fleet"
	"leaktrace/trace"
)

// find returns the trace folders in dir, at any depth, or dir itself if it is one. It leaves those that
// have summaries to their store, which it notes. It warns of what a user might have expected to count.
func (f *Fleet) find(dir string) ([]string, error) {
	if trace.Exists(dir) {
		return []string{dir}, nil
	}
	if slices.ContainsFunc(trace.Tables(), func(t trace.Table) bool { return holds(dir, t.Name, "part-000001.parquet") }) {
		f.Warn(dir + " is left out: it has no manifest.json, as when an upload has not finished.")
		return nil, nil
	}
	s, err := openStore(dir)
	if err != nil {
		return nil, err
	}
	isStore := len(s.IDs()) > 0
	if isStore {
		f.stores = append(f.stores, s)
	}
	entries, err := os.ReadDir(dir)
	var traces []string
	for _, entry := range entries {
		path := filepath.Join(dir, entry.Name())
		switch {
		case strings.HasPrefix(entry.Name(), "."), s.Has(entry.Name()), isStore && entry.Name() == fleet.Folder:
		// A link is followed only to a trace, so no loop can form.
		case entry.IsDir() || trace.Exists(path):
			more, err := f.find(path)
			if err != nil {
				return nil, err
			}
			traces = append(traces, more...)
		case slices.Contains([]string{".etl", ".nettrace", ".gcdump", ".zip", ".gz", ".tgz"}, strings.ToLower(filepath.Ext(path))):
			f.Warn(path + " is left out: a file is read only if it is named as a PATH.")
		}
	}
	return traces, err
}

func holds(elements ...string) bool {
	_, err := os.Stat(filepath.Join(elements...))
	return err == nil
}
