// Package plain keeps text from a trace from acting on a terminal.
package plain

import (
	"fmt"
	"strings"
	"unicode"
)

// Text spells out control characters, line breaks and direction overrides, so that s prints as one inert line.
func Text(s string) string {
	var b strings.Builder
	for _, r := range s {
		switch {
		case r < 0x100 && unicode.IsControl(r):
			fmt.Fprintf(&b, `\x%02x`, r)
		case unicode.In(r, unicode.Bidi_Control, unicode.Zl, unicode.Zp):
			fmt.Fprintf(&b, `\u%04x`, r)
		default:
			b.WriteRune(r)
		}
	}
	return b.String()
}
