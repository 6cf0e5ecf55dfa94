package pack

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"

	"leaktrace/internal/safe/plain"
	"leaktrace/internal/safe/private"
	"leaktrace/internal/share/redact"
	"leaktrace/trace"
)

const manifestName = "manifest.json"

// Copy stores a finished trace in dir, with m as its manifest. With a redactor, it stores the redacted form.
func Copy(ctx context.Context, r *trace.Reader, m trace.Manifest, dir string, redactor *redact.Redactor) error {
	if m.Parts == nil {
		return fmt.Errorf("%s is not finished: it is still being recorded, or lies on a disk with no room to repair it", r.Dir())
	}
	files, err := Files(r.Dir(), redactor == nil)
	if err != nil {
		return err
	}
	if err := private.NewFolder(dir); err != nil {
		return err
	}
	for _, file := range files {
		if err := context.Cause(ctx); err != nil {
			return err
		}
		if err := create(dir, file.Name, func(w io.Writer) error { return copyFile(w, r.Dir(), file, redactor) }); err != nil {
			return err
		}
	}
	if redactor != nil {
		m = redactor.Manifest(m)
	}
	return create(dir, manifestName, func(w io.Writer) error { return plain.JSON(w, m) })
}

func create(dir, name string, write func(io.Writer) error) error {
	path := filepath.Join(dir, name)
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	return errors.Join(write(file), file.Close())
}

func copyFile(w io.Writer, dir string, f File, redactor *redact.Redactor) error {
	file, err := os.Open(filepath.Join(dir, f.Name))
	if err != nil {
		return err
	}
	defer file.Close()
	if redactor != nil {
		return redactor.Part(w, path.Dir(f.Name), file, f.Size)
	}
	_, err = io.Copy(w, file)
	return err
}
