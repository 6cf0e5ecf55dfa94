package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/spf13/pflag"

	"leaktrace/internal/testkit/testenv"
)

func configured(t *testing.T, text []byte) (*pflag.FlagSet, error) {
	dir := t.TempDir()
	t.Chdir(dir)
	if err := os.WriteFile("watch.yaml", text, 0o600); err != nil {
		t.Fatal(err)
	}
	flags := newWatchCommand().Flags()
	return flags, readConfig("watch.yaml", flags, func(name, value string) error {
		if name == "upload" {
			return new(watchCommand).checkSetting(name, value)
		}
		return nil
	})
}

func exampleConfig(t testing.TB) string {
	text, err := os.ReadFile(filepath.Join(testenv.Root(), "examples", "watch", "watch.yaml"))
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestAConfigFileAsEditorsSaveIt(t *testing.T) {
	text := exampleConfig(t)
	windows := "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n")
	var wide []byte
	for _, unit := range utf16.Encode([]rune(windows)) {
		wide = append(wide, byte(unit), byte(unit>>8))
	}
	for _, saved := range [][]byte{[]byte(text), []byte(windows), wide} {
		flags, err := configured(t, saved)
		if got := fmt.Sprint(flags.Lookup("name").Value, flags.Lookup("cooldown").Value, err); got != "[orders,billing] 6h0m0s <nil>" {
			t.Errorf("got %s from %.20q", got, saved)
		}
	}
}

func TestSettingsMeanWhatTheySay(t *testing.T) {
	home, _ := os.UserHomeDir()
	for _, c := range []struct{ text, flag, want string }{
		{"---\nname: a\n---\nredact: true\n---\n", "redact", "true"},
		{"redact: yes", "redact", "true"},
		{"redact: Off", "redact", "false"},
		{"name: a, b", "name", "[a,b]"},
		{"output: ~/traces", "output", filepath.Join(home, "traces")},
		{`output: D:\traces\new # not "D:\old"`, "output", `D:\traces\new`},
		{`output: 'D:\traces\new'`, "output", `D:\traces\new`},
		{`output: "D:\\traces\\new"`, "output", `D:\traces\new`},
	} {
		flags, err := configured(t, []byte(c.text))
		if got := flags.Lookup(c.flag).Value.String(); err != nil || got != c.want {
			t.Errorf("%q gave %s and %v", c.text, got, err)
		}
	}
}

func TestMistakesAreNamedByLine(t *testing.T) {
	for text, wants := range map[string][]string{
		"name: a\ncooldwon: 1h\nduration: 5\nthreshold:\n  handles: 9\n  sockets: 2\nname: b\nbudget: [1GB, 2GB]\nupload: ftp://u:secret@host\n": {
			`line 2: there is no setting "cooldwon"`, "line 3: duration: give a time", "line 6: threshold: name handles",
			"line 7: name was already set on line 1", "line 8: budget: it takes one value", "line 9: upload:",
		},
		"name: a\n\toutput: b\n":                                         {"watch.yaml, line 2"},
		"name: a\nbudget: 1,5GB\nthreshold: memory=1,5KB\n":              {"line 2: budget: write a size without a comma", "line 3: threshold: write a size without"},
		"name: a\n---\nname: b\n":                                        {"line 3: name was already set on line 1"},
		"name: a\nredact: perhaps\noutput: $HOME/traces\nsalt-file: ~\n": {"line 2: redact: write true or false", "line 3: output: variables", "line 4: salt-file: a plain value"},
		"name: a\n" + `output: "D:\traces\new"`:                          {"line 2: between double quotes a backslash"},
		`output: "C:\Users\me"`:                                          {"line 1: between double quotes a backslash"},
		`symbols: ["D:\\a", "D:\x64"]`:                                   {"line 1: between double quotes a backslash"},
		"# nothing\n":                                                    {"is empty"},
		"orders\n":                                                       {"line 1: write each setting"},
	} {
		_, err := configured(t, []byte(text))
		for _, want := range wants {
			if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") {
				t.Errorf("got %v, want %q", err, want)
			}
		}
	}
}

func FuzzConfig(f *testing.F) {
	f.Add([]byte(exampleConfig(f)))
	f.Fuzz(func(t *testing.T, text []byte) { _, _ = configured(t, text) })
}
