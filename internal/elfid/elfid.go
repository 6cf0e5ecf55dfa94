// Package elfid holds what recording and naming must read alike in an ELF file: which build it is, where it lies, and Go's function table.
package elfid

import (
	"crypto/sha256"
	"debug/elf"
	"encoding/hex"
	"io"
)

// hashed stands before an id that the file does not carry itself.
const hashed = "sha256-"

// Of returns the file's GNU build id in hexadecimal, or for a file without one a hash of the start of its code.
func Of(f *elf.File) string {
	const nameEnd, buildIDNote, mostBytes = 16, 3, 1 << 20
	if s := f.Section(".note.gnu.build-id"); s != nil {
		note, _ := io.ReadAll(io.LimitReader(s.Open(), 256))
		if len(note) > nameEnd && f.ByteOrder.Uint32(note[8:]) == buildIDNote {
			return hex.EncodeToString(note[nameEnd:min(uint64(len(note)), nameEnd+uint64(f.ByteOrder.Uint32(note[4:])))])
		}
	}
	hash := sha256.New()
	for _, p := range f.Progs {
		if p.Type == elf.PT_LOAD && p.Flags&elf.PF_X != 0 {
			_, _ = io.CopyN(hash, p.Open(), mostBytes) // a shorter segment is hashed whole
		}
	}
	return hashed + hex.EncodeToString(hash.Sum(nil)[:16])
}

// DebugFile is where, under /usr/lib/debug, a build's separate debug file is filed. It is empty for an id that is no GNU one.
func DebugFile(id string) string {
	if raw, err := hex.DecodeString(id); err != nil || len(raw) < 2 {
		return ""
	}
	return ".build-id/" + id[:2] + "/" + id[2:] + ".debug"
}

// Extent gives the first and one past the last address of the file's segments, before relocation. A module's offsets count from the first.
func Extent(f *elf.File) (first, end uint64) {
	first = ^uint64(0)
	for _, p := range f.Progs {
		if p.Type == elf.PT_LOAD {
			first, end = min(first, p.Vaddr&^0xfff), max(end, p.Vaddr+p.Memsz)
		}
	}
	return min(first, end), end
}
