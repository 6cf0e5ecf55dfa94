// Package undecorate turns linker names into the qualified names that a PDB gives
// its procedures: scopes and template arguments, without parameters.
package undecorate

import (
	"regexp"
	"strings"

	"github.com/ianlancetaylor/demangle"
)

// maxLengthBits bounds a result at 64 KiB: back references let a short name stand for a huge one.
const maxLengthBits = 16

// cName matches the 32-bit x86 forms: _cdecl, _stdcall@8 and @fastcall@8.
var cName = regexp.MustCompile(`^[_@]([^@]+)(@\d+)?$`)

// Name returns the readable form of a symbol, or the symbol itself if it has none or uses a form that is not understood.
func Name(symbol string, x86 bool) string {
	if strings.HasPrefix(symbol, "?") {
		return microsoft(symbol)
	}
	if x86 {
		symbol = cName.ReplaceAllString(symbol, "$1")
	}
	return demangle.Filter(symbol, demangle.NoParams, demangle.MaxLength(maxLengthBits))
}
