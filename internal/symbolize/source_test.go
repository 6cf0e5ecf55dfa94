package symbolize

import (
	"os"
	"path/filepath"
	"testing"

	"leaktrace/internal/testkit/symtest"
)

func TestSourceLine(t *testing.T) {
	top := t.TempDir()
	dir := filepath.Join(top, "repo")
	for name, text := range map[string]string{
		"secret.c":           "outside",
		"repo/main.c":        "shorter ending",
		"repo/Orders/Main.c": "first\r\n\tsecond(); \r\n",
		"repo/utf8.cs":       "\xef\xbb\xbfcafé",
		"repo/utf16.cs":      "\xff\xfea\x00\r\x00\n\x00\xe9\x00",
	} {
		symtest.Write(t, filepath.Join(top, name), []byte(text))
	}
	_ = os.Symlink(filepath.Join(top, "secret.c"), filepath.Join(dir, "link.c")) // Windows may refuse
	for _, c := range []struct {
		recorded string
		line     int
		want     string
	}{
		{`c:\src\orders\main.c`, 2, "second();"},
		{`/build/obj/../orders/./main.c`, 1, "first"},
		{`c:\src\other\main.c`, 1, "shorter ending"},
		{`c:\src\orders\main.c`, 3, ""},
		{"utf8.cs", 1, "café"},
		{"utf16.cs", 2, "é"},
		{"../secret.c", 1, ""},
		{filepath.Join(top, "secret.c"), 1, ""},
		{"link.c", 1, ""},
		{"Orders", 1, ""},
	} {
		if got, _ := sourceLine(dir, c.recorded, c.line, nil); got != c.want {
			t.Errorf("%s:%d: %q, want %q", c.recorded, c.line, got, c.want)
		}
	}
}
