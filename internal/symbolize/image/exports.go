package image

import (
	"debug/pe"
	"sort"

	"leaktrace/internal/symbolize/paged"
	"leaktrace/internal/symbolize/undecorate"
)

// Exports names each address that lies in an exported function. The nearest export
// before an address is usually some other function, so the unwind table must say that
// the address's function starts at the export. 32-bit x86 has no such table, and gets no names.
func (f *File) Exports(rvas []uint32) ([]string, error) {
	names := make([]string, len(rvas))
	byStart := map[uint32][]int{}
	for i, rva := range rvas {
		if start, known := f.FunctionStart(rva); known {
			byStart[start] = append(byStart[start], i)
		}
	}
	r := f.directory(pe.IMAGE_DIRECTORY_ENTRY_EXPORT)
	if !r.More() {
		return names, f.file.Err()
	}
	r.Skip(24) // flags, time stamp, version, module name, first ordinal, number of exports
	count := r.Size()
	if count == 0 {
		return names, f.file.Err()
	}
	starts, nameList, ordinals := f.At(r.U32()), f.At(r.U32()).Take(4*count), f.At(r.U32())
	for nameList.More() {
		name, start := nameList.U32(), starts.At(4*int64(ordinals.U16())).U32()
		for _, i := range byStart[start] {
			names[i] = undecorate.Name(f.At(name).Text(), false)
		}
		delete(byStart, start) // of several names, keep the first: NtClose, not ZwClose
	}
	return names, f.file.Err()
}

// FunctionStart returns where the function that holds an address begins, if the unwind table says.
func (f *File) FunctionStart(rva uint32) (start uint32, known bool) {
	switch f.machine {
	case pe.IMAGE_FILE_MACHINE_AMD64:
		if entry := f.unwindEntry(rva, 12); entry != nil {
			return f.startAMD64(entry, rva)
		}
	case pe.IMAGE_FILE_MACHINE_ARM64:
		if entry := f.unwindEntry(rva, 8); entry != nil {
			return f.startARM64(entry, rva)
		}
	}
	return 0, false
}

// unwindEntry returns the last entry that begins at or before rva, or nil.
func (f *File) unwindEntry(rva uint32, entrySize int64) *paged.Reader {
	table := f.directory(pe.IMAGE_DIRECTORY_ENTRY_EXCEPTION)
	after := sort.Search(int(table.Len()/entrySize), func(i int) bool { return table.At(int64(i)*entrySize).U32() > rva })
	if after == 0 {
		return nil
	}
	return table.At(int64(after-1) * entrySize)
}

func (f *File) startAMD64(entry *paged.Reader, rva uint32) (uint32, bool) {
	const chained, maxChain = 4 << 3, 32
	if rva >= entry.At(4).U32() {
		return 0, false
	}
	// The later parts of a function each lead back to the entry for its first.
	for range maxChain {
		start, _, unwind := entry.U32(), entry.U32(), entry.U32()
		entry = f.At(unwind &^ 1)
		if unwind&1 != 0 { // it points straight at another entry
			continue
		}
		flags, _, codes, _ := entry.U8(), entry.U8(), int64(entry.U8()), entry.U8()
		if flags&chained == 0 {
			return start, f.file.Err() == nil
		}
		entry.Skip(2 * (codes + codes&1))
	}
	return 0, false
}

func (f *File) startARM64(entry *paged.Reader, rva uint32) (uint32, bool) {
	const inRecord, packed = 0, 1 // the other forms describe a fragment, whose function is unknown
	start, unwind := entry.U32(), entry.U32()
	var instructions uint32
	switch unwind & 3 {
	case inRecord:
		instructions = f.At(unwind).U32() & 0x3FFFF
	case packed:
		instructions = unwind >> 2 & 0x7FF
	}
	return start, rva-start < 4*instructions
}
