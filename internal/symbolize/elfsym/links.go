package elfsym

import (
	"bytes"
	"debug/dwarf"
	"debug/elf"
	"encoding/hex"
	"hash/crc32"
	"io"
	"math"

	"github.com/ulikunitz/xz"

	"leaktrace/internal/elfid"
)

// Links are what a file says of the others that hold its debug data.
type Links struct {
	BuildID string
	// Debug is the name in .gnu_debuglink, and CRC the checksum of that file.
	Debug string
	CRC   uint32
	// Shared is the path in .gnu_debugaltlink, which dwz writes, and SharedID the build id of that file.
	Shared, SharedID string
}

// ReadLinks returns none for a damaged file.
func ReadLinks(file io.ReaderAt) (links Links) {
	defer func() { _ = recover() }() // Lookup reports the damage
	f, err := elf.NewFile(file)
	if err != nil {
		return links
	}
	links.BuildID = elfid.Of(f)
	if name, rest := readLink(f, ".gnu_debuglink"); len(rest) >= 4 {
		links.Debug, links.CRC = name, f.ByteOrder.Uint32(rest[len(rest)-4:])
	}
	path, id := readLink(f, ".gnu_debugaltlink")
	links.Shared, links.SharedID = path, hex.EncodeToString(id)
	return links
}

func readLink(f *elf.File, section string) (name string, rest []byte) {
	const mostBytes = 8 << 10
	s := f.Section(section)
	if s == nil {
		return "", nil
	}
	data, _ := io.ReadAll(io.LimitReader(s.Open(), mostBytes))
	text, rest, _ := bytes.Cut(data, []byte{0})
	return string(text), rest
}

func crcOf(file io.ReaderAt) uint32 {
	sum := crc32.NewIEEE()
	_, _ = io.Copy(sum, io.NewSectionReader(file, 0, math.MaxInt64)) // a part of the file gives another sum
	return sum.Sum32()
}

// shared is dwz's file. Either half may be missing.
type shared struct {
	entries *dwarf.Data
	strings []byte
}

func readShared(file io.ReaderAt) (s shared) {
	if file == nil {
		return s
	}
	f, err := elf.NewFile(file)
	if err != nil || checkSize(f) != nil {
		return s
	}
	if section := f.Section(".debug_str"); section != nil {
		s.strings, _ = section.Data()
	}
	s.entries, _ = f.DWARF()
	return s
}

// text reads an attribute whose string may be in the shared file.
func (s shared) text(e *dwarf.Entry, attr dwarf.Attr) string {
	if offset, moved := e.Val(attr).(int64); moved && uint64(offset) < uint64(len(s.strings)) {
		text, _, _ := bytes.Cut(s.strings[offset:], []byte{0})
		return string(text)
	}
	text, _ := e.Val(attr).(string)
	return text
}

// miniSymbols reads MiniDebugInfo: the symbol table that Fedora and its kin keep, compressed, in a stripped file.
func miniSymbols(f *elf.File) []elf.Symbol {
	const mostBytes = 256 << 20
	s := f.Section(".gnu_debugdata")
	if s == nil {
		return nil
	}
	unpacked, err := xz.NewReader(s.Open())
	if err != nil {
		return nil
	}
	data, _ := io.ReadAll(io.LimitReader(unpacked, mostBytes)) // a part of it is refused below
	inner, err := elf.NewFile(bytes.NewReader(data))
	if err != nil {
		return nil
	}
	symbols, _ := inner.Symbols()
	return symbols
}
