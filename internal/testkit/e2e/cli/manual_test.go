package cli_test

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"leaktrace/internal/testkit/testenv"
)

func TestTheReadmeShowsItsFirstCommandsTrueOutput(t *testing.T) {
	readme := string(read(t, filepath.Join(testenv.Root(), "README.md")))
	output := leaktrace(t, 0, "report", example()).Stdout
	contains(t, readme, "$ go run ./cmd/leaktrace report examples/sawtooth.nettrace.zip\n"+output+"```")
}

var (
	relativeLink = regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]*))?\)`)
	heading      = regexp.MustCompile(`(?m)^#+ (.*)$`)
	punctuation  = regexp.MustCompile(`[^\w -]`)
)

// anchors are the names that GitHub gives to a page's headings.
func anchors(page []byte) (names []string) {
	for _, match := range heading.FindAllSubmatch(page, -1) {
		words := punctuation.ReplaceAllString(strings.ToLower(string(match[1])), "")
		names = append(names, strings.ReplaceAll(words, " ", "-"))
	}
	return names
}

func TestEveryLinkInTheManualLeadsSomewhere(t *testing.T) {
	top, err := filepath.Glob(filepath.Join(testenv.Root(), "*.md"))
	must(t, err)
	docs, err := filepath.Glob(filepath.Join(testenv.Root(), "docs", "*.md"))
	must(t, err)
	if len(top) == 0 || len(docs) == 0 {
		t.Fatal("the manual was not found")
	}
	for _, page := range slices.Concat(top, docs) {
		for _, link := range relativeLink.FindAllStringSubmatch(string(read(t, page)), -1) {
			target, anchor := page, link[2]
			if link[1] != "" {
				target = filepath.Join(filepath.Dir(page), link[1])
			}
			if _, err := os.Stat(target); err != nil || anchor != "" && !slices.Contains(anchors(read(t, target)), anchor) {
				t.Errorf("%s has the broken link %s", filepath.Base(page), link[0])
			}
		}
	}
}
