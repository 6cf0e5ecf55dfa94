package plain

import "testing"

func TestText(t *testing.T) {
	for in, want := range map[string]string{
		`C:\données\日本.txt`:    `C:\données\日本.txt`,
		"a\x1b[2Jb\r\n":        `a\x1b[2Jb\x0d\x0a`,
		"\u009b31m\u202egpj.x": `\x9b31m\u202egpj.x`,
		"\x9b":                 "\ufffd",
	} {
		if got := Text(in); got != want {
			t.Errorf("Text(%q) = %q, want %q", in, got, want)
		}
	}
}
