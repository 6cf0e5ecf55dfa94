package symbols_test

import (
	"path/filepath"
	"strings"
	"testing"

	"leaktrace/internal/testkit/symtest"
	"leaktrace/internal/testkit/testenv"
)

func TestSourceOfAnotherVersionGivesNoLine(t *testing.T) {
	for kind, c := range map[string]struct{ trace, symbols, file, line string }{
		"Windows PDB":  {"traces/handles/server.etl.zip", "symbols", "symbols/orders.c", `CreateFileW(L"invoice.xml"`},
		"portable PDB": {"traces/dotnet/inlined.nettrace", "traces/dotnet/programs", "traces/dotnet/programs/load.cs", "GCHandle.Alloc("},
	} {
		t.Run(kind, func(t *testing.T) {
			built := string(symtest.Read(t, testenv.Shared(t, c.file)))
			reportWith := func(source string) string {
				dir := t.TempDir()
				symtest.Write(t, filepath.Join(dir, filepath.Base(c.file)), []byte(source))
				return run(t, "report", testenv.Shared(t, c.trace), "--symbols", testenv.Shared(t, c.symbols), "--source", dir)
			}
			wantText(t, reportWith(built), c.line)
			wantText(t, reportWith(strings.ReplaceAll(built, "\n", "\r\n")), c.line)
			if text := reportWith(built + "// edited\n"); strings.Contains(text, c.line) || !strings.Contains(text, "checksum") {
				t.Errorf("after an edit:\n%s", text)
			}
		})
	}
}
