package elfid

import (
	"debug/buildinfo"
	"debug/elf"
	"io"
	"regexp"
)

// GoVersion is that of a Go program's main module. It is empty for other files, and for a build that has none.
func GoVersion(f *elf.File, file io.ReaderAt) string {
	if f.Section(".go.buildinfo") == nil {
		return ""
	}
	info, err := buildinfo.Read(file)
	if err != nil || info.Main.Version == "(devel)" {
		return ""
	}
	return info.Main.Version
}

var libraryVersion = regexp.MustCompile(`\.so\.([0-9][0-9.]*)$`)

// VersionInName reads it from a name such as libz.so.1.2.13, since ELF has no field for it.
func VersionInName(path string) string {
	if match := libraryVersion.FindStringSubmatch(path); match != nil {
		return match[1]
	}
	return ""
}
