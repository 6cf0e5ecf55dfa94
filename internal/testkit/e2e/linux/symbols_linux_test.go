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

// Each script builds $0 from $1, in the folder of $0.
func TestEachKindOfDebugData(t *testing.T) {
	const source = "testdata/inlined.c"
	const separate = `objcopy --only-keep-debug $0 app.dbg && objcopy --strip-all --add-gnu-debuglink=app.dbg $0`
	needRights(t)
	for _, tool := range []string{"gcc", "musl-gcc", "objcopy", "dwz", "xz"} {
		testenv.Tool(t, tool)
	}
	for name, c := range map[string]struct {
		script, function string
		lacksLine        bool
	}{
		"debug link":              {script: `gcc -O2 -g -o $0 $1 && ` + separate + ` && mkdir .debug && mv app.dbg .debug`, function: "open_settings"},
		"debug link, no build id": {script: `gcc -O2 -g -Wl,--build-id=none -o $0 $1 && ` + separate, function: "open_settings"},
		"split DWARF":             {script: `gcc -O2 -g -gsplit-dwarf -D_FORTIFY_SOURCE=2 -o $0 $1`, function: "main"},
		"dwz":                     {script: `gcc -O2 -g -o $0 $1 && cp $0 twin && mkdir z && dwz -m z/common $0 twin`, function: "open_settings"},
		"static musl":             {script: `musl-gcc -O2 -g -static -o $0 $1`, function: "open_settings"},
		"MiniDebugInfo": {
			script:   `gcc -O2 -o $0 $1 && objcopy --only-keep-debug $0 mini && xz mini && objcopy --strip-all --add-section .gnu_debugdata=mini.xz $0`,
			function: "main", lacksLine: true,
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			absolute, err := filepath.Abs(source)
			must(t, err)
			program := filepath.Join(t.TempDir(), "app")
			run(t, exec.Command("sh", "-c", `cd ${0%/*} && `+c.script, program, absolute))
			f := only(t, record(t, "--", program))
			if !c.lacksLine {
				checkLine(t, f, finding.Leak, source, "leak */")
			}
			if f.Site != "app!"+c.function {
				t.Errorf("the site is %s", f.Site)
			}
		})
	}
}

// The second program may get the first one's inode, and is itself replaced while it runs.
func TestProgramsThatAreDeletedKeepTheirNames(t *testing.T) {
	t.Parallel()
	first, second := compileC(t, "first", "testdata/inlined.c"), compileC(t, "second", waysSource)
	const script = `cd "$2" && cp "$0" one && ./one && rm one && cp "$1" two && { ./two file 40 & sleep 0.3; rm two; cp "$0" two; wait; }`
	found := report(t, record(t, "--", "sh", "-c", script, first, second, t.TempDir())).Findings
	if len(found) != 2 {
		t.Fatalf("%+v", found)
	}
	checkLine(t, found[0], finding.Leak, "testdata/inlined.c", "leak */")
	checkLine(t, found[1], finding.Leak, waysSource, "file */")
}
