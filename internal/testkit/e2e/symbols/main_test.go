// Package symbols_test drives the executable with symbols in each place that it searches.
package symbols_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"leaktrace/internal/finding"
	"leaktrace/internal/symbolize/image"
	"leaktrace/internal/testkit/etlscript"
	"leaktrace/internal/testkit/symtest"
	"leaktrace/internal/testkit/testenv"
)

var executable string

func TestMain(m *testing.M) { testenv.SlowMain(m, &executable) }

func run(t *testing.T, args ...string) string {
	t.Helper()
	result := testenv.Run(t, exec.Command(executable, args...))
	if result.Status != 0 {
		t.Fatalf("leaktrace %v: status %d\n%s", args, result.Status, result.Stderr)
	}
	return result.Stdout
}

func report(t *testing.T, args ...string) (r finding.Report) {
	t.Helper()
	if err := json.Unmarshal([]byte(run(t, append([]string{"report", "--format", "json"}, args...)...)), &r); err != nil {
		t.Fatal(err)
	}
	if len(r.Findings) == 0 {
		t.Fatalf("no finding in the report on %v", args)
	}
	return r
}

// site gives the top of a finding's stack as "function file:line".
func site(f finding.Finding) string {
	return strings.TrimSpace(f.Stack[0].Function + " " + f.Stack[0].Position())
}

func wantText(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is not in:\n%s", part, text)
		}
	}
}

// source leaks in a function that is inlined into an export.
const source = `volatile int sink;
__declspec(noinline) int create() { return sink; }
static int open_session() { return create() + 1; }
extern "C" __declspec(dllexport) int serve() { return open_session() * 3; }
`

const leakSite = "open_session app.cpp:3"

// library is a built DLL, as a trace records it.
type library struct {
	symtest.Built
	module etlscript.Module
	// call is the return address of the call to create.
	call uint64
}

func build(t *testing.T, source string, base uint64) library {
	t.Helper()
	lib := library{Built: symtest.Program{Source: source, Arch: "x86_64", Flags: []string{"-O2"}}.Build(t)}
	data := symtest.Read(t, lib.Image)
	f, err := image.Open(bytes.NewReader(data), int64(len(data)))
	if err != nil {
		t.Fatal(err)
	}
	lib.module = etlscript.Module{
		Path: `C:\app\app.dll`, Base: base, Size: uint64(f.Size), TimeStamp: f.TimeStamp,
		PDBPath: f.PDBs[0].Path, PDBGUID: f.PDBs[0].ID.GUID, PDBAge: f.PDBs[0].ID.Age,
	}
	const imageBase, callSize = 0x180000000, 5
	for line := range strings.Lines(symtest.Run(t, lib.Dir, "llvm-objdump", "-d", "app.dll")) {
		if strings.Contains(line, "call") {
			if _, err := fmt.Sscanf(line, "%x:", &lib.call); err != nil {
				t.Fatal(err)
			}
		}
	}
	lib.call -= imageBase - callSize
	return lib
}

// storePath is where a symbol store keeps the library's PDB.
func (lib library) storePath() string {
	return fmt.Sprintf("app.pdb/%X%X/app.pdb", lib.module.PDBGUID[:], lib.module.PDBAge)
}

// script writes a trace in which each leaker leaks, the first most, and each of tidy closes what it opens.
func script(t *testing.T, leakers []library, tidy ...library) string {
	t.Helper()
	return etlscript.File(t, etlscript.Options{}, func(s *etlscript.Script) {
		app := s.Running("host.exe", 100)
		for _, lib := range append(tidy, leakers...) {
			app.Load(lib.module)
		}
		for range 50 {
			for i, lib := range leakers {
				for range len(leakers) - i {
					app.Main.Open("Event", app.StackAt(lib.module.At(lib.call)))
				}
			}
			for _, lib := range tidy {
				app.Main.Close(app.Main.Open("File", app.StackAt(lib.module.At(lib.call))))
			}
			s.Sleep(time.Second)
		}
	})
}

func copyFile(t *testing.T, from string, to ...string) {
	t.Helper()
	symtest.Write(t, filepath.Join(to...), symtest.Read(t, from))
}
