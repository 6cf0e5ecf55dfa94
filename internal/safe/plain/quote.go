package plain

import (
	"regexp"
	"runtime"
	"strings"
)

var shellSafe = regexp.MustCompile(`^[\pL\pN_./:+-]+$`)

// Quote makes text one word to this system's shell.
func Quote(word string) string {
	switch windows := runtime.GOOS == "windows"; {
	case shellSafe.MatchString(word), windows && shellSafe.MatchString(strings.ReplaceAll(word, `\`, "/")):
		return word
	case windows:
		return `"` + word + `"`
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}
