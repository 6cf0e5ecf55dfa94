package image

import (
	"debug/pe"
	"fmt"
)

// Version reads the file's version from its resources, as in "1.4.0.0". It is empty if there is none.
func (f *File) Version() string {
	const versionResource, anyID = 16, 0
	if f.directories[pe.IMAGE_DIRECTORY_ENTRY_RESOURCE].Size == 0 {
		return ""
	}
	// The levels of the tree are the type, the name and the language.
	var offset int64
	for _, id := range []uint32{versionResource, anyID, anyID} {
		if offset = f.resourceEntry(offset, id); offset == 0 {
			return ""
		}
	}
	const fixedInfo, signature = 40, 0xFEEF04BD
	info := f.At(f.directory(pe.IMAGE_DIRECTORY_ENTRY_RESOURCE).At(offset).U32()).At(fixedInfo)
	if info.U32() != signature {
		return ""
	}
	info.Skip(4) // the structure's own version
	minor, major, revision, build := info.U16(), info.U16(), info.U16(), info.U16()
	return fmt.Sprintf("%d.%d.%d.%d", major, minor, build, revision)
}

// resourceEntry returns the offset that a table's entry leads to, or 0. An id of 0 takes the first entry.
func (f *File) resourceEntry(table int64, id uint32) int64 {
	const leadsToTable = 1 << 31
	r := f.directory(pe.IMAGE_DIRECTORY_ENTRY_RESOURCE).At(table)
	r.Skip(12) // flags, time stamp, version
	for range int(r.U16()) + int(r.U16()) {
		if name, offset := r.U32(), r.U32(); id == 0 || name == id {
			return int64(offset &^ leadsToTable)
		}
	}
	return 0
}
