package pipecapture

import (
	"path/filepath"
	"regexp"
	"strings"

	"github.com/shirou/gopsutil/v4/process"

	"leaktrace/event"
	"leaktrace/internal/source"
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

// HasName matches the entry assembly or the executable, in any case, with or without an extension.
func HasName(pid event.PID, name string) bool {
	path, _ := inspect(pid).Exe()
	return source.HasName(name, filepath.Base(path), CommandLineOf(pid))
}

var sdkFolder = regexp.MustCompile(`[/\\]sdk[/\\]\d+\.\d+\.\d{3}[^/\\]*[/\\]`)

// IsSDK recognizes `dotnet VERB` and what it starts from its own folder, such as MSBuild and the compiler.
func IsSDK(commandLine string) bool {
	return source.ProgramName(commandLine) == "dotnet" || sdkFolder.MatchString(source.EntryPath(commandLine))
}
