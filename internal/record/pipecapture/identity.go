package pipecapture

import (
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/shirou/gopsutil/v4/process"

	"leaktrace/event"
	"leaktrace/internal/source/dotnet/eventpipe"
)

// These functions take a process that has gone, or that hides its details, as having none.

func inspect(pid event.PID) *process.Process { return &process.Process{Pid: int32(pid)} }

// CommandLineOf asks the system, since a suspended .NET 8 knows only the path of its host.
func CommandLineOf(pid event.PID) string {
	arguments, _ := inspect(pid).CmdlineSlice()
	for i, argument := range arguments {
		if strings.Contains(argument, " ") {
			arguments[i] = `"` + argument + `"`
		}
	}
	return strings.Join(arguments, " ")
}

func stem(name string) string {
	return strings.TrimSuffix(strings.TrimSuffix(strings.ToLower(name), ".exe"), ".dll")
}

func executableOf(pid event.PID) string {
	path, _ := inspect(pid).Exe()
	return stem(filepath.Base(path))
}

// HasName matches the entry assembly or the executable, in any case, with or without an extension.
func HasName(pid event.PID, name string) bool {
	return stem(eventpipe.ProgramName(CommandLineOf(pid))) == stem(name) || executableOf(pid) == stem(name)
}

var sdkFolder = regexp.MustCompile(`[/\\]sdk[/\\]\d+\.\d+\.\d{3}[^/\\]*[/\\]`)

// IsSDK recognizes `dotnet VERB` and what it starts from its own folder, such as MSBuild and the compiler.
func IsSDK(commandLine string) bool {
	return eventpipe.ProgramName(commandLine) == "dotnet" || sdkFolder.MatchString(eventpipe.EntryPath(commandLine))
}

// mayStartOthers tells a script or a launcher from a program that does its own work.
func mayStartOthers(pid event.PID) bool {
	launchers := []string{"sh", "ash", "bash", "dash", "ksh", "zsh", "fish", "busybox", "cmd", "powershell"}
	children, _ := inspect(pid).Children()
	return len(children) > 0 || slices.Contains(launchers, executableOf(pid))
}

// heldBack reports whether a process has barely run and waits for a processor or the disk, as on a busy machine.
func heldBack(pid event.PID) bool {
	const startUpSeconds = 1 // a runtime connects after a tenth of this
	p := inspect(pid)
	status, _ := p.Status()
	used, err := p.Times()
	return err == nil && used.User+used.System < startUpSeconds && (slices.Contains(status, process.Running) || slices.Contains(status, process.Blocked))
}
