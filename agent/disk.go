package agent

import (
	"fmt"
	"io/fs"
	"path/filepath"

	"leaktrace/internal/safe/private"

	"github.com/dustin/go-humanize"
	"github.com/shirou/gopsutil/v4/disk"
)

// finishingRoom is the free space that closing a trace may need, for merged parts and derived tables.
const finishingRoom = 64 << 20

// diskGuard ends a recording while it can still end cleanly.
type diskGuard struct {
	dir         string
	limit, size int64
}

// exhausted returns the reason to stop now, if there is one.
func (g *diskGuard) exhausted() string {
	before := g.size
	g.size = 0
	_ = filepath.WalkDir(g.dir, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			if info, err := entry.Info(); err == nil {
				g.size += info.Size()
			}
		}
		return nil
	})
	// Events that are already on their way will still be written.
	coming := 2 * max(0, g.size-before)
	if g.limit > 0 && g.size+coming >= g.limit {
		return fmt.Sprintf("The recording was cut short at its size limit of %s.", humanize.Bytes(uint64(g.limit)))
	}
	if usage, err := disk.Usage(g.dir); err == nil && usage.Total > 0 && usage.Free < uint64(finishingRoom+coming) {
		return fmt.Sprintf("The recording was cut short, because its disk has only %s free.", humanize.Bytes(usage.Free))
	}
	return ""
}

// symbolRoom is the bytes that files from a target may take. It leaves at least as many for the events.
func symbolRoom(dir string, limit int64) int64 {
	room := int64(2 << 30)
	if limit > 0 {
		room = min(room, limit/2)
	}
	if absent := private.Absent(dir); len(absent) > 0 {
		dir = filepath.Dir(absent[len(absent)-1])
	}
	if usage, err := disk.Usage(dir); err == nil && usage.Total > 0 {
		room = min(room, int64(usage.Free/2))
	}
	return room
}
