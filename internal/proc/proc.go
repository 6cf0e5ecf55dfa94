// Package proc asks the system about other processes. One that has gone, or that hides its details, has none.
package proc

import (
	"fmt"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/shirou/gopsutil/v4/process"

	"leaktrace/event"
	"leaktrace/internal/source"
)

func inspect(pid event.PID) *process.Process { return &process.Process{Pid: int32(pid)} }

// All lists the running processes.
func All() ([]event.PID, error) {
	ids, err := process.Pids()
	pids := make([]event.PID, len(ids))
	for i, id := range ids {
		pids[i] = event.PID(id)
	}
	return pids, err
}

// CommandLine quotes the arguments that have spaces.
func CommandLine(pid event.PID) string {
	arguments, _ := inspect(pid).CmdlineSlice()
	for i, argument := range arguments {
		if strings.Contains(argument, " ") {
			arguments[i] = `"` + argument + `"`
		}
	}
	return strings.Join(arguments, " ")
}

// Name is the program's, which for `dotnet app.dll` is app.
func Name(pid event.PID) string {
	// A server that rewrites its arguments begins them as in "nginx: worker process".
	return strings.TrimSuffix(source.ProgramName(CommandLine(pid)), ":")
}

// Executable is the name of the file that a process runs, or failing that its Name.
func Executable(pid event.PID) string {
	path, err := inspect(pid).Exe()
	if err != nil {
		return Name(pid)
	}
	return filepath.Base(path)
}

// HasName matches the entry assembly or the executable, in any case, with or without an extension.
func HasName(pid event.PID, name string) bool {
	path, _ := inspect(pid).Exe()
	return source.HasName(name, filepath.Base(path), CommandLine(pid))
}

// User names the account that a process runs as.
func User(pid event.PID) string {
	if ids, _ := inspect(pid).Uids(); len(ids) > 0 {
		return fmt.Sprint(ids[0])
	}
	name, _ := inspect(pid).Username() // Windows has no numbers
	return name
}

// Descends is true if a line of living parents leads from a process to ancestor.
func Descends(pid, ancestor event.PID) bool {
	for pid > 1 && pid != ancestor {
		id, err := inspect(pid).Ppid()
		// On Windows a parent's id may have gone to a younger process.
		if err != nil || event.PID(id) == pid || Started(event.PID(id)) > Started(pid) {
			return false
		}
		pid = event.PID(id)
	}
	return pid == ancestor
}

// Getenv reads a variable from the environment that a process started with.
func Getenv(pid event.PID, name string) string {
	for _, entry := range environment(pid) {
		if value, found := strings.CutPrefix(entry, name+"="); found {
			return value
		}
	}
	return ""
}

var sdkFolder = regexp.MustCompile(`[/\\]sdk[/\\]\d+\.\d+\.\d{3}[^/\\]*[/\\]`)

// IsSDK recognizes `dotnet VERB` and what it starts from its own folder, such as MSBuild and the compiler.
func IsSDK(commandLine string) bool {
	return source.ProgramName(commandLine) == "dotnet" || sdkFolder.MatchString(source.EntryPath(commandLine))
}

var idleServer = regexp.MustCompile(`(?i)VBCSCompiler|rzc\.dll"? server|MSBuild.* [/-]nodemode:|\\conhost\.exe`)

// IsIdleServer recognizes a console's host, and what a .NET build leaves waiting for the next one.
func IsIdleServer(pid event.PID) bool { return idleServer.MatchString(CommandLine(pid)) }
