package symbolize

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"leaktrace/internal/checkout"
	"leaktrace/internal/finding"
	"leaktrace/internal/symbolize/debuginfo"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	// These are far above what people write; generated files may exceed them, and then give no text.
	maxSourceLine = 1 << 20
	maxSourceFile = 64 << 20
	// maxShown bounds the characters of a line in a report.
	maxShown = 300
)

var (
	errNoSource    = errors.New("it was not found")
	errOtherSource = errors.New("the file's checksum differs from the one in the symbols, so it is not the version that was built")
)

// addSource gives a finding the text of its line, or says why it has none.
func (r *Resolver) addSource(f *finding.Finding) {
	site := f.Stack[0]
	var err error
	f.Source, err = sourceLine(r.Sources, site.File, site.Line, r.checksums(site))
	switch {
	case errors.Is(err, errOtherSource):
		f.Caveats = append(f.Caveats, fmt.Sprintf("Line %d of %s is not shown from %s: %v.", site.Line, site.File, r.Sources, err))
	case err != nil:
		f.Caveats = append(f.Caveats, fmt.Sprintf("Line %d of %s was not found under %s.", site.Line, site.File, r.Sources))
	}
}

// checksums lists what the symbols say of a frame's file. There are several if several builds of its module ran.
func (r *Resolver) checksums(site finding.Frame) (found []debuginfo.Checksum) {
	for _, l := range r.locations {
		for _, s := range l.Symbols {
			if s.File == site.File && s.Line == site.Line && l.Module.Name == site.Module && !slices.Contains(found, s.Checksum) {
				found = append(found, s.Checksum)
			}
		}
	}
	return found
}

// sourceLine returns a line of the file under dir that has the checksums, and shares the longest ending with a recorded path.
func sourceLine(dir, recorded string, line int, checksums []debuginfo.Checksum) (string, error) {
	root, err := os.OpenRoot(dir) // no name or link can lead out of a root
	if err != nil {
		return "", errNoSource
	}
	defer root.Close()
	failure := errNoSource
	parts := checkout.Split(recorded)
	for i := range parts {
		name, found := checkout.Follow(root.FS(), ".", parts[i:])
		if info, err := root.Stat(name); !found || err != nil || info.Size() > maxSourceFile {
			continue
		}
		content, err := root.ReadFile(name)
		if err != nil {
			return "", errNoSource
		}
		refuses := func(c debuginfo.Checksum) bool { return !c.Allows(content) }
		if !slices.ContainsFunc(checksums, refuses) {
			return readLine(content, line)
		}
		failure = errOtherSource
	}
	return "", failure
}

func readLine(content []byte, line int) (string, error) {
	lines := bufio.NewScanner(transform.NewReader(bytes.NewReader(content), unicode.BOMOverride(unicode.UTF8.NewDecoder())))
	lines.Buffer(nil, maxSourceLine)
	for number := 1; lines.Scan(); number++ {
		if number == line {
			text := []rune(strings.ReplaceAll(strings.TrimSpace(lines.Text()), "\t", " "))
			if len(text) > maxShown {
				return string(text[:maxShown]) + "…", nil
			}
			return string(text), nil
		}
	}
	return "", errNoSource
}
