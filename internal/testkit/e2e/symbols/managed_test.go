package symbols_test

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"

	"leaktrace/internal/testkit/dotnettest"
	"leaktrace/internal/testkit/symtest"
	"leaktrace/internal/testkit/testenv"
)

func TestInlinedTrace(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "trace")
	run(t, "import", testenv.Shared(t, "traces/dotnet/inlined.nettrace"), "-o", dir, "--symbols", testenv.Shared(t, "traces/dotnet/programs"))
	r := report(t, dir)
	if stack := r.Findings[0].Stack; site(r.Findings[0]) != "Load.SmallHelper load.cs:10" || stack[1].Position() != "load.cs:14" {
		t.Errorf("stack %+v", stack)
	}
	// The call in Outer is on one line before and after the JIT inlines it.
	query := "SELECT DISTINCT line FROM read_parquet('stacks/*.parquet') WHERE function = 'Load.Outer'"
	if got := strings.Fields(symtest.Run(t, dir, "duckdb", "-csv", "-noheader", "-c", query)); !slices.Equal(got, []string{"14"}) {
		t.Errorf("Load.Outer is at lines %v, want 14", got)
	}
}

func TestPortablePDBOfAnotherBuildIsRefused(t *testing.T) {
	dir := t.TempDir()
	copyFile(t, testenv.Shared(t, "traces/dotnet/programs/s1_gchandle.pdb"), dir, "load.pdb")
	r := report(t, testenv.Shared(t, "traces/dotnet/inlined.nettrace"), "--symbols", dir)
	if site(r.Findings[0]) != "Load.SmallHelper" || len(r.MissingSymbols) != 1 {
		t.Fatalf("site %q, missing %+v", site(r.Findings[0]), r.MissingSymbols)
	}
	wantText(t, r.MissingSymbols[0].Reason, "another build")
}

func record(t *testing.T, command ...string) string {
	if runtime.GOOS == "windows" {
		t.Skip("the expected sites are those of EventPipe")
	}
	dir := filepath.Join(t.TempDir(), "trace")
	run(t, append([]string{"record", "-o", dir, "--"}, command...)...)
	return dir
}

func TestLiveExamplesPrintTheirLines(t *testing.T) {
	testenv.Long(t)
	for name, line := range map[string]string{"sawtooth": "new FileStream(", "gchandle": "new Download()", "timers": "new Timer("} {
		t.Run(name, func(t *testing.T) {
			dir := record(t, dotnettest.Example(t, "dotnet10", name).Command("8")...)
			wantText(t, run(t, "report", dir, "--source", testenv.Root()), "(Program.cs:", line)
		})
	}
}

func TestEmbeddedPDB(t *testing.T) {
	testenv.Long(t)
	assembly := symtest.Assembly(t, `for (var i = 0; i < 300; i++) {
	System.Runtime.InteropServices.GCHandle.Alloc(new byte[100]);
	System.Threading.Thread.Sleep(5);
}`)
	r := report(t, record(t, testenv.Tool(t, "dotnet10"), assembly))
	if len(r.Findings[0].Stack) == 0 || r.Findings[0].Stack[0].Position() != "app.cs:2" {
		t.Errorf("finding %+v, missing %+v", r.Findings[0], r.MissingSymbols)
	}
}

func TestPortablePDBFromACaseSensitiveBucket(t *testing.T) {
	pdb, key := testenv.Shared(t, "traces/dotnet/programs/load.pdb"), regexp.MustCompile(`^/load\.pdb/[0-9a-f]{32}FFFFFFFF/load\.pdb$`)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if key.MatchString(r.URL.Path) {
			http.ServeFile(w, r, pdb)
		} else {
			w.WriteHeader(http.StatusForbidden)
		}
	}))
	defer server.Close()
	r := report(t, testenv.Shared(t, "traces/dotnet/inlined.nettrace"), "--symbols", "srv*"+t.TempDir()+"*"+server.URL)
	wantText(t, site(r.Findings[0]), "load.cs:10")
}

func TestAServerIsToldTheChecksumOfAPackagesPDB(t *testing.T) {
	testenv.Long(t)
	command, dir := dotnettest.Example(t, "dotnet10", "gchandle").Command("3"), t.TempDir()
	built := filepath.Dir(command[1])
	// The assembly also names the place where the compiler wrote its PDB, so both get another name.
	assembly := bytes.ReplaceAll(symtest.Read(t, command[1]), []byte("gchandle.pdb"), []byte("packaged.pdb"))
	copyFile(t, filepath.Join(built, "gchandle.runtimeconfig.json"), dir, "gchandle.runtimeconfig.json")
	command[1] = filepath.Join(dir, "gchandle.dll")
	symtest.Write(t, command[1], assembly)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		sum, err := hex.DecodeString(strings.TrimPrefix(r.Header.Get("SymbolChecksum"), "SHA256:"))
		if err == nil && len(sum) == sha256.Size && bytes.Contains(assembly, sum) {
			http.ServeFile(w, r, filepath.Join(built, "gchandle.pdb"))
		} else {
			w.WriteHeader(http.StatusForbidden)
		}
	}))
	defer server.Close()
	trace := record(t, command...)
	if got := site(report(t, trace).Findings[0]); strings.Contains(got, "Program.cs") {
		t.Fatalf("the PDB was found without the server: %s", got)
	}
	wantText(t, site(report(t, trace, "--symbols", "srv*"+t.TempDir()+"*"+server.URL).Findings[0]), "Program.cs:")
}
