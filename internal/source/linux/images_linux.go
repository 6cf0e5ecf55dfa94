package linux

import (
	"debug/elf"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"leaktrace/event"
	"leaktrace/internal/elfid"
	"leaktrace/internal/safe/untrusted"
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
	if h.images[key] = image; image != nil && !untrusted.SameFile(file, m.path) {
		name := filepath.Base(strings.TrimSuffix(m.path, " (deleted)"))
		h.keep(pid, file, filepath.Join(image.BuildID, name), image.BuildID)
		if debug, err := untrusted.OpenIn(pid, "/usr/lib/debug/"+elfid.DebugFile(image.BuildID)); err == nil {
			defer debug.Close()
			h.keep(pid, debug, elfid.DebugFile(image.BuildID), image.BuildID)
		}
	}
	return image
}

// keep stores a file of the given build.
func (h *host) keep(pid uint32, file *os.File, name, buildID string) {
	content, err := untrusted.Copyable(pid, file, func(content *io.SectionReader) bool {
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
	accept := func(file *os.File, err error) bool {
		var stat unix.Stat_t
		if err == nil && (unix.Fstat(int(file.Fd()), &stat) != nil || stat.Ino != m.inode) {
			file.Close()
			return false
		}
		return err == nil
	}
	if file, err := untrusted.Open(procPath(p.pid, fmt.Sprintf("map_files/%x-%x", m.start, m.end))); accept(file, err) {
		return file, p.pid
	}
	mapper := p.pid
	for ; p != nil; p = p.parent {
		if file, err := untrusted.OpenIn(p.pid, m.path); accept(file, err) {
			return file, p.pid
		}
	}
	if file, err := untrusted.Open(m.path); accept(file, err) {
		return file, mapper
	}
	return nil, 0
}
