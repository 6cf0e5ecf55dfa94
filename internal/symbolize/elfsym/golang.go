package elfsym

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"sort"

	"leaktrace/internal/elfid"
	"leaktrace/internal/symbolize/debuginfo"
)

// These are facts of the Go runtime's symtab.go and runtime2.go, from Go 1.20.
const (
	goMagic = 0xfffffff1
	// Places in the table's header.
	namesField, pcTablesField, functionsField = 32, 56, 64
	// Places in a function's entry, after which come its offsets of pc tables and then of other data.
	pcTableCountField, dataCountField, functionSize = 28, 43, 44
	inlineIndexTable, inlineTreeData, inlinedSize   = 2, 3, 16
	mostInlined                                     = 64
)

// goFrames adds the inlined calls, which debug/gosym leaves out: for os.Open in a program's function it gives the library's line.
func goFrames(f *elf.File, t *elfid.GoTable, pc uint64) (frames []debuginfo.Frame) {
	fn := t.PCToFunc(pc)
	if fn == nil {
		return nil
	}
	add := func(name string) {
		file, line, _ := t.PCToLine(pc)
		frames = append(frames, debuginfo.Frame{Function: name, Position: debuginfo.Position{File: file, Line: line}})
	}
	indexes, tree := inlineTables(t, fn.Entry)
	for order := f.ByteOrder; indexes != nil && len(frames) < mostInlined; {
		index := valueAt(indexes, pc-fn.Entry, uint64(t.Data[6]))
		var call [inlinedSize]byte
		if index < 0 || !readAt(f, call[:], tree+uint64(index)*inlinedSize) {
			break
		}
		name, _, _ := bytes.Cut(t.Data[order.Uint64(t.Data[namesField:])+uint64(order.Uint32(call[4:])):], []byte{0})
		add(string(name))
		pc = fn.Entry + uint64(order.Uint32(call[8:]))
	}
	add(fn.Name)
	return frames
}

// inlineTables returns a function's table of indexes into its tree of inlined calls, and the tree's address.
func inlineTables(t *elfid.GoTable, entry uint64) (indexes []byte, tree uint64) {
	le := binary.LittleEndian
	if le.Uint32(t.Data) != goMagic || t.FuncData == 0 {
		return nil, 0
	}
	functions := t.Data[le.Uint64(t.Data[functionsField:]):]
	i := sort.Search(len(t.Funcs), func(i int) bool { return t.Funcs[i].Entry >= entry })
	fn := functions[le.Uint32(functions[8*i+4:]):]
	pcTables := le.Uint32(fn[pcTableCountField:])
	if pcTables <= inlineIndexTable || fn[dataCountField] <= inlineTreeData {
		return nil, 0
	}
	indexesAt, treeAt := le.Uint32(fn[functionSize+4*inlineIndexTable:]), le.Uint32(fn[functionSize+4*(pcTables+inlineTreeData):])
	if indexesAt == 0 || treeAt == ^uint32(0) {
		return nil, 0
	}
	return t.Data[le.Uint64(t.Data[pcTablesField:])+uint64(indexesAt):], t.FuncData + uint64(treeAt)
}

// valueAt reads a table of pairs: a change of the value, and how many instructions it then holds for.
func valueAt(table []byte, offset, instructionSize uint64) int64 {
	value, end, r := int64(-1), uint64(0), bytes.NewReader(table)
	for {
		change, _ := binary.ReadVarint(r)
		length, err := binary.ReadUvarint(r)
		if err != nil || change == 0 && end > 0 {
			return -1
		}
		if value, end = value+change, end+length*instructionSize; offset < end {
			return value
		}
	}
}

func readAt(f *elf.File, into []byte, address uint64) bool {
	for _, p := range f.Progs {
		if p.Type == elf.PT_LOAD && address-p.Vaddr < p.Filesz {
			n, _ := p.ReadAt(into, int64(address-p.Vaddr))
			return n == len(into)
		}
	}
	return false
}
