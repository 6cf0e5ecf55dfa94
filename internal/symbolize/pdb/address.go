package pdb

import (
	"sort"

	"leaktrace/internal/symbolize/paged"
)

// address is a section number and an offset in it, packed so that addresses sort.
type address uint64

func makeAddress(section uint16, offset uint32) address {
	return address(section)<<32 | address(offset)
}

// readAddress reads the usual form: the offset, then the section.
func readAddress(r *paged.Reader) address {
	offset := r.U32()
	return makeAddress(r.U16(), offset)
}

// layout turns offsets from the image's base into the addresses that a PDB uses.
type layout struct {
	sections []section
	// toSource is set if a tool rearranged the image after linking, as in many builds
	// of Windows. It pairs, in order, where blocks are with where they were.
	toSource paged.Reader
}

type section struct{ start, size uint32 }

func (f *File) layout() layout {
	l := layout{toSource: f.optionalStream(optionalToSource)}
	headers := f.optionalStream(optionalSections)
	if l.toSource.More() {
		headers = f.optionalStream(optionalOriginalSections)
	}
	for headers.More() {
		const headerSize, nameSize = 40, 8
		header := headers.Take(headerSize)
		header.Skip(nameSize)
		l.sections = append(l.sections, section{size: header.U32(), start: header.U32()})
	}
	return l
}

func (l layout) address(rva uint32) (address, bool) {
	if l.toSource.More() {
		after := sort.Search(int(l.toSource.Len()/8), func(i int) bool { return l.toSource.At(8*int64(i)).U32() > rva })
		if after == 0 {
			return 0, false
		}
		block := l.toSource.At(8 * int64(after-1))
		now, was := block.U32(), block.U32()
		if was == 0 { // the tool made this block
			return 0, false
		}
		rva += was - now
	}
	for i, s := range l.sections {
		if rva >= s.start && rva-s.start < s.size {
			return makeAddress(uint16(i+1), rva-s.start), true
		}
	}
	return 0, false
}
