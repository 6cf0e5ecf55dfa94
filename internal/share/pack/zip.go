package pack

import (
	"archive/zip"
	"errors"
	"io"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"leaktrace/internal/safe/atomicfile"
)

const reportName = "report.html"

// IsZipName is true of a path that ends in .zip.
func IsZipName(file string) bool { return strings.EqualFold(filepath.Ext(file), ".zip") }

// HoldsTrace is true of a zip file that has a stored trace in it.
func HoldsTrace(file string) bool {
	archive, err := zip.OpenReader(file)
	if err != nil {
		return false
	}
	defer archive.Close()
	_, found := traceFolder(archive)
	return found
}

func nameOf(entry *zip.File) string { return path.Clean(strings.ReplaceAll(entry.Name, `\`, "/")) }

// traceFolder goes by a table too, since other programs also write a manifest.json.
func traceFolder(archive *zip.ReadCloser) (folder string, found bool) {
	for _, entry := range archive.File {
		folder, found = strings.CutSuffix(nameOf(entry), "processes/part-000001.parquet")
		if found && slices.ContainsFunc(archive.File, func(other *zip.File) bool { return nameOf(other) == folder+manifestName }) {
			return folder, true
		}
	}
	return "", false
}

// Zip writes the trace in dir and its HTML report to a file, under a folder that is named after the file.
// If the file already holds that trace, whatever else is in it stays.
func Zip(file, dir string, report func(io.Writer) error) error {
	return atomicfile.Replace(file, 0o600, func(w io.Writer) error {
		z := &zipper{Writer: zip.NewWriter(w), written: map[string]bool{}}
		z.folder = strings.TrimSuffix(filepath.Base(file), filepath.Ext(file))
		var kept []*zip.File
		if earlier, err := zip.OpenReader(file); err == nil {
			defer earlier.Close()
			z.folder, _ = traceFolder(earlier)
			kept = earlier.File
		}
		err := errors.Join(z.add(reportName, report), z.addTrace(dir))
		for _, entry := range kept {
			if err == nil && !z.written[nameOf(entry)] {
				err = z.Copy(entry)
			}
		}
		return errors.Join(err, z.Close())
	})
}

type zipper struct {
	*zip.Writer
	folder  string
	written map[string]bool
}

func (z *zipper) addTrace(dir string) error {
	files, err := Files(dir, true)
	for _, f := range append(files, File{Name: manifestName}) {
		if err == nil {
			err = z.add(f.Name, func(w io.Writer) error { return copyFile(w, dir, f, nil) })
		}
	}
	return err
}

func (z *zipper) add(name string, write func(io.Writer) error) error {
	header := &zip.FileHeader{Name: path.Join(z.folder, name), Method: zip.Deflate, Modified: time.Now()}
	header.SetMode(0o600)
	z.written[header.Name] = true
	w, err := z.CreateHeader(header)
	if err != nil {
		return err
	}
	return write(w)
}
