package record

import (
	"errors"
	"os"
	"slices"
	"syscall"
	"unsafe"

	"golang.org/x/sys/windows"
)

func (c *Command) configure(plan *Plan) error {
	if plan.User != "" {
		return errors.New("on Windows, --user would need that user's password: start the program as them, and record it with --name")
	}
	// A group of its own keeps Ctrl-C from it until its handles and methods have been listed.
	c.Cmd.SysProcAttr = &syscall.SysProcAttr{CreationFlags: windows.CREATE_NEW_PROCESS_GROUP}
	c.ignoresInterrupt = true
	return nil
}

func inForeground() bool { return false }

var getConsoleProcessList = windows.NewLazySystemDLL("kernel32.dll").NewProc("GetConsoleProcessList")

// signal sends Ctrl-Break, since Ctrl-C cannot be aimed at a group. Only a process on this console
// can get it, and for any other the call would succeed and leave a stale entry in the console's host.
func (c *Command) signal(cause error) error {
	if errors.Is(cause, ErrHurry) {
		return errors.New("a console that closes tells every process itself")
	}
	var pids [1024]uint32
	n, _, _ := getConsoleProcessList.Call(uintptr(unsafe.Pointer(&pids)), uintptr(len(pids)))
	if !slices.Contains(pids[:min(int(n), len(pids))], uint32(c.PID())) {
		return errors.New("it does not share this console")
	}
	return windows.GenerateConsoleCtrlEvent(windows.CTRL_BREAK_EVENT, uint32(c.PID()))
}

func exitStatus(state *os.ProcessState) int { return state.ExitCode() }

func diedOfRelay(status int) bool { return uint32(status) == uint32(windows.STATUS_CONTROL_C_EXIT) }
