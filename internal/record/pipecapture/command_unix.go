//go:build unix

package pipecapture

import (
	"os"
	"os/exec"
	"regexp"
	"slices"
	"syscall"

	"github.com/shirou/gopsutil/v4/process"

	"leaktrace/event"
	"leaktrace/internal/source/dotnet/diagipc"
)

// shieldedFromCtrlC makes a session rather than a process group: a group in the
// background would be stopped as soon as it read from the terminal.
func shieldedFromCtrlC() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setsid: true} }

// underShell runs the keeper directly where there is no shell, as in some containers.
func underShell(keeper string) *exec.Cmd {
	cmd := exec.Command("/bin/sh", "-c", `read -r pid; read -r _; while echo "$pid" | "$`+executableVariable+`"; [ $? -gt 128 ]; do sleep 1; done`)
	if _, err := os.Stat(cmd.Path); err != nil {
		cmd = exec.Command(keeper)
	}
	cmd.SysProcAttr = shieldedFromCtrlC()
	return cmd
}

func sendCtrlC(leader event.PID) error { return syscall.Kill(-int(leader), syscall.SIGINT) }

// exitStatus follows the shell's convention for a death by signal.
func exitStatus(state *os.ProcessState) int {
	if status, ok := state.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		return 128 + int(status.Signal())
	}
	return state.ExitCode()
}

// buildServer matches what the SDK leaves idle for minutes. It starts nothing with the environment that it inherited.
var buildServer = regexp.MustCompile(`VBCSCompiler|MSBuild.* [/-]nodemode:`)

// commandLives also counts what the command has left running in the background.
func commandLives(leader event.PID) bool {
	if diagipc.Alive(leader) {
		return true
	}
	pids, _ := process.Pids() // without a list, only the leader counts
	return slices.ContainsFunc(pids, func(pid int32) bool {
		group, err := syscall.Getpgid(int(pid))
		return err == nil && group == int(leader) && diagipc.Alive(event.PID(pid)) && !buildServer.MatchString(CommandLineOf(event.PID(pid)))
	})
}
