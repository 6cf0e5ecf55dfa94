package image

import (
	"debug/pe"
	"io"
)

// Callees names the imported function that is called just before each return address, or gives "" for it.
// Only the common encodings of x86 are known, and the slot that they lead to must be an import's.
func (f *File) Callees(returns []uint32) ([]string, error) {
	names, imports := make([]string, len(returns)), f.imports()
	for i, rva := range returns {
		if rva < longestCall || !f.holds(rva-longestCall, longestCall) {
			continue
		}
		code := func(back uint32) uint16 { return f.At(rva - back).U16() }
		const callSlot, jumpSlot, callRAX, loadRAX, callNear = 0x15FF, 0x25FF, 0xD0FF, 0x058B, 0xE8
		switch target := rva + f.At(rva-4).U32(); {
		case code(6) == callSlot:
			names[i] = imports[f.slotBefore(rva)]
		case code(2) == callRAX && code(8) == loadRAX:
			names[i] = imports[f.slotBefore(rva-2)]
		case uint8(code(5)) == callNear && f.holds(target, 6) && f.At(target).U16() == jumpSlot:
			names[i] = imports[f.slotBefore(target+6)]
		}
	}
	return names, f.file.Err()
}

const longestCall = 8

func (f *File) holds(rva, size uint32) bool {
	for _, s := range f.sections {
		if rva >= s.rva && uint64(rva-s.rva)+uint64(size) <= uint64(s.size) {
			return true
		}
	}
	return false
}

// slotBefore reads the operand of the instruction that ends at an address: relative to that in 64-bit code, and absolute in 32-bit.
func (f *File) slotBefore(end uint32) uint32 {
	operand := f.At(end - 4).U32()
	if f.machine == pe.IMAGE_FILE_MACHINE_I386 {
		return operand - f.base32
	}
	return end + operand
}

// imports maps each slot of the import address table to its function's name.
func (f *File) imports() map[uint32]string {
	const mostImports, byOrdinal = 1 << 16, 1 << 31
	names, width := map[uint32]string{}, uint32(8)
	if f.machine == pe.IMAGE_FILE_MACHINE_I386 {
		width = 4
	}
	left := mostImports
	for libraries := f.directory(pe.IMAGE_DIRECTORY_ENTRY_IMPORT); libraries.Len() >= 20; {
		library := libraries.Take(20)
		lookup, slot := library.U32(), library.At(16).U32()
		for ; lookup != 0 && f.holds(lookup, width) && left > 0; lookup, slot, left = lookup+width, slot+width, left-1 {
			name, high := f.At(lookup).U32(), f.At(lookup+width-4).U32()
			if name == 0 {
				break
			} else if high&byOrdinal == 0 && f.holds(name, 3) {
				names[slot] = f.At(name + 2).Text()
			}
		}
	}
	return names
}

// Source is the file itself, for other readers.
func (f *File) Source() io.ReaderAt { return f.source }
