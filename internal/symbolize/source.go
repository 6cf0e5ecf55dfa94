package symbolize

import (
	"bufio"
	"io/fs"
	"os"
	"path"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	// maxSourceLine is far above what people write; generated files may exceed it, and then give no text.
	maxSourceLine = 1 << 20
	// maxShown bounds the characters of a line in a report.
	maxShown = 300
)

// sourceLine returns a line of the file under dir that shares the longest ending with a recorded path, or "".
func sourceLine(dir, recorded string, line int) string {
	root, err := os.OpenRoot(dir) // no name or link can lead out of a root
	if err != nil {
		return ""
	}
	defer root.Close()
	parts := strings.Split(path.Clean(strings.ReplaceAll(recorded, `\`, "/")), "/")
	for i := range parts {
		if name, found := findFile(root.FS(), parts[i:]); found {
			return readLine(root.FS(), name, line)
		}
	}
	return ""
}

// findFile follows the parts of a path in any case, since compilers for Windows do not keep it.
func findFile(tree fs.FS, parts []string) (name string, found bool) {
	name = "."
	for _, part := range parts {
		entries, _ := fs.ReadDir(tree, name) // what cannot be listed has no match
		var match string
		for _, entry := range entries {
			if entry.Name() == part || match == "" && strings.EqualFold(entry.Name(), part) {
				match = entry.Name()
			}
		}
		if match == "" {
			return "", false
		}
		name = path.Join(name, match)
	}
	info, err := fs.Stat(tree, name)
	return name, err == nil && info.Mode().IsRegular()
}

func readLine(tree fs.FS, name string, line int) string {
	file, err := tree.Open(name)
	if err != nil {
		return ""
	}
	defer file.Close()
	lines := bufio.NewScanner(transform.NewReader(file, unicode.BOMOverride(unicode.UTF8.NewDecoder())))
	lines.Buffer(nil, maxSourceLine)
	for number := 1; lines.Scan(); number++ {
		if number == line {
			text := []rune(strings.ReplaceAll(strings.TrimSpace(lines.Text()), "\t", " "))
			if len(text) > maxShown {
				return string(text[:maxShown]) + "…"
			}
			return string(text)
		}
	}
	return ""
}
