package proc

import (
	"math"

	"github.com/shirou/gopsutil/v4/mem"

	"leaktrace/event"
)

const unlimited = math.MaxInt64

// MemoryRoom is how many more bytes a process can take before the first of its limits, or the machine's, stops it.
func MemoryRoom(pid event.PID) int64 {
	room := limitedRoom(pid)
	if machine, err := mem.VirtualMemory(); err == nil {
		room = min(room, int64(machine.Available))
	}
	return max(0, room)
}
