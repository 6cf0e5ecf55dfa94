package linux

import (
	"os"
	"regexp"
	"strconv"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"leaktrace/event"
	"leaktrace/internal/proc"
	"leaktrace/internal/source/linux/perf"
)

// These functions take a process that has gone, or that hides its details, as having none.

func procPath(pid uint32, name string) string { return "/proc/" + strconv.Itoa(int(pid)) + "/" + name }

// numbersIn lists a folder of /proc whose entries are numbers.
func numbersIn(dir string) (numbers []int, err error) {
	folder, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	defer folder.Close()
	names, err := folder.Readdirnames(-1)
	for _, name := range names {
		if n, err := strconv.Atoi(name); err == nil {
			numbers = append(numbers, n)
		}
	}
	return numbers, err
}

func fdPath(pid uint32, number int32) string { return procPath(pid, "fd/"+strconv.Itoa(int(number))) }

func linkOf(pid uint32, number int32) string {
	link, _ := os.Readlink(fdPath(pid, number))
	return link
}

var flagsLine = regexp.MustCompile(`(?m)^flags:\s*(\d+)`)

func entryOf(pid uint32, number int32) entry {
	e := entry{link: linkOf(pid, number)}
	info, _ := os.ReadFile(procPath(pid, "fdinfo/"+strconv.Itoa(int(number))))
	if m := flagsLine.FindSubmatch(info); m != nil {
		flags, _ := strconv.ParseUint(string(m[1]), 8, 64)
		e.closeOnExec = flags&cloExec != 0
	}
	return e
}

// takeList reads the details only of what the table lacks. It returns nil if it may not look.
func takeList(p *process) *list {
	l := &list{began: perf.Now(), entries: map[int32]entry{}}
	numbers, err := numbersIn(procPath(p.pid, "fd"))
	// A process on its way out shows an empty table.
	if len(numbers) == 0 || err != nil {
		if l.gone, l.ended = !proc.Alive(event.PID(p.pid)), perf.Now(); !l.gone {
			return nil
		}
	}
	for _, n := range numbers {
		if l.entries[int32(n)] = (entry{}); p.descriptors[int32(n)] == nil {
			l.entries[int32(n)] = entryOf(p.pid, int32(n))
		}
	}
	l.ended = perf.Now()
	return l
}

func mappingsOf(pid uint32) (mappings []mapping) {
	p, err := procfs.NewProc(int(pid))
	if err != nil {
		return nil
	}
	all, _ := p.ProcMaps()
	for _, m := range all {
		if m.Perms.Execute {
			// A perf record has the device's two halves side by side.
			device := uint64(unix.Major(m.Dev)) | uint64(unix.Minor(m.Dev))<<32
			mappings = append(mappings, mapping{start: uint64(m.StartAddr), end: uint64(m.EndAddr), offset: uint64(m.Offset), file: file{device: device, inode: m.Inode}, path: m.Pathname})
		}
	}
	return mappings
}

// childrenByParent maps each process to those that it has started and that still run.
func childrenByParent() map[uint32][]uint32 {
	children := map[uint32][]uint32{}
	all, _ := procfs.AllProcs()
	for _, p := range all {
		if stat, err := p.Stat(); err == nil && stat.State != "Z" {
			children[uint32(stat.PPID)] = append(children[uint32(stat.PPID)], uint32(p.PID))
		}
	}
	return children
}
