package query

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// Find returns the trace folders in dir, at any depth, or dir itself if it is one.
// skipped lists what a user might have expected to count: parts without a manifest, and files not yet imported.
func Find(dir string) (traces, skipped []string, err error) {
	if holds(dir, "manifest.json") {
		return []string{dir}, nil, nil
	}
	if slices.ContainsFunc(tables, func(t storedTable) bool { return holds(dir, t.name, "part-000001.parquet") }) {
		return nil, []string{dir + " has no manifest.json, as when its upload has not finished"}, nil
	}
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		path := filepath.Join(dir, entry.Name())
		switch {
		case strings.HasPrefix(entry.Name(), "."):
		// A link is followed only to a trace, so no loop can form.
		case entry.IsDir() || holds(path, "manifest.json"):
			more, moreSkipped, err := Find(path)
			if err != nil {
				return nil, nil, err
			}
			traces, skipped = append(traces, more...), append(skipped, moreSkipped...)
		case slices.Contains([]string{".etl", ".nettrace", ".zip"}, strings.ToLower(filepath.Ext(path))):
			skipped = append(skipped, path+" is a file, which is read only if it is named as a PATH")
		}
	}
	return traces, skipped, err
}

func holds(elements ...string) bool {
	_, err := os.Stat(filepath.Join(elements...))
	return err == nil
}
