package pipecapture

import (
	"os"
	"syscall"

	"golang.org/x/sys/windows"

	"leaktrace/event"
	"leaktrace/internal/source/dotnet/diagipc"
)

func shieldedFromCtrlC() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{CreationFlags: windows.CREATE_NEW_PROCESS_GROUP}
}

func detached() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{CreationFlags: windows.DETACHED_PROCESS}
}

// sendCtrlC sends Ctrl-Break, the only one of the two that can be aimed at a process group.
func sendCtrlC(leader event.PID) error {
	return windows.GenerateConsoleCtrlEvent(windows.CTRL_BREAK_EVENT, uint32(leader))
}

func exitStatus(state *os.ProcessState) int { return state.ExitCode() }

func commandLives(leader event.PID) bool { return diagipc.Alive(leader) }
