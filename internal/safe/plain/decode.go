package plain

import (
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Decode gives UTF-8 for a text file as editors save it, with a byte-order mark or without.
func Decode(saved []byte) []byte {
	text, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), saved) // What cannot be decoded is replaced.
	return text
}
