package unpack

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"
)

// extract unpacks a zip of empty entries with the given headers.
func extract(t *testing.T, headers ...*zip.FileHeader) (Contents, error) {
	t.Helper()
	dir := t.TempDir()
	file, err := os.Create(filepath.Join(dir, "a.zip"))
	if err != nil {
		t.Fatal(err)
	}
	archive := zip.NewWriter(file)
	for _, header := range headers {
		_, failure := archive.CreateRaw(header)
		err = errors.Join(err, failure)
	}
	if err := errors.Join(err, archive.Close(), file.Close()); err != nil {
		t.Fatal(err)
	}
	return Extract(t.Context(), file.Name(), filepath.Join(dir, "out"), nil)
}

func TestNamesStayInsideTheFolder(t *testing.T) {
	contents, err := extract(t, &zip.FileHeader{Name: `..\up`}, &zip.FileHeader{Name: "/absolute"}, &zip.FileHeader{Name: `in\side`})
	if err != nil || len(contents.Files) != 1 || contents.Files[0].Name != filepath.Join("in", "side") {
		t.Errorf("got %+v, %v", contents, err)
	}
}

func TestRefusals(t *testing.T) {
	for want, header := range map[string]*zip.FileHeader{
		"past the limit of 256 GiB": {Name: "a", UncompressedSize64: MaxBytes + 1},
		"password":                  {Name: "a", Flags: 1},
		"compression method 9":      {Name: "a", Method: 9},
	} {
		if contents, err := extract(t, header); err == nil || !strings.Contains(err.Error(), want) || len(contents.Files) > 0 {
			t.Errorf("got %+v, %v, want %q", contents, err, want)
		}
	}
}

func FuzzExtract(f *testing.F) {
	var tarred, packed, zipped bytes.Buffer
	t, g, z := tar.NewWriter(&tarred), gzip.NewWriter(&packed), zip.NewWriter(&zipped)
	err := errors.Join(t.AddFS(fstest.MapFS{"a/b.etl": {Data: []byte("content")}}), t.Close())
	_, failure := g.Write(tarred.Bytes())
	if err = errors.Join(err, failure, g.Close(), z.AddFS(fstest.MapFS{"a.tgz": {Data: packed.Bytes()}}), z.Close()); err != nil {
		f.Fatal(err)
	}
	for _, seed := range [][]byte{tarred.Bytes(), packed.Bytes(), zipped.Bytes(), zipped.Bytes()[:zipped.Len()-30]} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		path, out := filepath.Join(t.TempDir(), "archive"), t.TempDir()
		if err := os.WriteFile(path, data, 0o600); err != nil {
			t.Fatal(err)
		}
		b := &budget{ctx: t.Context(), wanted: func([]byte) bool { return true }, room: 1 << 20, files: 100}
		_ = b.extract(path, data, out, 1)
		for _, file := range b.Files {
			if !strings.HasPrefix(file.Path, out+string(filepath.Separator)) {
				t.Errorf("%s is outside the folder", file.Path)
			}
		}
	})
}
