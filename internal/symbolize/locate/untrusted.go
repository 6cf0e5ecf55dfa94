package locate

import (
	"regexp"
	"runtime"
	"strings"
	"unicode"
)

// FileName returns the last part of a path that was recorded on any OS.
func FileName(path string) string { return path[strings.LastIndexAny(path, `/\`)+1:] }

var deviceName = regexp.MustCompile(`(?i)^(con|prn|aux|nul|conin\$|conout\$|(com|lpt)[0-9¹²³]) *(\.|$)`)

// safeName is true if name, joined to a folder or a URL, can only mean a file directly inside it.
func safeName(name string) bool {
	return strings.Trim(name, ". ") != "" && !strings.ContainsAny(name, `/\:`) &&
		!strings.ContainsFunc(name, unicode.IsControl) && !deviceName.MatchString(name)
}

var (
	drivePath  = regexp.MustCompile(`^(?:\\[\\?]\?\\)?([A-Za-z]:[\\/].*)$`)
	volumePath = regexp.MustCompile(`(?i)^\\Device\\HarddiskVolume\d+\\`)
	unixPath   = regexp.MustCompile(`^/[^/\\]`)
	parentStep = regexp.MustCompile(`[\\/]\.\.[ .]*([\\/]|$)`)
)

// LocalPath returns a path from a trace in a form that may be opened, or "" if it does not
// name a local disk. Opening a UNC path would send the user's credentials to the host that it names.
func LocalPath(recorded string) string { return localPath(recorded, runtime.GOOS == "windows") }

func localPath(recorded string, windows bool) string {
	switch {
	case parentStep.MatchString(recorded):
	case windows && drivePath.MatchString(recorded):
		return drivePath.FindStringSubmatch(recorded)[1]
	case windows && volumePath.MatchString(recorded):
		return `\\?\GLOBALROOT` + recorded
	case !windows && unixPath.MatchString(recorded):
		return recorded
	}
	return ""
}
