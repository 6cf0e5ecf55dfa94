package counters

import (
	"cmp"

	"github.com/prometheus/procfs"

	"leaktrace/internal/resource"
)

// Usages lists a process's threads and inotify instances, which may run out before its descriptors do.
func Usages(pid int32) (usages []Usage) {
	p, err := procfs.NewProc(int(pid))
	if err != nil {
		return nil
	}
	if stat, err := p.Stat(); err == nil {
		// A thread's stack and its guard page are two mappings.
		byMappings := setting("vm.max_map_count") / 2
		most := cmp.Or(limit(pid, Threads), byMappings)
		usages = append(usages, Usage{resource.Thread.Name, int64(stat.NumThreads), min(most, cmp.Or(byMappings, most))})
	}
	// Reading every link would hold up a process that has very many.
	const mostLinks = 5000
	if n, err := p.FileDescriptorsLen(); err == nil && n <= mostLinks {
		if types, _ := Types(pid); types[resource.InotifyType] > 0 {
			usages = append(usages, Usage{resource.InotifyQuota, types[resource.InotifyType], setting("fs.inotify.max_user_instances")})
		}
	}
	return usages
}

// setting is 0 if it cannot be read.
func setting(name string) int64 {
	files, err := procfs.NewDefaultFS()
	if err != nil {
		return 0
	}
	if values, _ := files.SysctlInts(name); len(values) > 0 {
		return int64(values[0])
	}
	return 0
}
