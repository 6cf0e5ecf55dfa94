// Package atomicfile replaces files so that a reader, or a crash, finds either the old one or the new.
package atomicfile

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/rogpeppe/go-internal/robustio"
)

// WriteFile makes path appear whole, or not at all. The temporary name starts
// with a dot, which Spark skips, and does not end in .parquet.
func WriteFile(path string, write func(io.Writer) error) error { return writeFile(path, write, Rename) }

// WriteFileUnlessHeld gives up at once, with no error, where WriteFile would wait.
func WriteFileUnlessHeld(path string, write func(io.Writer) error) (held bool, err error) {
	err = writeFile(path, write, func(from, to string) error {
		err := os.Rename(from, to)
		held = isHeld(err)
		return err
	})
	if held {
		return true, nil
	}
	return false, err
}

func writeFile(path string, write func(io.Writer) error, rename func(from, to string) error) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	file, err := os.CreateTemp(filepath.Dir(path), ".*.tmp")
	if err != nil {
		return err
	}
	return finish(file, path, write, rename)
}

func finish(file *os.File, path string, write func(io.Writer) error, rename func(from, to string) error) error {
	err := errors.Join(write(file), file.Sync(), file.Close())
	if err == nil {
		err = rename(file.Name(), path)
	}
	if err != nil {
		_ = os.Remove(file.Name())
	}
	return err
}

// heldPatience outlasts a virus scanner, or a query that has the file open.
const heldPatience = 30 * time.Second

// Rename moves a file into place. Windows denies that while anyone has either file open, so it waits.
func Rename(from, to string) error {
	if err := os.MkdirAll(filepath.Dir(to), 0o700); err != nil {
		return err
	}
	return whileHeld(func() error { return os.Rename(from, to) })
}

// ReadFile waits too, since Windows denies an open while the file is being replaced or removed.
func ReadFile(path string) (data []byte, err error) {
	err = whileHeld(func() (err error) {
		data, err = os.ReadFile(path)
		return err
	})
	return data, err
}

func whileHeld(try func() error) error {
	for began, wait := time.Now(), time.Millisecond; ; wait = min(2*wait, time.Second/4) {
		if err := try(); !isHeld(err) || time.Since(began) > heldPatience {
			return err
		}
		time.Sleep(wait)
	}
}

func isHeld(err error) bool { return robustio.IsEphemeralError(err) && !errors.Is(err, fs.ErrNotExist) }
