package recordings

import (
	"os"
	"os/user"
	"path/filepath"
	"regexp"
	"strings"

	"leaktrace/internal/testkit/testenv"
)

// scrubber replaces the folders, the user and the name of this machine in a text with neutral ones.
type scrubber []replacement

type replacement struct {
	from *regexp.Regexp
	to   string
}

// newScrubber takes the recording's own folder.
func newScrubber(work string) (scrubber, error) {
	home, err := os.UserHomeDir()
	if err != nil {
		return nil, err
	}
	me, err := user.Current()
	if err != nil {
		return nil, err
	}
	host, err := os.Hostname()
	if err != nil {
		return nil, err
	}
	// A folder precedes those that may hold it.
	var s scrubber
	s.addFolder(work, "/tmp/corpus")
	s.addFolder(filepath.Clean(testenv.Root()), "/src/leaktrace")
	if bin, err := testenv.ToolFolder("dotnet10"); err == nil {
		s.addFolder(filepath.Dir(bin), "/opt/tools")
	}
	s.addFolder("/users/"+me.Username, "/users/user")
	s.addFolder(home, "/home/user")
	// A short name may also be a part of a path or of a function's name.
	asWord := regexp.MustCompile(`(^|[ "@=])` + regexp.QuoteMeta(host) + `($|[ ":])`)
	return append(s, replacement{asWord, "${1}host$2"}), nil
}

// addFolder covers Wine's spelling too. A longer name that only begins alike is left alone.
func (s *scrubber) addFolder(from, to string) {
	for _, separator := range []string{"/", `\`} {
		whole := regexp.MustCompile(regexp.QuoteMeta(strings.ReplaceAll(from, "/", separator)) + `($|[^\w-])`)
		*s = append(*s, replacement{whole, strings.ReplaceAll(to, "/", separator) + "$1"})
	}
}

func (s scrubber) scrub(text string) string {
	for _, r := range s {
		text = r.from.ReplaceAllString(text, r.to)
	}
	return text
}
