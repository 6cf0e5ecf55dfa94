//go:build unix

package helper

import (
	"os"
	"os/exec"
	"syscall"
)

// underShell runs the helper directly where there is no shell, as in some containers.
func underShell(self string) *exec.Cmd {
	cmd := exec.Command("/bin/sh", "-c", `read -r line; read -r _; while echo "$line" | "$`+executableVariable+`"; [ $? -gt 128 ]; do sleep 1; done`)
	if _, err := os.Stat(cmd.Path); err != nil {
		cmd = exec.Command(self)
	}
	// A session of its own keeps the terminal's signals from it.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	return cmd
}
