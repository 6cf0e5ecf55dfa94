package plain

import (
	"encoding/json"
	"fmt"
	"io"
	"regexp"
	"strings"
)

// unescaped is what encoding/json leaves as it is, and a terminal would act on.
var unescaped = regexp.MustCompile(`[\x{7f}-\x{9f}\x{61c}\x{200e}\x{200f}\x{2028}-\x{202e}\x{2066}-\x{2069}]`)

// JSONText escapes those characters in encoded JSON, which keeps its meaning.
func JSONText(encoded string) string {
	return unescaped.ReplaceAllStringFunc(encoded, func(s string) string { return fmt.Sprintf(`\u%04x`, []rune(s)[0]) })
}

// JSON writes a value, indented, in a form that is inert on a terminal.
func JSON(w io.Writer, value any) error {
	var encoded strings.Builder
	encoder := json.NewEncoder(&encoded)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	if err == nil {
		_, err = io.WriteString(w, JSONText(encoded.String()))
	}
	return err
}
