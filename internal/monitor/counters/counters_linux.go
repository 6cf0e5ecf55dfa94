package counters

import (
	"bytes"
	"cmp"
	"strconv"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"leaktrace/event"
	"leaktrace/internal/proc"
	"leaktrace/internal/source/linux"
)

// Fields of /proc/PID/stat, counted from the one after the name.
const statThreads, statStarted = 17, 19

// list parses only the fields it needs: procfs takes several times as long over each process.
func (r *Reader) list() ([]Process, error) {
	procs, err := procfs.AllProcs()
	all := make([]Process, 0, len(procs))
	for _, process := range procs {
		// A kernel thread has no memory, and nor has a process that has exited.
		private, hasMemory := privateBytes(r.read(process.PID, "status"))
		if !hasMemory {
			continue
		}
		stat := r.read(process.PID, "stat")
		open, closed := bytes.IndexByte(stat, '('), bytes.LastIndexByte(stat, ')')
		if open < 0 || closed < open {
			continue
		}
		p := unread(int32(process.PID), field(stat[closed+1:], statStarted), string(stat[open+1:closed]))
		p.Counts[Threads], p.Counts[Memory] = field(stat[closed+1:], statThreads), private
		if n, err := process.FileDescriptorsLen(); err == nil {
			p.Counts[Handles] = int64(n)
		}
		all = append(all, p)
	}
	return all, err
}

// privateBytes counts what is swapped out too, or a leak that nothing touches again would look flat.
func privateBytes(status []byte) (n int64, found bool) {
	_, resident, found := bytes.Cut(status, []byte("\nRssAnon:"))
	_, swapped, _ := bytes.Cut(resident, []byte("\nVmSwap:"))
	return (field(resident, 0) + field(swapped, 0)) << 10, found
}

// read returns nothing for a process that has gone. The bytes last until the next call.
func (r *Reader) read(pid int, name string) []byte {
	if r.buffer == nil {
		r.buffer = make([]byte, 16<<10)
	}
	file, err := unix.Open("/proc/"+strconv.Itoa(pid)+"/"+name, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil
	}
	n, _ := unix.Read(file, r.buffer)
	_ = unix.Close(file)
	return r.buffer[:max(n, 0)]
}

func field(line []byte, index int) int64 {
	for text := range bytes.FieldsSeq(line) {
		if index--; index < 0 {
			n, _ := strconv.ParseInt(string(text), 10, 64)
			return n
		}
	}
	return 0
}

func programName(p *Process) string {
	return cmp.Or(proc.Name(event.PID(p.PID)), p.image)
}

// DescriptorLimit is the most that a process may have open, or 0 if that is not known.
func DescriptorLimit(pid int32) int64 { return limit(pid, Handles) }

func limit(pid int32, c Counter) int64 {
	p, err := procfs.NewProc(int(pid))
	if err != nil {
		return 0
	}
	limits, _ := p.Limits()
	if c != Threads {
		return max(0, int64(limits.OpenFiles))
	}
	most := max(0, int64(limits.Processes))
	if room, limited := proc.TaskRoom(event.PID(pid)); limited {
		stat, _ := p.Stat()
		inGroup := int64(stat.NumThreads) + room
		return min(inGroup, cmp.Or(most, inGroup))
	}
	return most
}

// Types counts a process's handles by type.
func Types(pid int32) (map[string]int64, error) {
	p, err := procfs.NewProc(int(pid))
	if err != nil {
		return nil, err
	}
	links, err := p.FileDescriptorTargets()
	counts := map[string]int64{}
	for _, link := range links {
		if link != "" {
			typeName, _ := linux.ReadLink(link)
			counts[typeName]++
		}
	}
	return counts, err
}
