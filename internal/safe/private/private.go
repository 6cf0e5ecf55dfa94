// Package private makes folders that only their owner can read, since traces hold command lines and paths.
package private

import (
	"errors"
	"fmt"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strings"
)

// NewFolder creates dir, or takes it over if it is empty. A folder that holds anything is refused.
func NewFolder(dir string) error {
	if err := CheckEmpty(dir); err != nil {
		return err
	}
	if err := CheckPlanted(dir); err != nil {
		return err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	// Someone may have got there in between.
	if err := CheckPlanted(dir); err != nil {
		return err
	}
	return restrict(dir)
}

// CacheDir is this user's folder for what leaktrace can make again.
func CacheDir() (string, error) {
	cache, err := os.UserCacheDir()
	if err != nil || isForeign(cache) {
		account, err := user.Current()
		if err != nil {
			return "", err
		}
		cache = filepath.Join(account.HomeDir, ".cache")
	}
	return filepath.Join(cache, "leaktrace"), nil
}

// Absent lists dir and its parents as far as they do not exist, the deepest first.
func Absent(dir string) (paths []string) {
	for path := filepath.Clean(dir); !slices.Contains(paths, path); path = filepath.Dir(path) {
		if _, err := os.Lstat(path); err == nil {
			break
		}
		paths = append(paths, path)
	}
	return paths
}

// CheckEmpty says early whether NewFolder would refuse dir.
func CheckEmpty(dir string) error {
	if dir == "" {
		return errors.New("no folder was named")
	}
	if _, err := os.Stat(dir); err != nil {
		return nil //nolint:nilerr // what is wrong, if anything, shows when the folder is made
	}
	if entries, err := Entries(dir); err != nil || len(entries) > 0 {
		return fmt.Errorf("%s exists and is not an empty folder, so it is never overwritten: choose another with -o", dir)
	}
	return nil
}

// Entries lists a folder, less what file managers leave in any folder that they show.
func Entries(dir string) ([]os.DirEntry, error) {
	entries, err := os.ReadDir(dir)
	return slices.DeleteFunc(entries, func(e os.DirEntry) bool { return !e.IsDir() && IsLitter(e.Name()) }), err
}

// IsLitter is true for the name of a file that Finder, Explorer or Dolphin made by itself.
func IsLitter(name string) bool {
	return strings.HasPrefix(name, "._") || slices.Contains([]string{".ds_store", ".localized", "icon\r", "thumbs.db", "ehthumbs.db", "desktop.ini", ".directory"}, strings.ToLower(name))
}

// CheckWritable says early whether NewFolder could make dir, and files be written there. It leaves nothing behind.
func CheckWritable(dir string) error {
	missing := Absent(dir)
	var probe string
	err := NewFolder(dir)
	if err == nil {
		probe, err = os.MkdirTemp(dir, ".probe")
	}
	for _, path := range append([]string{probe}, missing...) {
		_ = os.Remove(path)
	}
	if err != nil {
		return fmt.Errorf("%s cannot be written (%w): choose another folder with -o", dir, err)
	}
	return nil
}
