package top

import (
	"fmt"

	"leaktrace/event"
	"leaktrace/internal/source/dotnet/diagipc"
)

// Choice is a process to record.
type Choice struct {
	PID       int32
	Snapshots bool
}

// snapshotPeriod gives the three snapshots that a verdict needs within a short repro.
const snapshotPeriod = "20s"

// Arguments are those of `leaktrace record`.
func (c Choice) Arguments() []string {
	arguments := []string{"--pid", fmt.Sprint(c.PID)}
	if c.Snapshots {
		return append(arguments, "--snapshot-every", snapshotPeriod)
	}
	return arguments
}

// isDotNet asks for the runtime's diagnostics channel, and does not connect to it.
func isDotNet(pid int32) bool {
	_, err := diagipc.Find(event.PID(pid))
	return err == nil
}
