// Package elfsym names addresses in ELF files: from Go's function table, DWARF, or failing those the symbol tables.
package elfsym

import (
	"cmp"
	"debug/elf"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/ianlancetaylor/demangle"

	"leaktrace/internal/elfid"
	"leaktrace/internal/symbolize/debuginfo"
)

// Symbol is what is known of one return address.
type Symbol struct {
	// Frames are innermost first: all but the last were inlined.
	Frames []debuginfo.Frame
	// Callee is the function that is called there, if the file says.
	Callee string
}

// ErrOtherBuild refuses a file with another id.
var ErrOtherBuild = errors.New("it is from another build")

// Query says what to look up in a file.
type Query struct {
	BuildID string
	// CRC, if it is not 0, identifies the separate debug file of an image that has no GNU build id.
	CRC uint32
	// Offsets are return addresses, less the module's base.
	Offsets []uint64
	// Lines asks for DWARF to be read, which is far dearer than the names alone.
	Lines bool
	// Shared is the file to which dwz has moved what several files have in common, or nil.
	Shared io.ReaderAt
}

// Lookup names each of the query's offsets.
func Lookup(file io.ReaderAt, q Query) (symbols []Symbol, err error) {
	// The libraries report some damage by panicking.
	defer func() {
		if cause := recover(); cause != nil {
			symbols, err = nil, fmt.Errorf("it is damaged: %v", cause)
		}
	}()
	f, err := elf.NewFile(file)
	if err != nil {
		return nil, err
	}
	if elfid.Of(f) != q.BuildID && (q.CRC == 0 || crcOf(file) != q.CRC) {
		return nil, ErrOtherBuild
	}
	base, _ := elfid.Extent(f)
	symbols, calls := make([]Symbol, len(q.Offsets)), map[uint64]*Symbol{}
	golang := elfid.ReadGoTable(f)
	for i, offset := range q.Offsets {
		// A return address may already be on the next line.
		call := base + offset - 1
		if golang != nil {
			symbols[i].Frames = goFrames(f, golang, call)
		}
		if symbols[i].Frames == nil {
			calls[call] = &symbols[i]
		}
	}
	if len(calls) > 0 && q.Lines {
		err = readDWARF(f, readShared(q.Shared), calls)
	}
	if len(calls) > 0 {
		readSymbolTables(f, calls)
	}
	return symbols, err
}

// readSymbolTables names the functions that are still nameless. Of several aliases it takes the one that a programmer writes.
func readSymbolTables(f *elf.File, calls map[uint64]*Symbol) {
	static, _ := f.Symbols()
	dynamic, _ := f.DynamicSymbols()
	addresses, best := slices.Sorted(maps.Keys(calls)), map[uint64]string{}
	awkwardness := func(name string) int { return 100*(len(name)-len(strings.TrimLeft(name, "_"))) + len(name) }
	for _, s := range slices.Concat(static, dynamic, miniSymbols(f)) {
		if elf.ST_TYPE(s.Info) != elf.STT_FUNC || s.Section == elf.SHN_UNDEF {
			continue
		}
		from, _ := slices.BinarySearch(addresses, s.Value)
		for ; from < len(addresses) && addresses[from]-s.Value < s.Size; from++ {
			if known, named := best[addresses[from]]; !named || awkwardness(s.Name) < awkwardness(known) {
				best[addresses[from]] = s.Name
			}
		}
	}
	for address, name := range best {
		s := calls[address]
		if s.Frames == nil {
			s.Frames = []debuginfo.Frame{{}}
		}
		outermost := &s.Frames[len(s.Frames)-1]
		outermost.Function = cmp.Or(outermost.Function, readable(name))
	}
}

// readable drops the mangling, the parameters, and the suffix of a compiler's specialised copy, as in parse.part.0.
func readable(name string) string {
	if plain, err := demangle.ToString(name, demangle.NoParams, demangle.NoClones); err == nil {
		return plain
	}
	name, _, _ = strings.Cut(name, "@")
	name, _, _ = strings.Cut(name, ".")
	return name
}
