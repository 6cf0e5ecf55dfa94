package record

import (
	"errors"
	"slices"
	"unsafe"

	"golang.org/x/sys/windows"
)

var getConsoleProcessList = windows.NewLazySystemDLL("kernel32.dll").NewProc("GetConsoleProcessList")

// SendCtrlBreak interrupts a process group: Ctrl-C cannot be aimed at one. Only a process on this console
// can get it, and for any other the call would succeed and leave a stale entry in the console's host.
func SendCtrlBreak(leader uint32) error {
	var pids [1024]uint32
	n, _, _ := getConsoleProcessList.Call(uintptr(unsafe.Pointer(&pids)), uintptr(len(pids)))
	if !slices.Contains(pids[:min(int(n), len(pids))], leader) {
		return errors.New("it does not share this console")
	}
	return windows.GenerateConsoleCtrlEvent(windows.CTRL_BREAK_EVENT, leader)
}
