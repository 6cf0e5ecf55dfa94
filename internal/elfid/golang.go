package elfid

import (
	"cmp"
	"debug/elf"
	"debug/gosym"
)

// GoTable is the function table that a Go program keeps even when stripped.
type GoTable struct {
	*gosym.Table
	Data []byte
	// Text is where Go's own code starts, which is past the C start-up code in a program that uses cgo.
	// FuncData is the address from which functions' extra tables are counted, or 0 if that is not known.
	Text, FuncData uint64
}

// ReadGoTable returns nil for a file that has none.
func ReadGoTable(f *elf.File) *GoTable {
	// The runtime's description of the program begins with the table's address. These are its fields from Go 1.20.
	const textField, funcDataField, mostBytes = 22 * 8, 40 * 8, 256 << 20
	read := func(s *elf.Section) (data []byte) {
		if s != nil && s.Size <= mostBytes {
			data, _ = s.Data()
		}
		return data
	}
	lines, text := cmp.Or(f.Section(".gopclntab"), f.Section(".data.rel.ro.gopclntab")), f.Section(".text")
	t := &GoTable{Data: read(lines)}
	if t.Data == nil || text == nil {
		return nil
	}
	t.Text = text.Addr
	module := read(cmp.Or(f.Section(".go.module"), f.Section(".noptrdata")))
	for ; len(module) >= funcDataField+8; module = module[8:] {
		if start := f.ByteOrder.Uint64(module[textField:]); f.ByteOrder.Uint64(module) == lines.Addr && start-text.Addr < text.Size {
			t.Text, t.FuncData = start, f.ByteOrder.Uint64(module[funcDataField:])
			break
		}
	}
	if t.Table, _ = gosym.NewTable(nil, gosym.NewLineTable(t.Data, t.Text)); t.Table == nil {
		return nil
	}
	return t
}
