package main

import (
	"os"

	"golang.org/x/sys/windows"
)

// enableEscapes fails on consoles older than Windows 10, which would print the escapes.
func enableEscapes(console *os.File) bool {
	var mode uint32
	handle := windows.Handle(console.Fd())
	return windows.GetConsoleMode(handle, &mode) == nil &&
		windows.SetConsoleMode(handle, mode|windows.ENABLE_VIRTUAL_TERMINAL_PROCESSING) == nil
}
