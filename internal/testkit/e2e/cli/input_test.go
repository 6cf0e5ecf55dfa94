package cli_test

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"leaktrace/internal/testkit/etlscript"
	"leaktrace/internal/testkit/heaptest"
	"leaktrace/internal/testkit/testenv"
)

func write(t *testing.T, name string, data []byte) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	must(t, os.WriteFile(path, data, 0o600))
	return path
}

func read(t *testing.T, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	must(t, err)
	return data
}

func zipped(t *testing.T, files map[string][]byte) []byte {
	t.Helper()
	var out bytes.Buffer
	archive := zip.NewWriter(&out)
	for name, data := range files {
		entry, err := archive.Create(name)
		must(t, err)
		_, err = entry.Write(data)
		must(t, err)
	}
	must(t, archive.Close())
	return out.Bytes()
}

func gzipped(t *testing.T, data []byte) []byte {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, err := w.Write(data)
	must(t, errors.Join(err, w.Close()))
	return out.Bytes()
}

func tarred(t *testing.T, files fs.FS) []byte {
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	must(t, errors.Join(w.AddFS(files), w.Close()))
	return out.Bytes()
}

func TestBadInputNamesItsCause(t *testing.T) {
	for want, path := range map[string]string{
		"is empty":                                 write(t, "empty.etl", nil),
		"is not a trace":                           write(t, "notes.etl", bytes.Repeat([]byte("not a trace\r\n"), 200)),
		"is a memory dump":                         write(t, "app.dmp", []byte("MDMP\x93\xa7\x00\x00")),
		"is a .netperf file":                       write(t, "app.netperf", []byte("\x14\x00\x00\x00!FastSerialization.1\x05\x05\x01\x03\x00\x00\x00\x00\x00\x00\x00\x05\x00\x00\x00Trace")),
		"It holds a memory dump":                   write(t, "core.gz", gzipped(t, []byte("MDMP\x93\xa7"))),
		"4 archives inside one another":            write(t, "deep.gz", gzipped(t, gzipped(t, gzipped(t, gzipped(t, gzipped(t, []byte("a"))))))),
		"holds no .etl, .nettrace or .gcdump file": write(t, "photos.zip", zipped(t, map[string][]byte{"a.txt": []byte("a")})),
		"version 6":                                write(t, "new.nettrace", []byte("Nettrace\x00\x00\x00\x00\x06\x00\x00\x00\x00\x00\x00\x00................")),
		filepath.Join("nowhere", "no.etl"):         filepath.Join("nowhere", "no.etl"),
	} {
		dir := filepath.Join(t.TempDir(), "out")
		contains(t, leaktrace(t, 1, "import", path, "-o", dir).Stderr, want)
		contains(t, leaktrace(t, 1, "report", path).Stderr, want)
		if _, err := os.Stat(dir); err == nil {
			t.Errorf("%s left a folder", path)
		}
	}
}

func TestFilesAsUsersSaveThem(t *testing.T) {
	file := leakyFile(t, "a")
	data := read(t, file)
	dir := imported(t, file).Dir()
	folder := map[string][]byte{}
	must(t, fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			folder[`my trace\`+strings.ReplaceAll(name, "/", `\`)] = read(t, filepath.Join(dir, name))
		}
		return err
	}))
	renamed := filepath.Join(t.TempDir(), "it's [a] trace é")
	must(t, os.Rename(dir, renamed))
	marked := imported(t, file).Dir()
	must(t, os.WriteFile(filepath.Join(marked, "manifest.json"), append([]byte("\ufeff"), read(t, filepath.Join(marked, "manifest.json"))...), 0o600))
	littered := filepath.Dir(write(t, ".DS_Store", []byte("litter")))
	leaktrace(t, 0, "import", file, "-o", littered)
	for _, path := range []string{
		write(t, "CAPITALS.ETL", data), write(t, "no extension", data), write(t, "wrong.nettrace", data),
		write(t, "A.ZIP", zipped(t, map[string][]byte{`deep\er\a.ETL`: data, "LogFile.txt": []byte("log"), "../../outside.etl": data})),
		write(t, "a.etl.gz", gzipped(t, data)), write(t, "a.tar.gz", gzipped(t, tarred(t, fstest.MapFS{"logs/a.etl": {Data: data}, "logs/._a.etl": {}}))),
		write(t, "outer.zip", zipped(t, map[string][]byte{"inner.zip": zipped(t, map[string][]byte{"a.etl": data})})),
		write(t, "support.zip", zipped(t, map[string][]byte{"a.etl": data, "manifest.json": []byte(`{"name": "an extension"}`)})),
		write(t, "trace.tgz", gzipped(t, tarred(t, os.DirFS(renamed)))), marked, littered,
		write(t, "folder.zip", zipped(t, folder)), renamed, filepath.Dir(renamed), filepath.Join(renamed, "manifest.json"),
	} {
		if report := reportOf(t, path); answers(report) != leakyAnswer || !report.Trace.Complete {
			t.Errorf("%s: %s, %+v", path, answers(report), report.Trace)
		}
	}
}

func TestDamagedFilesYieldWhatIsReadable(t *testing.T) {
	data := read(t, leakyFile(t, "a"))
	archive := zipped(t, map[string][]byte{"a.etl": data})
	packed, holed := gzipped(t, data), bytes.Clone(data)
	copy(holed[len(data)/3:], bytes.Repeat([]byte{0x5A}, 6000))
	for name, damaged := range map[string][]byte{"cut.etl": data[:len(data)*2/3], "holed.etl": holed, "cut.zip": archive[:len(archive)*2/3], "cut.gz": packed[:len(packed)*3/4]} {
		report := reportOf(t, write(t, name, damaged))
		if report.Trace.Complete || len(report.Findings) == 0 || report.Findings[0].Outstanding < 300 || report.Findings[0].Site != "app.exe+0x10" {
			t.Errorf("%s: %s, %+v", name, answers(report), report.Trace)
		}
		contains(t, strings.Join(report.Notes, "\n"), "incomplete")
	}
}

func TestExitStatuses(t *testing.T) {
	leaky := leakyFile(t, "a")
	healthy := etlscript.File(t, etlscript.Options{}, func(s *etlscript.Script) {
		app := s.Running("app.exe", 100)
		app.Main.Close(app.Main.Open("Event", app.Stack(0x10)))
	})
	blind := etlscript.File(t, etlscript.Options{NoHandleTracing: true}, func(s *etlscript.Script) { s.Running("app.exe", 100) })
	leaktrace(t, 3, "report", leaky, "--fail-on", "leak")
	leaktrace(t, 3, "import", leaky, "--fail-on", "undisposed")
	contains(t, leaktrace(t, 0, "report", healthy, "--fail-on", "leak").Stdout, "no leak found")
	contains(t, leaktrace(t, 1, "report", blind, "--fail-on", "leak").Stderr, "could not have shown a leak")
	contains(t, leaktrace(t, 1, "report", leaky, "--from", "nope").Stderr, "neither a mark nor a time")
	for _, args := range [][]string{
		{"repport"}, {"report"}, {"report", leaky, "--format", "xml"}, {"report", leaky, "--fail-on", "leek"}, {"report", leaky, "-o", leaky},
		{"record"}, {"record", "--pid", "1", "--all"}, {"record", "--all", "--max-size", "big"}, {"mark"},
	} {
		contains(t, leaktrace(t, 2, args...).Stderr, "--help")
	}
}

func TestFolderWithAnythingInItIsNeverOverwritten(t *testing.T) {
	precious := write(t, "thesis.txt", []byte("mine"))
	for _, dir := range []string{filepath.Dir(precious), precious} {
		contains(t, leaktrace(t, 1, "import", leakyFile(t, "a"), "-o", dir).Stderr, "never overwritten")
	}
	if entries, _ := os.ReadDir(filepath.Dir(precious)); len(entries) != 1 || string(read(t, precious)) != "mine" {
		t.Errorf("the folder now holds %v", entries)
	}
}

func TestNoCommandLetsATraceActOnTheTerminal(t *testing.T) {
	const controls = "\x1b\u009b\u202e"
	const name = "a" + controls + "z"
	file := etlscript.File(t, etlscript.Options{}, func(s *etlscript.Script) {
		app := s.Running(name+".exe", 100)
		app.Holds("Key").Named(name)
		for range 600 {
			app.Main.Open("File", app.Stack(0x10)).Named(name)
			s.Sleep(100 * time.Millisecond)
		}
	})
	p := heaptest.New()
	p.Static(name, p.New(name, 1<<20, p.New(name+"2", 24)))
	dump := write(t, "a.gcdump", p.Dump(heaptest.Dump{Process: name, PID: 1}))
	for _, command := range [][]string{
		{"report", file, "--all"}, {"report", dump}, {"diff", file, file}, {"heap", "types", dump}, {"heap", "roots", dump, name}, {"heap", "refs", dump, name},
	} {
		for _, format := range []string{"text", "json"} {
			result := leaktrace(t, 0, append(command, "--format", format)...)
			if all := result.Stdout + result.Stderr; strings.ContainsAny(all, controls) || !strings.Contains(all, `\u202ez`) {
				t.Errorf("%s as %s printed %q", command[:2], format, all)
			}
		}
	}
	for _, result := range []testenv.Result{leaktrace(t, 0, "import", file), leaktrace(t, 1, "heap", "roots", dump, "z"), leaktrace(t, 1, "report", name)} {
		if strings.ContainsAny(result.Stdout+result.Stderr, controls) {
			t.Errorf("printed %q", result.Stdout+result.Stderr)
		}
	}
}

func TestTextReport(t *testing.T) {
	want := `Found 1 leak (60 s, RECORDS records)

LEAK  600 File handles in app.exe (pid 100) from app.exe+0x10
  SPARK  600 of 600 never closed, about 10 a second
  names: \x1b[2J=cmd|\x0a ×600
      app.exe+0x10
      app.exe+0x40
  next: Close the handle opened here once it is no longer needed.
`
	got := leaktrace(t, 0, "report", leakyFile(t, "\x1b[2J=cmd|\n")).Stdout
	contains(t, got, strings.Split(strings.NewReplacer("RECORDS", "\x00", "SPARK", "▁▁▁\x00▇█").Replace(want), "\x00")...)
}

func TestVersionAndCompletion(t *testing.T) {
	contains(t, leaktrace(t, 0, "version").Stdout, "trace format 1")
	contains(t, leaktrace(t, 0, "completion", "powershell").Stdout, "Register-ArgumentCompleter")
	contains(t, leaktrace(t, 0, "__complete", "report", "--format", "").Stdout, "json")
}
