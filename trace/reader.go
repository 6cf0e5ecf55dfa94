package trace

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/gofrs/flock"

	"leaktrace/internal/safe/atomicfile"
	"leaktrace/trace/internal/layout"
)

// Reader is a trace as it stood when opened. It holds no file open and is safe for concurrent use.
type Reader struct {
	folder    layout.Folder
	manifest  Manifest
	recording bool
	parts     map[string]int
	// journal holds the segments' bytes, since a running recording soon removes the files.
	journal map[string][][]byte
}

// lockPatience is there because the lock can outlive a killed recorder: a child that was being started holds it until exec.
const lockPatience = 250 * time.Millisecond

// Open opens a trace, finished or still being recorded. If its recorder crashed, Open first turns
// the journal into parts; where it cannot, as on a full or read-only disk, it reads the journal in place.
// It takes a quarter of a second to be sure that a recording is still running.
func Open(dir string) (*Reader, error) {
	folder := layout.Folder(dir)
	m, err := readManifest(folder)
	if err != nil {
		return nil, err
	}
	recording := false
	if m.Parts == nil {
		lock := flock.New(folder.Lock())
		ctx, cancel := context.WithTimeout(context.Background(), lockPatience)
		defer cancel()
		if free, err := lock.TryLockContext(ctx, lockPatience/10); free {
			_ = finish(folder, lock)
		} else {
			recording = errors.Is(err, context.DeadlineExceeded)
		}
	}
	const attempts = 20
	for range attempts {
		r := &Reader{folder: folder, recording: recording}
		if steady, err := r.load(); steady || err != nil {
			return r, err
		}
	}
	return nil, fmt.Errorf("%s changes faster than it can be read: try again", dir)
}

// load reports false if a checkpoint moved files under it.
func (r *Reader) load() (steady bool, err error) {
	if r.manifest, err = readManifest(r.folder); err != nil {
		return false, err
	}
	if r.parts = r.manifest.Parts; r.parts != nil {
		r.recording = false
		return true, r.checkParts()
	}
	segments, err := r.folder.Segments(r.manifest.Checkpoint)
	if err != nil {
		return false, err
	}
	r.parts, r.journal = map[string]int{}, map[string][][]byte{}
	for _, t := range recordedTables {
		r.parts[t.name] = r.folder.Parts(t.name)
		final, provisional := unstored(segments, t.name, r.parts[t.name])
		for _, s := range append(final, provisional...) {
			data, err := atomicfile.ReadFile(r.folder.Path(s))
			if errors.Is(err, fs.ErrNotExist) {
				return false, nil
			} else if err != nil {
				return false, err
			}
			r.journal[t.name] = append(r.journal[t.name], data)
		}
	}
	after, err := readManifest(r.folder)
	return after.Checkpoint == r.manifest.Checkpoint, err
}

func (r *Reader) checkParts() error {
	for _, t := range recordedTables {
		if have := r.folder.Parts(t.name); have < r.parts[t.name] {
			return fmt.Errorf("%s is missing: copy the whole trace folder", r.folder.Part(t.name, have+1))
		}
	}
	return nil
}

// Dir returns the trace's folder.
func (r *Reader) Dir() string { return string(r.folder) }

// Manifest returns the trace's manifest.
func (r *Reader) Manifest() Manifest { return r.manifest }

// Recording is true if a recorder is still adding to the trace.
func (r *Reader) Recording() bool { return r.recording }

// Files lists a table's parts. Rows that are still in the journal are in none of them.
func (r *Reader) Files(table string) []string {
	count, recorded := r.parts[table]
	if !recorded {
		count = r.folder.Parts(table)
	}
	var paths []string
	for n := range count {
		paths = append(paths, r.folder.Part(table, n+1))
	}
	return paths
}
