package elfsym

import (
	"cmp"
	"debug/dwarf"
	"debug/elf"
	"fmt"
	"maps"
	"slices"
	"strings"

	"leaktrace/internal/symbolize/debuginfo"
)

// MostDWARFBytes bounds a file's debug sections, once uncompressed. They are read whole.
const MostDWARFBytes = 4 << 30

// tagGNUCallSite is DWARF 4's extension for what DWARF 5 calls a call site.
const tagGNUCallSite = 0x4109

type dwarfReader struct {
	*dwarf.Data
	shared    shared
	calls     map[uint64]*Symbol
	addresses []uint64
	// lineSection is .debug_line. Files and checksums are those of the current unit.
	lineSection []byte
	files       []*dwarf.LineFile
	checksums   map[*dwarf.LineFile]debuginfo.Checksum
}

func checkSize(f *elf.File) error {
	var size uint64
	for _, s := range f.Sections {
		if strings.Contains(s.Name, "debug_") {
			size += min(s.Size, MostDWARFBytes+1)
		}
	}
	if size > MostDWARFBytes {
		return fmt.Errorf("its debug sections are over the limit of %d bytes", uint64(MostDWARFBytes))
	}
	return nil
}

func readDWARF(f *elf.File, common shared, calls map[uint64]*Symbol) error {
	if f.Section(".debug_info") == nil {
		return nil
	}
	if err := checkSize(f); err != nil {
		return err
	}
	data, err := f.DWARF()
	if err != nil {
		return err
	}
	var lineSection []byte
	if s := f.Section(".debug_line"); s != nil {
		lineSection, _ = s.Data() // it has just been read
	}
	return lookUpDWARF(data, common, lineSection, calls)
}

func lookUpDWARF(data *dwarf.Data, common shared, lineSection []byte, calls map[uint64]*Symbol) error {
	d := &dwarfReader{Data: data, shared: common, lineSection: lineSection, calls: calls, addresses: slices.Sorted(maps.Keys(calls))}
	for entries := data.Reader(); ; {
		e, err := entries.Next()
		if e == nil || err != nil {
			return err
		}
		if !d.visit(e) {
			entries.SkipChildren()
		}
	}
}

// visit reports whether an entry's children can matter. Outer functions come first, so each new one goes in front.
func (d *dwarfReader) visit(e *dwarf.Entry) bool {
	switch e.Tag {
	case dwarf.TagCompileUnit, dwarf.TagSkeletonUnit:
		return d.within(e) != nil && d.readLines(e)
	case dwarf.TagSubprogram, dwarf.TagInlinedSubroutine:
		addresses := d.within(e)
		for _, address := range addresses {
			d.enter(d.calls[address], e)
		}
		// C++ puts a lambda's code inside the entry of the function that defines it.
		return addresses != nil || e.Tag == dwarf.TagSubprogram
	case dwarf.TagCallSite, tagGNUCallSite:
		back, _ := cmp.Or(e.Val(dwarf.AttrCallReturnPC), e.Val(dwarf.AttrLowpc)).(uint64)
		if s := d.calls[back-1]; s != nil {
			s.Callee = d.name(e)
		}
		return false
	}
	return true
}

// enter keeps the innermost position in front: the function that was in front so far is at the inlined call.
func (d *dwarfReader) enter(s *Symbol, e *dwarf.Entry) {
	if s.Frames == nil {
		s.Frames = []debuginfo.Frame{{}}
	}
	if e.Tag == dwarf.TagInlinedSubroutine {
		line, _ := e.Val(dwarf.AttrCallLine).(int64)
		caller := debuginfo.Frame{Function: s.Frames[0].Function, Position: debuginfo.Position{Line: int(line)}}
		if file, ok := e.Val(dwarf.AttrCallFile).(int64); ok && uint64(file) < uint64(len(d.files)) && d.files[file] != nil {
			caller.Position = d.position(d.files[file], int(line))
		}
		s.Frames = slices.Insert(s.Frames, 1, caller)
	}
	s.Frames[0].Function = d.name(e)
}

// within lists the addresses that an entry covers. The linker leaves a function that it dropped at address 0.
func (d *dwarfReader) within(e *dwarf.Entry) (addresses []uint64) {
	ranges, _ := d.Ranges(e)
	for _, r := range ranges {
		if r[0] != 0 {
			addresses = append(addresses, d.between(r[0], r[1])...)
		}
	}
	return addresses
}

func (d *dwarfReader) between(from, to uint64) []uint64 {
	first, _ := slices.BinarySearch(d.addresses, from)
	end, _ := slices.BinarySearch(d.addresses, to)
	return d.addresses[first:max(first, end)]
}

func (d *dwarfReader) readLines(unit *dwarf.Entry) bool {
	lines, err := d.LineReader(unit)
	if lines == nil || err != nil {
		return false
	}
	offset, _ := unit.Val(dwarf.AttrStmtList).(int64)
	d.checksums = map[*dwarf.LineFile]debuginfo.Checksum{}
	if checksums := fileChecksums(d.lineSection, offset); len(checksums) == len(lines.Files()) {
		for i, file := range lines.Files() {
			d.checksums[file] = checksums[i]
		}
	}
	var row dwarf.LineEntry
	dropped := false
	// A split unit's inlined calls are in another file, so a line of a system header would hide the program's own.
	split := unit.Tag == dwarf.TagSkeletonUnit || !unit.Children
	var position debuginfo.Position
	for before := (dwarf.LineEntry{EndSequence: true}); lines.Next(&row) == nil; before = row {
		if before.EndSequence {
			dropped = row.Address == 0
		} else if !dropped && before.File != nil {
			if !split || !strings.HasPrefix(before.File.Name, "/usr/include/") {
				position = d.position(before.File, before.Line)
			}
			for _, address := range d.between(before.Address, row.Address) {
				d.calls[address].Frames = []debuginfo.Frame{{Position: position}}
			}
		}
	}
	d.files = lines.Files()
	return true
}

func (d *dwarfReader) position(file *dwarf.LineFile, line int) debuginfo.Position {
	return debuginfo.Position{File: file.Name, Line: line, Checksum: d.checksums[file]}
}

// name follows an entry to its declaration. Only the mangled name of a C++ or Rust function has its namespace.
func (d *dwarfReader) name(e *dwarf.Entry) string {
	const mostLinks = 8
	name, data := "", d.Data
	for range mostLinks {
		if mangled := d.shared.text(e, dwarf.AttrLinkageName); strings.HasPrefix(mangled, "_Z") || strings.HasPrefix(mangled, "_R") {
			return readable(mangled)
		}
		name = cmp.Or(name, d.shared.text(e, dwarf.AttrName))
		link := cmp.Or(e.Val(dwarf.AttrAbstractOrigin), e.Val(dwarf.AttrSpecification), e.Val(dwarf.AttrCallOrigin))
		next, linked := link.(dwarf.Offset)
		if offset, moved := link.(int64); moved && d.shared.entries != nil {
			next, linked, data = dwarf.Offset(offset), true, d.shared.entries
		}
		if !linked {
			break
		}
		r := data.Reader()
		r.Seek(next)
		if e, _ = r.Next(); e == nil {
			break
		}
	}
	return name
}
