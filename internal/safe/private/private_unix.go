//go:build unix

package private

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
)

func restrict(dir string) error { return os.Chmod(dir, 0o700) }

func ownerOf(info fs.FileInfo) int { return int(info.Sys().(*syscall.Stat_t).Uid) }

// IsMine is true of a file that this process's user owns. A link is not followed.
func IsMine(path string) bool {
	info, err := os.Lstat(path)
	return err == nil && ownerOf(info) == os.Geteuid()
}

// asker is the user who ran this process through sudo.
func asker() (uid, gid int, found bool) {
	uid, uidErr := strconv.Atoi(os.Getenv("SUDO_UID"))
	gid, gidErr := strconv.Atoi(os.Getenv("SUDO_GID"))
	return uid, gid, os.Geteuid() == 0 && uidErr == nil && gidErr == nil
}

// isTrusted is true of a file that root, this user or the asker owns.
func isTrusted(info fs.FileInfo) bool {
	uid, _, sudo := asker()
	return ownerOf(info) == 0 || ownerOf(info) == os.Geteuid() || sudo && ownerOf(info) == uid
}

const writableByAll = 0o002

// CheckPlanted refuses a path through anything that a stranger has put in a shared folder, such as /tmp.
func CheckPlanted(path string) error {
	path, err := filepath.Abs(path)
	if err != nil {
		return err
	}
	for ; path != filepath.Dir(path); path = filepath.Dir(path) {
		info, err := os.Lstat(path)
		if err != nil || isTrusted(info) {
			continue
		}
		parent, err := os.Stat(filepath.Dir(path))
		if err == nil && parent.Mode()&writableByAll != 0 && ownerOf(parent) != ownerOf(info) {
			return fmt.Errorf("%s belongs to another user (uid %d), who could read or replace what is written there", path, ownerOf(info))
		}
	}
	return nil
}

// CheckProtected refuses a file that root obeys, if any user could change or replace it.
func CheckProtected(path string) error {
	for _, name := range []string{path, filepath.Dir(path)} {
		if info, err := os.Stat(name); err == nil && info.Mode()&writableByAll != 0 && info.Mode()&fs.ModeSticky == 0 {
			return fmt.Errorf("any user can change %s, so leaktrace does not use it as root: run `chmod o-w` on it", name)
		}
	}
	return CheckPlanted(path)
}

// isForeign is true of a path in another user's home, as root's cache is when root has kept their HOME.
func isForeign(path string) bool {
	for ; os.Geteuid() == 0 && path != filepath.Dir(path); path = filepath.Dir(path) {
		if info, err := os.Lstat(path); err == nil && ownerOf(info) != 0 {
			return true
		}
	}
	return false
}

// HandOver gives a file, or a folder and all in it, to the user who ran this process through sudo.
func HandOver(path string) error {
	uid, gid, sudo := asker()
	if !sudo {
		return nil
	}
	root, err := os.OpenRoot(filepath.Dir(filepath.Clean(path)))
	if err != nil {
		return err
	}
	defer root.Close()
	var names []string
	err = fs.WalkDir(root.FS(), filepath.Base(path), func(name string, entry fs.DirEntry, err error) error {
		if err == nil && (entry.IsDir() || entry.Type().IsRegular()) {
			names = append(names, name)
		}
		return err
	})
	// A folder goes after what is in it, so that the user can swap nothing meanwhile.
	for i := len(names) - 1; i >= 0; i-- {
		err = errors.Join(err, root.Lchown(names[i], uid, gid))
	}
	return err
}
