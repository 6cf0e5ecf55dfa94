package winetest

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

var (
	tracingCalls = []string{
		"StartTraceW", "ControlTraceW", "QueryAllTracesW", "TraceSetInformation", "TraceQueryInformation",
		"EnableTraceEx2", "EnumerateTraceGuidsEx", "OpenTraceW", "ProcessTrace", "CloseTrace",
	}
	listedExport = regexp.MustCompile(`(?m)^\t\[ *\d+\] (\w+)$`)
)

// installStandin replaces sechost.dll with one that has the tracing calls and forwards the rest to a copy of Wine's.
func (p *Prefix) installStandin() error {
	library := p.System32("sechost.dll")
	original, readErr := os.ReadFile(library)
	listing, listErr := exec.Command(objdump, "-p", library).Output()
	sources, globErr := filepath.Glob(testdata("standin", "*.c"))
	if err := errors.Join(readErr, listErr, globErr); err != nil {
		return err
	}
	exports := "EXPORTS\n" + strings.Join(tracingCalls, "\n") + "\n"
	for _, match := range listedExport.FindAllSubmatch(listing, -1) {
		if name := string(match[1]); !slices.Contains(tracingCalls, name) {
			exports += fmt.Sprintf("%s = sechost_wine.%[1]s\n", name)
		}
	}
	definition := filepath.Join(p.dir, "sechost.def")
	return errors.Join(
		// With its mark, Wine would look for the copy among its own libraries.
		os.WriteFile(p.System32("sechost_wine.dll"), bytes.Replace(original, []byte("Wine builtin DLL"), []byte("Wine renamed DLL"), 1), 0o644),
		os.WriteFile(definition, []byte(exports), 0o644),
		os.Remove(library),
		p.CompileC(library, append(sources, definition, "-shared", "-lntdll")...),
	)
}
