package pipecapture

import (
	"os"
	"syscall"

	"golang.org/x/sys/windows"

	"leaktrace/event"
	"leaktrace/internal/record"
	"leaktrace/internal/source/dotnet/diagipc"
)

func shieldedFromCtrlC() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{CreationFlags: windows.CREATE_NEW_PROCESS_GROUP}
}

func detached() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{CreationFlags: windows.DETACHED_PROCESS}
}

func sendCtrlC(leader event.PID) error { return record.SendCtrlBreak(uint32(leader)) }

func exitStatus(state *os.ProcessState) int { return state.ExitCode() }

func commandLives(leader event.PID) bool { return diagipc.Alive(leader) }
