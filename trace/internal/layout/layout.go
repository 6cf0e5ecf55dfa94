// Package layout names the files of a trace folder.
package layout

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
)

// Folder is a trace's folder.
type Folder string

func (f Folder) Manifest() string          { return filepath.Join(string(f), "manifest.json") }
func (f Folder) Journal() string           { return filepath.Join(string(f), "_journal") }
func (f Folder) Lock() string              { return filepath.Join(f.Journal(), "lock") }
func (f Folder) Table(table string) string { return filepath.Join(string(f), table) }

// Part is the path of a table's part. Parts count from 1, without gaps.
func (f Folder) Part(table string, number int) string {
	return filepath.Join(f.Table(table), fmt.Sprintf("part-%06d.parquet", number))
}

// Parts counts the parts that a table has.
func (f Folder) Parts(table string) int {
	for n := 0; ; n++ {
		if _, err := os.Stat(f.Part(table, n+1)); err != nil {
			return n
		}
	}
}

// Provisional is the Part of a Segment whose rows hold only until the next checkpoint.
const Provisional = 0

// Segment is a journal file: the rows that one checkpoint added to one table. Its name
// says which part will take those rows, so a segment is obsolete once that part exists.
type Segment struct {
	Table            string
	Part, Checkpoint int
}

// Path locates a segment. The extension keeps it out of an analyst's *.parquet pattern.
func (f Folder) Path(s Segment) string {
	return filepath.Join(f.Journal(), fmt.Sprintf("%s.%06d.%09d.segment", s.Table, s.Part, s.Checkpoint))
}

var segmentName = regexp.MustCompile(`^([a-z_]+)\.(\d{6})\.(\d{9})\.segment$`)

// Segments lists what the journal held at a checkpoint, by table, then part, then checkpoint.
func (f Folder) Segments(checkpoint int) ([]Segment, error) {
	entries, err := os.ReadDir(f.Journal())
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var segments []Segment
	for _, entry := range entries {
		m := segmentName.FindStringSubmatch(entry.Name())
		if m == nil {
			continue
		}
		s := Segment{Table: m[1]}
		s.Part, _ = strconv.Atoi(m[2])
		s.Checkpoint, _ = strconv.Atoi(m[3])
		if s.Checkpoint == checkpoint || s.Checkpoint < checkpoint && s.Part != Provisional {
			segments = append(segments, s)
		}
	}
	return segments, nil
}
