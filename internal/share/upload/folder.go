package upload

import (
	"context"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"leaktrace/internal/safe/atomicfile"
)

// folderBucket is a folder on this machine or on a share.
type folderBucket string

func (b folderBucket) path(key string) string { return filepath.Join(string(b), key) }

func (b folderBucket) stat(_ context.Context, key string) (checksum, error) {
	info, err := os.Stat(b.path(key))
	if err != nil {
		return checksum{}, err
	}
	return checksum{Size: info.Size()}, nil
}

func (b folderBucket) get(_ context.Context, key string) (io.ReadCloser, error) {
	return os.Open(b.path(key))
}

// put leaves the permissions to the folder, since others are meant to read a store.
func (b folderBucket) put(_ context.Context, key string, o object) error {
	if _, err := os.Lstat(b.path(key)); err == nil && o.onlyIfAbsent {
		return fs.ErrExist
	}
	if err := os.MkdirAll(filepath.Dir(b.path(key)), 0o777); err != nil {
		return err
	}
	return atomicfile.Replace(b.path(key), 0o666, func(w io.Writer) error {
		_, err := io.Copy(w, o.content)
		return err
	})
}

func (b folderBucket) folders(_ context.Context, prefix, _ string) (prefixes []string, _ string, err error) {
	entries, err := os.ReadDir(b.path(prefix))
	for _, entry := range entries {
		if entry.IsDir() {
			prefixes = append(prefixes, prefix+entry.Name())
		}
	}
	return prefixes, "", err
}
