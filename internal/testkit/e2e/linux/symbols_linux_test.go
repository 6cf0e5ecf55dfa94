package linux

import (
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"leaktrace/internal/finding"
	"leaktrace/internal/testkit/testenv"
)

func TestLinesInEachLanguage(t *testing.T) {
	testenv.Long(t)
	for name, c := range map[string]struct {
		build   []string
		args    []string
		verdict finding.Verdict
	}{
		"C++":           {[]string{"g++", "-O2", "-g", "testdata/leak.cpp"}, nil, finding.Leak},
		"Rust":          {[]string{"rustc", "-O", "-g", "testdata/leak.rs"}, nil, finding.Leak},
		"stripped Go":   {[]string{"go", "build", "-ldflags=-s -w", "testdata/goleak/main.go"}, nil, finding.Leak},
		"Go, finalized": {[]string{"go", "build", "testdata/goleak/main.go"}, []string{"drop"}, finding.Undisposed},
	} {
		t.Run(name, func(t *testing.T) {
			f := only(t, record(t, append([]string{"--", compile(t, "leak", c.build[0], c.build[1:]...)}, c.args...)...))
			checkLine(t, f, c.verdict, c.build[len(c.build)-1], "leak */")
		})
	}
}

func TestSeparateDebugFile(t *testing.T) {
	testenv.Long(t)
	const id = "0123456789abcdef0123456789abcdef01234567"
	program, store := compile(t, "ways", "gcc", "-O2", "-g", "-pthread", "-Wl,--build-id=0x"+id, waysSource), t.TempDir()
	debug := filepath.Join(store, ".build-id", id[:2], id[2:]+".debug")
	run(t, exec.Command("sh", "-c", `mkdir -p "${2%/*}" && $0 --only-keep-debug "$1" "$2" && $0 --strip-all "$1"`, testenv.Tool(t, "objcopy"), program, debug))
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
	t.Run("in a folder", func(t *testing.T) {
		trace := record(t, "--", program, "file", "40")
		if f := only(t, trace); f.Stack[0].Line != 0 {
			t.Errorf("a line without the file: %+v", f)
		}
		checkLine(t, only(t, trace, "--symbols", store), finding.Leak, waysSource, "file */")
	})
	t.Run("on a debuginfod server", func(t *testing.T) {
		routes := http.NewServeMux()
		routes.HandleFunc("/buildid/"+id+"/debuginfo", func(w http.ResponseWriter, r *http.Request) { http.ServeFile(w, r, debug) })
		server := httptest.NewServer(routes)
		defer server.Close()
		t.Setenv("DEBUGINFOD_URLS", server.URL)
		checkLine(t, only(t, record(t, "--", program, "file", "40")), finding.Leak, waysSource, "file */")
	})
}

// Clang writes checksums of the source into DWARF 5. The report reads them from the trace, where record stored them.
func TestSourceOfAnotherVersionGivesNoLine(t *testing.T) {
	t.Parallel()
	trace := record(t, "--", compile(t, "ways", "clang", "-O2", "-gdwarf-5", "-pthread", waysSource), "file", "40")
	if f := only(t, trace, "--source", "."); !strings.Contains(f.Source, "file */") {
		t.Errorf("with the source as it was built: %+v", f)
	}
	built, err := os.ReadFile(waysSource)
	must(t, err)
	edited := t.TempDir()
	must(t, os.WriteFile(filepath.Join(edited, filepath.Base(waysSource)), append([]byte("// edited\n"), built...), 0o600))
	if f := only(t, trace, "--source", edited); f.Source != "" || !strings.Contains(strings.Join(f.Caveats, " "), "checksum") {
		t.Errorf("after an edit: %+v", f)
	}
}
