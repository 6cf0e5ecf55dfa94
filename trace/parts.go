package trace

import (
	"errors"
	"io"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"

	"leaktrace/internal/safe/atomicfile"
	"leaktrace/trace/internal/layout"
)

// makePart turns segments, perhaps none, into one part.
func makePart(folder layout.Folder, t tableType, number int, segments []layout.Segment) error {
	paths := make([]string, len(segments))
	for i, s := range segments {
		paths[i] = folder.Path(s)
	}
	if len(paths) == 1 {
		return atomicfile.Rename(paths[0], folder.Part(t.name, number))
	}
	err := atomicfile.WriteFile(folder.Part(t.name, number), func(w io.Writer) error { return t.merge(w, paths) })
	if err == nil {
		removeSegments(folder, segments)
	}
	return err
}

// removeSegments ignores failure: readers already know these files for obsolete by their names.
func removeSegments(folder layout.Folder, segments []layout.Segment) {
	for _, s := range segments {
		_ = os.Remove(folder.Path(s))
	}
}

// finish ends a trace, after a clean stop and after a crash alike, and releases its lock.
// Every step can be repeated, so a crash in here is recovered too.
func finish(folder layout.Folder, lock *flock.Flock) error {
	if err := errors.Join(emptyJournal(folder), lock.Close()); err != nil {
		return err
	}
	// The manifest now lists the parts, so a journal that cannot be removed is only litter.
	entries, _ := os.ReadDir(folder.Journal())
	for _, entry := range entries {
		_ = os.Remove(filepath.Join(folder.Journal(), entry.Name()))
	}
	_ = os.Remove(folder.Journal())
	return nil
}

func emptyJournal(folder layout.Folder) error {
	m, err := readManifest(folder)
	if err != nil || m.Parts != nil {
		return err
	}
	segments, err := folder.Segments(m.Checkpoint)
	if err != nil {
		return err
	}
	m.Parts = map[string]int{}
	for _, t := range recordedTables {
		parts := folder.Parts(t.name)
		final, provisional := unstored(segments, t.name, parts)
		for _, group := range [][]layout.Segment{final, provisional} {
			// A table with no rows at all still gets one part, so that every query finds its columns.
			if len(group) == 0 && (parts > 0 || len(provisional) > 0) {
				continue
			}
			parts++
			if err := makePart(folder, t, parts, group); err != nil {
				return err
			}
		}
		m.Parts[t.name] = parts
	}
	return writeManifest(folder, m)
}

// unstored picks the segments of a table whose rows are in none of its parts.
func unstored(segments []layout.Segment, table string, parts int) (final, provisional []layout.Segment) {
	for _, s := range segments {
		switch {
		case s.Table != table:
		case s.Part == layout.Provisional:
			provisional = append(provisional, s)
		case s.Part > parts:
			final = append(final, s)
		}
	}
	return final, provisional
}
