package helper

import (
	"os/exec"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/windows"
)

// underShell gives the helper a second life, in which it has nothing to read.
func underShell(string) *exec.Cmd {
	const helper = `"%` + executableVariable + `%"`
	system, _ := windows.GetSystemDirectory() // Without it, PATH is searched.
	cmd := exec.Command(filepath.Join(system, "cmd.exe"))
	cmd.SysProcAttr = &syscall.SysProcAttr{CreationFlags: windows.CREATE_NO_WINDOW, CmdLine: `cmd /d /s /c "` + helper + ` || ` + helper + `"`}
	return cmd
}
