package source

import (
	"regexp"
	"strings"
)

// Off Windows the runtime joins its arguments with spaces and quotes none of them.
var (
	dotnetHost = regexp.MustCompile(`(?i)^"?((?:[^"]*?[/\\])?)dotnet(?:\.exe)?"? +(.*)`)
	// laterArgument shows that what looked like the host's folder is several arguments.
	laterArgument = regexp.MustCompile(` [-/]| \w:\\`)
	// hostOption is what the dotnet host takes ahead of the assembly.
	hostOption = regexp.MustCompile(`^(?:(?:exec|--[\w-]+ +(?:"[^"]*"|\S+)) +)*`)
	// sdkVerb is a command of the SDK, whose arguments may name assemblies that it does not run itself.
	sdkVerb   = regexp.MustCompile(`^(?:run|watch|test|vstest|build|msbuild|publish|tool|fsi) `)
	assembly  = regexp.MustCompile(`(?i)^"?(.*?)\.(?:dll|exe)(?:"| |$)`)
	firstWord = regexp.MustCompile(`^(?:"([^"]*)"|(\S*))`)
)

// EntryPath returns the path of the program that a .NET process runs, without an
// extension: its entry assembly if the dotnet host runs it, and otherwise its executable.
func EntryPath(commandLine string) string {
	// An application's own host is followed by the assembly of the same name.
	if both, _, _ := strings.Cut(commandLine, ".dll"); len(both)%2 == 1 {
		if path := both[:len(both)/2]; both == path+" "+path {
			return path
		}
	}
	if host := dotnetHost.FindStringSubmatch(commandLine); host != nil && !laterArgument.MatchString(host[1]) {
		arguments := hostOption.ReplaceAllString(host[2], "")
		if m := assembly.FindStringSubmatch(arguments); m != nil && !sdkVerb.MatchString(arguments) {
			return m[1]
		}
	}
	word := firstWord.FindStringSubmatch(commandLine)
	return strings.TrimSuffix(word[1]+word[2], ".exe")
}

// ProgramName returns what a user calls the program with this command line.
func ProgramName(commandLine string) string {
	path := EntryPath(commandLine)
	return path[strings.LastIndexAny(path, `/\`)+1:]
}

// Stem is a program's name as --name compares it: in lower case, and without .exe or .dll.
func Stem(name string) string {
	return strings.TrimSuffix(strings.TrimSuffix(strings.ToLower(name), ".exe"), ".dll")
}

// HasName is the test of --name, for every source. It matches a process's executable or its entry assembly.
func HasName(name, executable, commandLine string) bool {
	wanted := Stem(name)
	return wanted != "" && (wanted == Stem(executable) || wanted == Stem(ProgramName(commandLine)))
}
