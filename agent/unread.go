package agent

import (
	"bytes"
	"slices"
)

const readable = ".etl, .nettrace and .gcdump files, alone or in a zip, tar or gzip file"

// unreadKind names a file that people take for a trace, and says what to do. It is empty for any other.
func unreadKind(head []byte) string {
	has := func(at int, signatures ...string) bool {
		return len(head) > at && slices.ContainsFunc(signatures, func(s string) bool { return bytes.HasPrefix(head[at:], []byte(s)) })
	}
	serializes := func(class string) bool { return has(4, "!FastSerialization") && bytes.Contains(head, []byte(class)) }
	elfCore, machOCore := has(0, "\x7fELF") && has(16, "\x04\x00"), has(0, "\xcf\xfa\xed\xfe") && has(12, "\x04\x00")
	switch {
	case has(0, "MDMP", "PAGEDU"), elfCore, machOCore:
		return "a memory dump, which does not say where anything was opened: record the running program with `leaktrace record`, " +
			"or take a .gcdump of it with `dotnet-gcdump collect`; WinDbg and dotnet-dump read this file"
	case serializes("TraceLog"):
		return "an .etlx file, PerfView's index of a recording: give the .etl or .nettrace file that it was made from"
	case serializes("EventPipe"), serializes("Trace"):
		return "a .netperf file, the format of .NET Core 2: record again with `leaktrace record` or a current `dotnet-trace collect`"
	case has(0, "PERFILE2"):
		return "a recording made by perf: record the program with `leaktrace record`"
	case has(0, "PAR1"):
		return "one Parquet file: name the folder of its trace, which holds manifest.json"
	case has(0, "7z\xbc\xaf", "Rar!", "\xfd7zXZ", "\x28\xb5\x2f\xfd", "BZh", "MSCF"):
		return "an archive of a kind that leaktrace does not unpack: unpack it first"
	}
	return ""
}
