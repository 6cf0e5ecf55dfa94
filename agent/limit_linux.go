package agent

import "github.com/prometheus/procfs"

// descriptorLimit is the most that a process may have open, or 0 if that is not known.
func descriptorLimit(pid int32) int64 {
	p, err := procfs.NewProc(int(pid))
	if err != nil {
		return 0
	}
	limits, _ := p.Limits()
	return max(0, int64(limits.OpenFiles))
}
