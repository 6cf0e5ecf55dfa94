package suppress

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"

	"leaktrace/internal/finding"
)

func stack(module string, functions ...string) (frames []finding.Frame) {
	for _, function := range functions {
		frames = append(frames, finding.Frame{Module: module, Function: function, File: `C:\src\` + function + ".c", Line: 14})
	}
	return frames
}

func sample() *finding.Report {
	session := stack("orders.exe", "new_event", "begin_session", "main")
	return &finding.Report{Findings: []finding.Finding{
		{ID: "a1", Verdict: finding.Leak, Type: "Event", Process: "orders.exe", Stack: session, Paths: []finding.Path{
			{Frames: session, Outstanding: 9},
			{Frames: stack("orders.exe", "new_event", "resume", "main"), Outstanding: 1},
			{Frames: stack("orders.exe", "new_event", "idle"), Opened: 5},
		}},
		{ID: "b2", Verdict: finding.Leak, Type: "ALPC Port", Process: "Büro App.exe", Stack: stack("vendor.dll", "net::Pool<int>::grow", "main")},
		{ID: "c3", Verdict: finding.Undisposed, Type: "Strong", TargetType: "Byte[]", Process: "orders.exe"},
		{ID: "d4", Verdict: finding.Balanced, Type: "Event", Process: "orders.exe", Stack: stack("orders.exe", "check")},
	}}
}

func left(report *finding.Report) string {
	var ids []string
	for _, f := range report.Findings {
		ids = append(ids, f.ID)
	}
	return strings.Join(ids, " ")
}

func TestRulesHideWhatTheyName(t *testing.T) {
	for rule, want := range map[string]string{
		"site: orders.exe!new_event":      "b2 c3 d4",
		"NEW_EVENT":                       "b2 c3 d4",
		"new_event.c:14":                  "b2 c3 d4",
		"new":                             "a1 b2 c3 d4",
		"site: main":                      "a1 b2 c3 d4",
		"site: *":                         "c3 d4",
		"net::Pool<*>::grow":              "a1 c3 d4",
		"function: main":                  "c3 d4",
		"function: new_event":             "b2 c3 d4",
		"function: begin_session":         "a1 b2 c3 d4", // resume leaks there too
		"Module = vendor.*  # ticket 12":  "a1 c3 d4",
		`type: "ALPC Port"`:               "a1 c3 d4",
		"type: Byte[]":                    "a1 b2 d4",
		"process: orders.exe":             "b2 d4",
		"process: orders.exe; type:Event": "b2 c3 d4",
		"id: c3\nid: a1":                  "b2 d4",
		"# id: c3":                        "a1 b2 c3 d4",
	} {
		rules, err := parse(strings.NewReader(rule))
		if err != nil {
			t.Fatal(err)
		}
		report := sample()
		rules.Apply(report)
		if got := left(report); got != want || report.Suppressed != 4-len(report.Findings) {
			t.Errorf("%q left %q and counted %d, want %q", rule, got, report.Suppressed, want)
		}
	}
}

func TestEveryWayNotepadSaves(t *testing.T) {
	const text = "process: büro app.exe \r\n\r\n# known\r\n\t\r\nid: gone\r\nid: c3"
	for name, saveAs := range map[string]encoding.Encoding{
		"UTF-8":          unicode.UTF8,
		"UTF-8 with BOM": unicode.UTF8BOM,
		"UTF-16 LE":      unicode.UTF16(unicode.LittleEndian, unicode.UseBOM),
		"UTF-16 BE":      unicode.UTF16(unicode.BigEndian, unicode.UseBOM),
	} {
		saved, err := saveAs.NewEncoder().Bytes([]byte(text))
		if err != nil {
			t.Fatal(err)
		}
		path := filepath.Join(t.TempDir(), "known.txt")
		if err := os.WriteFile(path, saved, 0o600); err != nil {
			t.Fatal(err)
		}
		rules, err := Load(path)
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		report := sample()
		unused := rules.Unused(report.Findings)
		rules.Apply(report)
		if left(report) != "a1 d4" || len(unused) != 1 || unused[0].Line != 5 {
			t.Errorf("%s: left %q, unused %v", name, left(report), unused)
		}
	}
}

func TestABadLineIsNamed(t *testing.T) {
	for text, want := range map[string]string{
		"id: a\n\nstie: x":                   `line 3, "stie: x": unknown key "stie"; use one of function, id,`,
		"type:":                              `line 1, "type:": a pattern is missing`,
		"type: Event;":                       "a pattern is missing",
		"# caf\xe9\nprocess: B\xfcro":        "line 2, \"process: B\uFFFDro\": this is not UTF-8",
		"i\x00d\x00":                         "line 1 holds a NUL",
		"# known\rid: a\r":                   "lone CR",
		"\n" + strings.Repeat("x", 1<<16+10): "line 2 is longer than 65536 bytes",
	} {
		if _, err := parse(strings.NewReader(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.30q: got %v, want %q", text, err, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add("\xef\xbb\xbfsite: a*b; type = \"Event\" # why\r\nns::f\n")
	f.Add("\xff\xfei\x00d\x00:\x00a\x001\x00")
	f.Fuzz(func(t *testing.T, text string) {
		rules, err := parse(strings.NewReader(text))
		if err != nil {
			return
		}
		report := sample()
		rules.Apply(report)
		if !strings.HasSuffix(left(report), "d4") {
			t.Error("a balanced site was hidden")
		}
	})
}
