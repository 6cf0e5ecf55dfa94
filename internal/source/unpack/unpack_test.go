package unpack

import (
	"archive/zip"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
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
	if err != nil || !slices.Equal(contents.Files, []string{filepath.Join("in", "side")}) {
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
