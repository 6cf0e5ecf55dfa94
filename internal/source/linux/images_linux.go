package linux

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"leaktrace/event"
	"leaktrace/internal/elfid"
	"leaktrace/internal/source/linux/unwind"
)

// host is the running machine, as a tracker's system.
type host struct {
	options Options
	images  map[[2]uint64]*unwind.Image
}

// rememberedImages bounds the cache, since a build runs ever new programs.
const rememberedImages = 256

func (h *host) identify(pid uint32, comm string) (name, commandLine string, wanted bool) {
	return h.options.Identify(event.PID(pid), comm)
}

func (*host) link(pid uint32, number int32) string { return linkOf(pid, number) }

func (h *host) image(p *process, m *mapping) *unwind.Image {
	key := [2]uint64{m.device, m.inode}
	if image, known := h.images[key]; known {
		return image
	}
	file, pid := openMapped(p, m)
	if file == nil {
		return nil
	}
	defer file.Close()
	if len(h.images) == rememberedImages {
		clear(h.images)
	}
	// What is no ELF file, such as a precompiled assembly, is left to frame pointers.
	image, _ := unwind.ReadImage(file)
	if h.images[key] = image; image != nil && !SameFile(file, m.path) {
		name := filepath.Base(strings.TrimSuffix(m.path, " (deleted)"))
		h.options.Keep(filepath.Join(image.BuildID, name), file)
		if debug, err := OpenIn(pid, "/usr/lib/debug/"+elfid.DebugFile(image.BuildID)); err == nil {
			defer debug.Close()
			h.options.Keep(elfid.DebugFile(image.BuildID), debug)
		}
	}
	return image
}

// SameFile is true if this machine's own path leads to a file, so that its symbols can be read later.
func SameFile(file *os.File, path string) bool {
	opened, _ := file.Stat()
	named, err := os.Stat(path)
	return err == nil && os.SameFile(opened, named)
}

// openMapped finds the file behind a mapping, and a process that sees the same files. The one that mapped it may be gone by now.
func openMapped(p *process, m *mapping) (*os.File, uint32) {
	accept := func(file *os.File, err error) bool {
		var stat unix.Stat_t
		if err == nil && (unix.Fstat(int(file.Fd()), &stat) != nil || stat.Ino != m.inode) {
			file.Close()
			return false
		}
		return err == nil
	}
	if file, err := openRegular(procPath(p.pid, fmt.Sprintf("map_files/%x-%x", m.start, m.end))); accept(file, err) {
		return file, p.pid
	}
	for ; p != nil; p = p.parent {
		if file, err := OpenIn(p.pid, m.path); accept(file, err) {
			return file, p.pid
		}
	}
	if file, err := openRegular(m.path); accept(file, err) {
		return file, uint32(os.Getpid())
	}
	return nil, 0
}
