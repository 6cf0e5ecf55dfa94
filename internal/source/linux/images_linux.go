package linux

import (
	"debug/elf"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"leaktrace/event"
	"leaktrace/internal/elfid"
	"leaktrace/internal/safe/untrusted"
	"leaktrace/internal/source/linux/perf"
	"leaktrace/internal/source/linux/unwind"
)

// host is the running machine, as a tracker's system.
type host struct {
	options Options
	images  map[file]*loaded
}

// loaded is a file that has been read. It is held open, so that its names can still be kept if it is replaced.
type loaded struct {
	// image is nil for what is no ELF file, such as a precompiled assembly, which is left to frame pointers.
	image *unwind.Image
	// handle is nil if there is nothing to keep, or if it has been kept.
	handle *os.File
	read   os.FileInfo
	path   string
	pid    uint32
}

// rememberedImages bounds the cache, since a build runs ever new programs.
const rememberedImages = 256

func (h *host) identify(pid uint32, comm string) (name, commandLine string, wanted bool) {
	return h.options.Identify(event.PID(pid), comm)
}

func (*host) link(pid uint32, number int32) string { return linkOf(pid, number) }

func (h *host) image(p *process, m *mapping) *unwind.Image {
	if l := h.images[m.file]; l != nil && !l.overwritten() {
		return l.image
	} else if l != nil {
		l.handle.Close()
		delete(h.images, m.file)
	}
	handle, pid := openMapped(p, m)
	if handle == nil {
		return nil
	}
	if len(h.images) == rememberedImages {
		h.forgetImages()
	}
	l := &loaded{handle: handle, path: m.path, pid: pid}
	h.images[m.file] = l
	l.read, _ = handle.Stat()
	l.image, _ = unwind.ReadImage(handle)
	if l.image == nil || !untrusted.SameFile(handle, m.path) {
		h.release(l)
	}
	return l.image
}

// overwritten is true of a file that has had another program copied into it.
func (l *loaded) overwritten() bool {
	if l.handle == nil {
		return false
	}
	now, err := l.handle.Stat()
	return err != nil || !now.ModTime().Equal(l.read.ModTime()) || now.Size() != l.read.Size()
}

func (h *host) forgetImages() {
	for _, l := range h.images {
		h.release(l)
	}
	clear(h.images)
}

// release closes a file, and first keeps it if this machine's own path does not lead to it.
func (h *host) release(l *loaded) {
	if l.handle == nil {
		return
	}
	if l.image != nil && !untrusted.SameFile(l.handle, l.path) {
		id := l.image.BuildID
		h.keep(l.pid, l.handle, filepath.Join(id, filepath.Base(strings.TrimSuffix(l.path, " (deleted)"))), id)
		if debug, err := untrusted.OpenIn(l.pid, "/usr/lib/debug/"+elfid.DebugFile(id)); err == nil {
			defer debug.Close()
			h.keep(l.pid, debug, elfid.DebugFile(id), id)
		}
	}
	l.handle.Close()
	l.handle = nil
}

// keep stores a file of the given build.
func (h *host) keep(pid uint32, handle *os.File, name, buildID string) {
	content, err := untrusted.Copyable(pid, handle, func(content *io.SectionReader) bool {
		f, err := elf.NewFile(content)
		return err == nil && elfid.Of(f) == buildID
	})
	if err == nil {
		h.options.Keep(name, content)
	}
}

func (h *host) lostTrack(pid uint32, cause error) { h.options.Escaped(event.PID(pid), cause) }

// openMapped finds the file behind a mapping, and a process that sees the same files. The one that mapped it may be gone by now.
func openMapped(p *process, m *mapping) (*os.File, uint32) {
	accept := func(handle *os.File, err error) bool {
		if err == nil && !m.isOf(handle) {
			handle.Close()
			return false
		}
		return err == nil
	}
	if handle, err := untrusted.Open(procPath(p.pid, fmt.Sprintf("map_files/%x-%x", m.start, m.end))); accept(handle, err) {
		return handle, p.pid
	}
	mapper := p.pid
	for ; p != nil; p = p.parent {
		if handle, err := untrusted.OpenIn(p.pid, m.path); accept(handle, err) {
			return handle, p.pid
		}
	}
	if handle, err := untrusted.Open(m.path); accept(handle, err) {
		return handle, mapper
	}
	return nil, 0
}

// isOf is false of a file that has taken over the mapped one's inode, or that has been written to since it was mapped.
func (m *mapping) isOf(handle *os.File) bool {
	const getGeneration = 0x80087601 // FS_IOC_GETVERSION
	var stat unix.Stat_t
	if unix.Fstat(int(handle.Fd()), &stat) != nil || stat.Ino != m.inode {
		return false
	}
	generation, err := unix.IoctlGetInt(int(handle.Fd()), getGeneration)
	if err == nil && m.generation != 0 && uint32(generation) != m.generation {
		return false
	}
	age := time.Since(time.Unix(stat.Mtim.Unix()))
	return m.at == 0 || age < 0 || age > time.Duration(perf.Now()-m.at)
}
