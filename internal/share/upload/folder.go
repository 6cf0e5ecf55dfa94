package upload

import (
	"context"
	"io"
	"io/fs"
	"os"
	"path"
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
	if o.shared {
		if err := b.makeShared(path.Dir(key)); err != nil {
			return err
		}
	}
	if err := os.MkdirAll(filepath.Dir(b.path(key)), 0o777); err != nil {
		return err
	}
	return atomicfile.Replace(b.path(key), 0o666, func(w io.Writer) error {
		_, err := io.Copy(w, o.content)
		return err
	})
}

// makeShared makes a folder, and those above it, with the store's own permissions.
func (b folderBucket) makeShared(folder string) error {
	store, err := os.Stat(string(b))
	if err != nil || folder == "." {
		return err
	}
	if err := b.makeShared(path.Dir(folder)); err != nil {
		return err
	}
	if os.Mkdir(b.path(folder), 0o777) == nil {
		_ = os.Chmod(b.path(folder), store.Mode()) // a share may have no such permissions
	}
	return nil
}

func (b folderBucket) list(_ context.Context, prefix, _ string) (l listing, err error) {
	entries, err := os.ReadDir(b.path(prefix))
	for _, entry := range entries {
		if entry.IsDir() {
			l.folders = append(l.folders, prefix+entry.Name())
		} else {
			l.files = append(l.files, prefix+entry.Name())
		}
	}
	return l, err
}

func (b folderBucket) remove(_ context.Context, key string) error { return os.Remove(b.path(key)) }
