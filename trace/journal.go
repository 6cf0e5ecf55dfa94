package trace

import (
	"errors"
	"io"
	"os"
	"time"

	"leaktrace/internal/safe/atomicfile"
	"leaktrace/trace/internal/layout"
)

// A part closes at the first checkpoint that finds it this large or this old.
var (
	partBytes int64 = 16 << 20
	partAge         = 10 * time.Minute
)

// journal is the encoder's side of a Writer. Rows go to one segment per table and
// checkpoint; renaming the manifest commits them; committed segments become parts.
type journal struct {
	// held is true while the manifest on disk is behind, and so still needs the superseded segments.
	held        bool
	superseded  []layout.Segment
	folder      layout.Folder
	manifest    Manifest
	writing     map[layout.Segment]*segmentFile
	parts       map[string]*openPart
	provisional []layout.Segment
}

type segmentFile struct {
	file    *os.File
	encoder io.Closer
}

// openPart is the committed segments that will make a table's next part.
type openPart struct {
	number   int
	segments []layout.Segment
	bytes    int64
	since    time.Time
}

func newJournal(folder layout.Folder, m Manifest) *journal {
	j := &journal{folder: folder, manifest: m, writing: map[layout.Segment]*segmentFile{}, parts: map[string]*openPart{}}
	for _, t := range recordedTables {
		j.parts[t.name] = &openPart{number: 1}
	}
	return j
}

func (j *journal) write(table string, rows batch, provisional bool) error {
	segment := layout.Segment{Table: table, Part: j.parts[table].number, Checkpoint: j.manifest.Checkpoint + 1}
	if provisional {
		segment.Part = layout.Provisional
	}
	if j.writing[segment] == nil {
		file, err := os.OpenFile(j.folder.Path(segment), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
		if err != nil {
			return err
		}
		j.writing[segment] = &segmentFile{file: file}
	}
	return rows.drain(j.writing[segment], &j.manifest)
}

// commit leaves a manifest that someone holds open to the next checkpoint, unless this is the last.
func (j *journal) commit(m Manifest, last bool) (err error) {
	j.superseded, j.provisional = append(j.superseded, j.provisional...), nil
	for segment, s := range j.writing {
		if err := s.encoder.Close(); err != nil {
			return err
		}
		size, err := s.file.Seek(0, io.SeekCurrent)
		if err := errors.Join(err, s.file.Sync(), s.file.Close()); err != nil {
			return err
		}
		delete(j.writing, segment)
		if segment.Part == layout.Provisional {
			j.provisional = append(j.provisional, segment)
			continue
		}
		part := j.parts[segment.Table]
		if len(part.segments) == 0 {
			part.since = time.Now()
		}
		part.segments = append(part.segments, segment)
		part.bytes += size
	}
	m.FormatVersion, m.ID, m.Start = FormatVersion, j.manifest.ID, j.manifest.Start
	m.Checkpoint, m.Parts = j.manifest.Checkpoint+1, nil
	if last {
		j.held, err = false, writeManifest(j.folder, m)
	} else {
		j.held, err = atomicfile.WriteFileUnlessHeld(j.folder.Manifest(), m.encode)
	}
	if j.manifest = m; err == nil && !j.held {
		removeSegments(j.folder, j.superseded)
		j.superseded = nil
	}
	return err
}

func (j *journal) closeDueParts() error {
	if j.held {
		return nil
	}
	for _, t := range recordedTables {
		part := j.parts[t.name]
		if len(part.segments) == 0 || part.bytes < partBytes && time.Since(part.since) < partAge {
			continue
		}
		if err := makePart(j.folder, t, part.number, part.segments); err != nil {
			return err
		}
		j.parts[t.name] = &openPart{number: part.number + 1}
	}
	return nil
}

// abandon drops the uncommitted segments, which also gives a full disk some room for recovery.
func (j *journal) abandon() {
	for segment, s := range j.writing {
		_ = s.file.Close()
		removeSegments(j.folder, []layout.Segment{segment})
	}
}
