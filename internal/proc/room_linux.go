package proc

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/prometheus/procfs"

	"leaktrace/event"
)

// PrivateBytes is the memory that a process shares with no file, whether or not it is swapped out.
func PrivateBytes(pid event.PID) int64 {
	p, err := procfs.NewProc(int(pid))
	if err != nil {
		return 0
	}
	status, _ := p.NewStatus()
	return int64(status.RssAnon + status.VmSwap)
}

// limitedRoom is what a process's resource limits and control groups leave it.
func limitedRoom(pid event.PID) int64 {
	p, err := procfs.NewProc(int(pid))
	if err != nil {
		return unlimited
	}
	room := groupRoom(cgroupRoot, groupsOf(p), memoryFiles)
	limits, limitsErr := p.Limits()
	status, statusErr := p.NewStatus()
	if limitsErr == nil && statusErr == nil {
		room = min(room, int64(min(limits.DataSize, unlimited))-int64(status.VmData))
		room = min(room, int64(min(limits.AddressSpace, unlimited))-int64(status.VmSize))
	}
	return room
}

// TaskRoom is how many more threads or processes the control groups of a process allow. It is false if they set no limit.
func TaskRoom(pid event.PID) (int64, bool) {
	p, err := procfs.NewProc(int(pid))
	if err != nil {
		return 0, false
	}
	room := groupRoom(cgroupRoot, groupsOf(p), taskFiles)
	return max(0, room), room != unlimited
}

const cgroupRoot = "/sys/fs/cgroup"

// limitFiles names a limit's files in one version of control groups. Only version 1 has a controller's folder.
type limitFiles struct {
	controller, limit, usage string
	// reclaimable lists the lines of memory.stat for cached files, which count as usage but give way.
	reclaimable []string
}

var (
	memoryFiles = []limitFiles{
		{"", "memory.max", "memory.current", []string{"inactive_file", "active_file"}},
		{"memory", "memory.limit_in_bytes", "memory.usage_in_bytes", []string{"total_inactive_file", "total_active_file"}},
	}
	taskFiles = []limitFiles{{"", "pids.max", "pids.current", nil}, {"pids", "pids.max", "pids.current", nil}}
)

func groupsOf(p procfs.Proc) []procfs.Cgroup {
	groups, _ := p.Cgroups()
	return groups
}

// groupRoom is the least room in any of the groups, or in a group above one.
func groupRoom(root string, groups []procfs.Cgroup, versions []limitFiles) int64 {
	room := int64(unlimited)
	for _, group := range groups {
		for _, files := range versions {
			unified := group.HierarchyID == 0 && files.controller == ""
			if !unified && !slices.Contains(group.Controllers, files.controller) {
				continue
			}
			for path := filepath.Join("/", group.Path); ; path = filepath.Dir(path) {
				room = min(room, files.roomIn(filepath.Join(root, files.controller, path)))
				if path == "/" {
					break
				}
			}
		}
	}
	return room
}

func (f limitFiles) roomIn(dir string) int64 {
	read := func(name string) string {
		text, _ := os.ReadFile(filepath.Join(dir, name))
		return strings.TrimSpace(string(text))
	}
	// A group with no limit has no such file, or "max" in it.
	limit, err := strconv.ParseInt(read(f.limit), 10, 64)
	if err != nil {
		return unlimited
	}
	used, _ := strconv.ParseInt(read(f.usage), 10, 64)
	for line := range strings.Lines(read("memory.stat")) {
		if name, value, _ := strings.Cut(line, " "); slices.Contains(f.reclaimable, name) {
			cached, _ := strconv.ParseInt(strings.TrimSpace(value), 10, 64)
			used -= cached
		}
	}
	return limit - max(0, used)
}
