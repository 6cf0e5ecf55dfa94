//go:build !linux && !windows

package counters

import (
	"errors"

	"github.com/shirou/gopsutil/v4/process"
)

func (r *Reader) list() (all []Process, err error) {
	processes, err := process.Processes()
	for _, from := range processes {
		started, _ := from.CreateTime()
		image, _ := from.Name()
		p := unread(from.Pid, started, image)
		if n, err := from.NumFDs(); err == nil {
			p.Counts[Handles] = int64(n)
		}
		if n, err := from.NumThreads(); err == nil {
			p.Counts[Threads] = int64(n)
		}
		if memory, err := from.MemoryInfo(); err == nil {
			p.Counts[Memory] = int64(memory.RSS)
		}
		all = append(all, p)
	}
	return all, err
}

func programName(p *Process) string { return p.image }

// DescriptorLimit is 0, since this system does not tell another process's limit.
func DescriptorLimit(int32) int64 { return 0 }

func limit(int32, Counter) int64 { return 0 }

// Types counts a process's handles by type.
func Types(int32) (map[string]int64, error) {
	return nil, errors.New("descriptors are told apart only on Windows and Linux")
}
