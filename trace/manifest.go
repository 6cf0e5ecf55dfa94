// Package trace is the stored format: a folder that holds manifest.json and
// TABLE/part-NNNNNN.parquet. docs/schema.md describes the tables.
package trace

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"time"

	"leaktrace/internal/safe/atomicfile"
	"leaktrace/internal/safe/plain"
	"leaktrace/trace/internal/layout"
)

// FormatVersion is the version that this release writes, and the newest that it reads.
const FormatVersion = 1

// Row is a pointer to a struct whose fields have `parquet` tags that name columns of the table.
type Row = interface{ Table() string }

// Manifest describes a trace.
type Manifest struct {
	FormatVersion int    `json:"format_version"`
	ID            string `json:"id"`
	// Source is "etl", "etw", "perf", "nettrace", "eventpipe" or "gcdump". Inputs are the imported files.
	Source        string    `json:"source"`
	Inputs        []string  `json:"inputs,omitempty"`
	Host          string    `json:"host,omitempty"`
	OS            string    `json:"os,omitempty"`
	Start         time.Time `json:"start"`
	DurationNanos int64     `json:"duration_ns"`
	// Settings holds the recording's options, by flag name.
	Settings map[string]string `json:"settings,omitempty"`
	// Labels are the user's, such as the service and its version.
	Labels map[string]string `json:"labels,omitempty"`
	// HandleTracing is true if kernel handle events were switched on.
	HandleTracing bool `json:"handle_tracing"`
	// Records counts the input's records, used or not.
	Records     int64 `json:"records"`
	LostEvents  int64 `json:"lost_events"`
	LostBuffers int64 `json:"lost_buffers"`
	// Complete is true if the recording ended cleanly and no input was cut short or damaged.
	Complete bool     `json:"complete"`
	Warnings []string `json:"warnings,omitempty"`
	Redacted bool     `json:"redacted,omitempty"`
	// Checkpoint is the last batch of journal files that is whole.
	Checkpoint int `json:"checkpoint"`
	// Parts counts each recorded table's parts. It is set once the trace is finished.
	Parts map[string]int `json:"parts,omitempty"`
}

// Exists reports whether dir holds a trace, whole or not, rather than another program's manifest.json.
func Exists(dir string) bool {
	folder := layout.Folder(dir)
	if _, err := os.Stat(folder.Manifest()); err != nil {
		return false
	}
	m, _ := readManifest(folder)
	return m.FormatVersion > 0 && m.ID != "" || slices.ContainsFunc(tables, func(t tableType) bool { return folder.Parts(t.name) > 0 })
}

func readManifest(folder layout.Folder) (Manifest, error) {
	var m Manifest
	data, err := atomicfile.ReadFile(folder.Manifest())
	if errors.Is(err, fs.ErrNotExist) {
		return m, fmt.Errorf("%s is not a trace: it has no manifest.json", folder)
	} else if err != nil {
		return m, err
	}
	// A newer format may give the other keys new types, so the version is judged first.
	err = json.Unmarshal(plain.Decode(data), &m)
	switch {
	case m.FormatVersion > FormatVersion:
		return m, fmt.Errorf("%s has format version %d, and this leaktrace reads up to version %d: install a newer leaktrace",
			folder, m.FormatVersion, FormatVersion)
	case err != nil:
		return m, fmt.Errorf("%s is damaged: %w", folder.Manifest(), err)
	case m.FormatVersion < 1:
		return m, fmt.Errorf("%s is not a trace: its manifest.json has no format_version", folder)
	}
	return m, nil
}

func writeManifest(folder layout.Folder, m Manifest) error {
	return atomicfile.WriteFile(folder.Manifest(), m.encode)
}

func (m *Manifest) encode(w io.Writer) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(m)
}
