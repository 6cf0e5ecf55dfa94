package pipecapture

import (
	"os"
	"os/exec"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/windows"

	"leaktrace/event"
	"leaktrace/internal/record"
	"leaktrace/internal/source/dotnet/diagipc"
)

func shieldedFromCtrlC() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{CreationFlags: windows.CREATE_NEW_PROCESS_GROUP}
}

// underShell gives the keeper a second life, in which it no longer knows the command and stays for a minute.
func underShell(string) *exec.Cmd {
	const keeper = `"%` + executableVariable + `%"`
	system, _ := windows.GetSystemDirectory() // Without it, PATH is searched.
	cmd := exec.Command(filepath.Join(system, "cmd.exe"))
	cmd.SysProcAttr = &syscall.SysProcAttr{CreationFlags: windows.CREATE_NO_WINDOW, CmdLine: `cmd /d /s /c "` + keeper + ` || ` + keeper + `"`}
	return cmd
}

func sendCtrlC(leader event.PID) error { return record.SendCtrlBreak(uint32(leader)) }

func exitStatus(state *os.ProcessState) int { return state.ExitCode() }

func commandLives(leader event.PID) bool { return diagipc.Alive(leader) }
