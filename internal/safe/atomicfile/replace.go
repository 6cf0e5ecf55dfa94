package atomicfile

import (
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// Replace is WriteFile for a path that a user chose. A link is followed, a file keeps its permissions,
// and a device or a pipe is written to. It clears up after an earlier try that was killed.
func Replace(path string, mode fs.FileMode, write func(io.Writer) error) error {
	info, err := os.Stat(path)
	if err == nil && !info.Mode().IsRegular() {
		return overwrite(path, write)
	} else if err == nil {
		mode = info.Mode().Perm()
	}
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	dir, prefix := filepath.Dir(path), "."+filepath.Base(path)+".leaktrace-"
	entries, _ := os.ReadDir(dir)
	file, err := os.OpenFile(filepath.Join(dir, prefix+rand.Text()[:8]+".tmp"), os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		failure.Path = path
		return failure
	}
	if err := finish(file, path, write, Rename); err != nil {
		return err
	}
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), prefix) {
			_ = os.Remove(filepath.Join(dir, entry.Name()))
		}
	}
	return nil
}

func overwrite(path string, write func(io.Writer) error) error {
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	return errors.Join(write(file), file.Close())
}
