package symbols_test

import (
	"archive/zip"
	"bytes"
	"errors"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"leaktrace/internal/testkit/symtest"
	"leaktrace/internal/testkit/testenv"
)

const base, otherBase = 0x10000000, 0x20000000

// other is a second library, with its own name and PDB.
func other(t *testing.T) library {
	lib := build(t, strings.ReplaceAll(source, "open_session", "open_other"), otherBase)
	lib.module.Path = `C:\app\other.dll`
	return lib
}

func TestServerTrace(t *testing.T) {
	etl, symbols := testenv.Shared(t, "traces/handles/server.etl.zip"), testenv.Shared(t, "symbols")
	wantText(t, run(t, "report", "--symbols", symbols, "--source", symbols, etl),
		"read_invoice (orders.c:14)", "new_event (orders.c:9), called by begin_session", `HANDLE f = CreateFileW(L"invoice.xml"`)
	wantText(t, run(t, "report", "--symbols", symbols, "--source", t.TempDir(), etl), `Line 14 of C:\src\orders\orders.c was not found under`)

	wantText(t, run(t, "report", etl), "orders.pdb", "--symbols")
	if missing := report(t, etl).MissingSymbols; len(missing) != 1 || missing[0].PDB != "orders.pdb" || missing[0].GUID == "" {
		t.Errorf("missing %+v, want orders.pdb and none of the system's", missing)
	}
}

func TestEachPlaceIsSearched(t *testing.T) {
	lib := build(t, source, base)
	for name, arrange := range map[string]func(t *testing.T, etl string) (trace string){
		"beside the module": func(t *testing.T, _ string) string {
			here := lib
			here.module.Path = lib.Image
			return script(t, []library{here})
		},
		"beside the imported file": func(t *testing.T, etl string) string {
			dir := filepath.Join(t.TempDir(), "trace")
			run(t, "import", etl, "-o", dir)
			copyFile(t, lib.PDB, filepath.Dir(etl), "APP.PDB")
			return dir
		},
		"beside the folder": func(t *testing.T, etl string) string {
			dir := filepath.Join(t.TempDir(), "trace")
			run(t, "import", etl, "-o", dir)
			copyFile(t, lib.PDB, filepath.Dir(dir), "app.pdb")
			return dir
		},
		"in the zip": func(t *testing.T, etl string) string {
			return zipOf(t, map[string]string{"trace.etl": etl, `symbols\` + strings.ReplaceAll(lib.storePath(), "/", `\`): lib.PDB})
		},
		"in a store on _NT_SYMBOL_PATH": func(t *testing.T, etl string) string {
			store := t.TempDir()
			copyFile(t, lib.PDB, store, lib.storePath())
			t.Setenv("_NT_SYMBOL_PATH", "absent;srv*"+store)
			return etl
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := report(t, arrange(t, script(t, []library{lib})))
			stack := r.Findings[0].Stack
			if got := site(r.Findings[0]); got != leakSite || !stack[0].Inlined || stack[1].Function != "serve" || stack[1].Line != 4 {
				t.Errorf("stack %+v, want %s inlined into serve; missing %+v", stack, leakSite, r.MissingSymbols)
			}
		})
	}
}

func zipOf(t *testing.T, files map[string]string) string {
	var data bytes.Buffer
	archive := zip.NewWriter(&data)
	for name, from := range files {
		entry, err := archive.Create(name)
		if err == nil {
			_, err = entry.Write(symtest.Read(t, from))
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	path := filepath.Join(t.TempDir(), "trace.etl.zip")
	if err := errors.Join(archive.Close(), os.WriteFile(path, data.Bytes(), 0o600)); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestFindingIDSurvivesARebuild(t *testing.T) {
	before := build(t, source, base)
	after := build(t, "volatile int more;\nextern \"C\" __declspec(dllexport) int added() { return more * more; }\n"+source, otherBase)
	if before.call == after.call {
		t.Fatal("the rebuild moved nothing")
	}
	first := report(t, script(t, []library{before}), "--symbols", before.Dir+";"+after.Dir).Findings[0]
	second := report(t, script(t, []library{after}), "--symbols", before.Dir, "--symbols", after.Dir).Findings[0]
	if first.ID != second.ID || site(first) != leakSite || site(second) != "open_session app.cpp:5" {
		t.Errorf("%s at %s became %s at %s", first.ID, site(first), second.ID, site(second))
	}
}

func TestWrongPDBIsRefused(t *testing.T) {
	lib := build(t, source, base)
	older := lib
	older.module.PDBAge++
	for name, c := range map[string]struct{ traced, offered library }{"GUID": {lib, other(t)}, "age": {older, lib}} {
		r := report(t, script(t, []library{c.traced}), "--symbols", c.offered.Dir)
		if got := site(r.Findings[0]); got != "" || len(r.MissingSymbols) != 1 {
			t.Fatalf("wrong %s: named %q, missing %+v", name, got, r.MissingSymbols)
		}
		wantText(t, r.MissingSymbols[0].Reason, c.offered.PDB, "another build", c.traced.module.PDBGUID.String(), c.offered.module.PDBGUID.String())
	}
}

func TestDamagedPDBCostsOnlyItsModule(t *testing.T) {
	good, bad := build(t, source, base), other(t)
	etl, whole := script(t, []library{good, bad}), symtest.Read(t, bad.PDB)
	const procedureName = 39 // bytes from the start of its record
	overrun := bytes.Clone(whole)
	for at := 0; bytes.Contains(overrun[at:], []byte("create\x00")); at++ {
		at += bytes.Index(overrun[at:], []byte("create\x00"))
		if record := overrun[at-procedureName:]; record[2] == 0x10 && record[3] == 0x11 {
			record[0], record[1] = 0xFF, 0xFF
		}
	}
	for name, data := range map[string][]byte{"empty": nil, "cut short": whole[:len(whole)/2], "a record overruns": overrun} {
		symtest.Write(t, bad.PDB, data)
		r := report(t, etl, "--symbols", good.Dir, "--symbols", bad.PDB)
		if len(r.Findings) != 2 || site(r.Findings[0]) != leakSite || site(r.Findings[1]) != "" || len(r.MissingSymbols) != 1 {
			t.Fatalf("%s: findings %+v, missing %+v", name, r.Findings, r.MissingSymbols)
		}
		wantText(t, r.MissingSymbols[0].Module+r.MissingSymbols[0].Reason, "other.dll", "damaged")
	}
}

func TestImageGivesExportsOrThePDBsIdentity(t *testing.T) {
	lib := build(t, source, base)
	if r := report(t, script(t, []library{lib}), "--symbols", lib.Image); site(r.Findings[0]) != "serve" || len(r.MissingSymbols) != 1 {
		t.Errorf("with the image alone: %q, missing %+v", site(r.Findings[0]), r.MissingSymbols)
	}
	lib.module.PDBPath = "" // as in an ETL that was not merged
	if got := site(report(t, script(t, []library{lib}), "--symbols", lib.Dir).Findings[0]); got != leakSite {
		t.Errorf("with the image's time stamp alone: %q", got)
	}
	lib.module.TimeStamp++
	if got := site(report(t, script(t, []library{lib}), "--symbols", lib.Dir).Findings[0]); got != "" {
		t.Errorf("with an image of another build: %q", got)
	}
}

func TestServerIsAskedOnlyForModulesInFindings(t *testing.T) {
	leaker, tidy := build(t, source, base), other(t)
	etl, store := script(t, []library{leaker}, tidy), t.TempDir()
	copyFile(t, leaker.PDB, store, leaker.storePath())
	var mu sync.Mutex
	var asked []string
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		asked = append(asked, r.URL.Path[1:])
		http.FileServer(http.Dir(store)).ServeHTTP(w, r)
	}))
	defer server.Close()
	timesAsked := func(lib library) int {
		mu.Lock()
		defer mu.Unlock()
		return len(slices.DeleteFunc(slices.Clone(asked), func(path string) bool { return path != lib.storePath() }))
	}
	t.Setenv("_NT_SYMBOL_PATH", "srv*"+t.TempDir()+"*"+server.URL)

	if got := site(report(t, etl).Findings[0]); got != leakSite || timesAsked(tidy) != 0 {
		t.Errorf("named %q, asked %d times for a module in no finding", got, timesAsked(tidy))
	}
	if got := site(report(t, etl, "--all-symbols").Findings[0]); got != leakSite || timesAsked(tidy) != 1 || timesAsked(leaker) != 1 {
		t.Errorf("with --all-symbols and a warm cache: named %q after asking for %v", got, asked)
	}
}

func TestSymbolizeAddsToWhatIsStored(t *testing.T) {
	leaker, tidy := build(t, source, base), other(t)
	etl, dir := script(t, []library{leaker}, tidy), filepath.Join(t.TempDir(), "trace")
	run(t, "import", etl, "-o", dir, "--symbols", leaker.Image)
	wantText(t, run(t, "symbolize", dir, "--symbols", leaker.Dir), "open_session (app.cpp:3)")
	run(t, "symbolize", dir, "--symbols", tidy.Dir, "--symbols", leaker.Image)

	if r := report(t, dir); site(r.Findings[0]) != leakSite || r.MissingSymbols != nil {
		t.Errorf("without the PDBs: %q, missing %+v", site(r.Findings[0]), r.MissingSymbols)
	}
	query := "SELECT function FROM read_parquet('stacks/*.parquet') WHERE inlined AND line = 3 ORDER BY 1"
	if got := strings.Fields(symtest.Run(t, dir, "duckdb", "-csv", "-noheader", "-c", query)); !slices.Equal(got, []string{"open_other", "open_session"}) {
		t.Errorf("SQL sees %v", got)
	}

	refused := testenv.Run(t, exec.Command(executable, "symbolize", etl))
	if refused.Status != 2 || !strings.Contains(refused.Stderr, "import it") {
		t.Errorf("symbolizing a file: %+v", refused)
	}
}
