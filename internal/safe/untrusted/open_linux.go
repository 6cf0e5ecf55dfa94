package untrusted

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// Open refuses a device or a pipe, which merely opening could disturb.
func Open(path string) (*os.File, error) {
	fd, err := unix.Open(path, unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	return reopenRegular(fd)
}

// OpenIn is Open for a path as a process sees it. It refuses a link, and none in a folder's name can lead out of a container.
func OpenIn(pid uint32, path string) (*os.File, error) {
	root, err := os.Open(fmt.Sprintf("/proc/%d/root", pid))
	if err != nil {
		return nil, err
	}
	defer root.Close()
	how := unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC | unix.O_NOFOLLOW, Resolve: unix.RESOLVE_IN_ROOT | unix.RESOLVE_NO_MAGICLINKS}
	fd, err := unix.Openat2(int(root.Fd()), path, &how)
	if errors.Is(err, unix.ENOSYS) {
		fd, err = openWithoutLinks(int(root.Fd()), path)
	}
	if err != nil {
		return nil, err
	}
	return reopenRegular(fd)
}

// openWithoutLinks serves kernels before 5.6. It goes one name at a time, and so follows no link at all.
func openWithoutLinks(root int, path string) (fd int, err error) {
	fd = root
	for name := range strings.SplitSeq(filepath.Clean("/" + path)[1:], "/") {
		folder := fd
		fd, err = unix.Openat(folder, name, unix.O_PATH|unix.O_CLOEXEC|unix.O_NOFOLLOW, 0)
		if folder != root {
			unix.Close(folder)
		}
		if err != nil {
			break
		}
	}
	return fd, err
}

// reopenRegular goes through the descriptor, so that the file cannot be swapped after the check.
func reopenRegular(fd int) (*os.File, error) {
	defer unix.Close(fd)
	path := fmt.Sprint("/proc/self/fd/", fd)
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return nil, cmp.Or(err, fs.ErrInvalid)
	}
	return os.Open(path)
}

// SameFile is true if this machine's own path leads to a file.
func SameFile(file *os.File, path string) bool {
	opened, _ := file.Stat()
	named, err := os.Stat(path)
	return err == nil && os.SameFile(opened, named)
}

var errWrongContent = errors.New("it is not what the process says that it is")

// Copyable returns a file's content if that may go into a trace: the process could read it too, and it passes the check.
func Copyable(pid uint32, file *os.File, check func(*io.SectionReader) bool) (*io.SectionReader, error) {
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	if !mayRead(pid, info) {
		return nil, fs.ErrPermission
	}
	// The size is fixed now, so a file that keeps growing cannot keep the copy going.
	content := io.NewSectionReader(file, 0, info.Size())
	if !check(content) {
		return nil, errWrongContent
	}
	return content, nil
}

func mayRead(pid uint32, info fs.FileInfo) bool {
	const byOwner, byGroup, byAll = 0o400, 0o040, 0o004
	if info.Mode()&byAll != 0 {
		return true
	}
	p, err := procfs.NewProc(int(pid))
	if err != nil {
		return false
	}
	// The real ids count: a setuid program acts for whoever ran it.
	status, err := p.NewStatus()
	if err != nil {
		return false
	}
	file := info.Sys().(*syscall.Stat_t)
	owns := status.UIDs[0] == uint64(file.Uid)
	member := status.GIDs[0] == uint64(file.Gid)
	return status.UIDs[0] == 0 || owns && info.Mode()&byOwner != 0 || member && info.Mode()&byGroup != 0
}
