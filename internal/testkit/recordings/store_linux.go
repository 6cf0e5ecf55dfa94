package recordings

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"os"
	"path"
	"path/filepath"
	"strings"

	"leaktrace/trace"
)

// store packs a trace into an archive that `leaktrace report` reads. It leaves out what this machine is called, what analysis
// derives again, and the methods that are on no stack. The rest is encoded for size.
func store(dir, archive string, scrubber scrubber) error {
	reader, err := trace.Open(dir)
	if err != nil {
		return err
	}
	filters, err := unusedCodeFilters(reader)
	if err != nil {
		return err
	}
	var packed bytes.Buffer
	zipped, _ := gzip.NewWriterLevel(&packed, gzip.BestCompression) // the level is valid
	files := tar.NewWriter(zipped)
	if err := addManifest(files, reader.Manifest(), scrubber); err != nil {
		return err
	}
	for _, table := range trace.Tables() {
		if table.Name == "stacks" || table.Name == "findings" {
			continue
		}
		for _, part := range reader.Files(table.Name) {
			content, err := repack(part, filters[table.Name], scrubber)
			if err != nil {
				return err
			}
			if err := addFile(files, path.Join(table.Name, filepath.Base(part)), content); err != nil {
				return err
			}
		}
	}
	if err := errors.Join(files.Close(), zipped.Close(), os.MkdirAll(filepath.Dir(archive), 0o755)); err != nil {
		return err
	}
	return os.WriteFile(archive, packed.Bytes(), 0o644)
}

func addManifest(files *tar.Writer, m trace.Manifest, scrubber scrubber) error {
	m.Host = ""
	m.OS, _, _ = strings.Cut(m.OS, " ")
	for i, warning := range m.Warnings {
		m.Warnings[i] = scrubber.scrub(warning)
	}
	content, err := json.MarshalIndent(m, "", "  ")
	if err != nil {
		return err
	}
	return addFile(files, "manifest.json", content)
}

func addFile(files *tar.Writer, name string, content []byte) error {
	if err := files.WriteHeader(&tar.Header{Name: name, Mode: 0o600, Size: int64(len(content))}); err != nil {
		return err
	}
	_, err := files.Write(content)
	return err
}
