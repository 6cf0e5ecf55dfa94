package perf

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"regexp"
	"strconv"

	"golang.org/x/sys/unix"
)

// Tracefs says what the kernel's tracepoints are.
type Tracefs struct {
	events fs.FS
	mount  *os.File
}

// OpenTracefs uses the system's mount. Without one it makes a mount that is attached nowhere, and so changes nothing for others.
func OpenTracefs() (*Tracefs, error) {
	_, err := os.Stat("/sys/kernel/tracing/events/raw_syscalls")
	for _, dir := range []string{"/sys/kernel/tracing/events", "/sys/kernel/debug/tracing/events"} {
		if _, err := os.Stat(dir); err == nil {
			return &Tracefs{events: os.DirFS(dir)}, nil
		}
	}
	if errors.Is(err, fs.ErrPermission) {
		return nil, err
	}
	context, err := unix.Fsopen("tracefs", unix.FSOPEN_CLOEXEC)
	mount := -1
	if err == nil {
		defer unix.Close(context)
		if err = unix.FsconfigCreate(context); err == nil {
			mount, err = unix.Fsmount(context, unix.FSMOUNT_CLOEXEC, unix.MOUNT_ATTR_RDONLY)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("tracefs is not mounted at /sys/kernel/tracing, and mounting it failed: %w", err)
	}
	return &Tracefs{os.DirFS(fmt.Sprintf("/proc/self/fd/%d/events", mount)), os.NewFile(uintptr(mount), "tracefs")}, nil
}

// Close gives up any mount.
func (t *Tracefs) Close() {
	if t.mount != nil {
		t.mount.Close()
	}
}

// Format describes a tracepoint.
type Format struct {
	ID uint16
	// Text is the offset of the field that locates a copy of the call's text argument, or 0. Only recent kernels have one.
	Text int
}

var (
	idLine    = regexp.MustCompile(`(?m)^ID: (\d+)`)
	textField = regexp.MustCompile(`__data_loc char\[\] __\w+_val;\s*offset:(\d+)`)
)

// Format looks up a tracepoint such as syscalls/sys_exit_openat. The error is fs.ErrNotExist if the kernel lacks it.
func (t *Tracefs) Format(name string) (f Format, err error) {
	text, err := fs.ReadFile(t.events, name+"/format")
	if err != nil {
		return f, err
	}
	id := idLine.FindSubmatch(text)
	if id == nil {
		return f, fmt.Errorf("the format of the tracepoint %s has no id", name)
	}
	if m := textField.FindSubmatch(text); m != nil {
		f.Text, _ = strconv.Atoi(string(m[1]))
	}
	n, err := strconv.ParseUint(string(id[1]), 10, 16)
	f.ID = uint16(n)
	return f, err
}
