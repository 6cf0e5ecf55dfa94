// Package unwind turns a copy of a thread's stack into return addresses: by .eh_frame where a file has it, by reading
// the code where it does not, as in musl, and by frame pointers in Go and in jitted code.
package unwind

import (
	"debug/elf"
	"fmt"
	"io"

	"github.com/go-delve/delve/pkg/dwarf/frame"

	"leaktrace/internal/elfid"
)

// mostTableBytes bounds a section that is read whole. A browser's .eh_frame is a tenth of it.
const mostTableBytes = 256 << 20

// Image is an ELF file, as far as unwinding needs it. Addresses are the file's own, before relocation.
type Image struct {
	BuildID, Version string
	First, End       uint64

	machine  elf.Machine
	segments []elf.ProgHeader
	entries  frame.FrameDescriptionEntries
	// bare holds the code for which there is no entry.
	bare []stretch
	// finalizers holds the bounds of the functions from which Go runs finalizers and clean-ups.
	finalizers [][2]uint64
}

// ReadImage reads all that it needs, so the file may then be closed.
func ReadImage(file io.ReaderAt) (_ *Image, err error) {
	// The libraries report some damage by panicking.
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("it is damaged: %v", cause)
		}
	}()
	f, err := elf.NewFile(file)
	if err != nil {
		return nil, err
	}
	image := &Image{BuildID: elfid.Of(f), Version: elfid.GoVersion(f, file), machine: f.Machine}
	image.First, image.End = elfid.Extent(f)
	for _, p := range f.Progs {
		if p.Type == elf.PT_LOAD && p.Flags&elf.PF_X != 0 {
			image.segments = append(image.segments, p.ProgHeader)
		}
	}
	if data, address := section(f, ".eh_frame"); address != 0 {
		// A table that cannot be read leaves frame pointers.
		entries, _ := frame.Parse(withoutArmMarks(data), f.ByteOrder, 0, 8, address)
		image.entries = image.entries.Append(entries)
	}
	if table := elfid.ReadGoTable(f); table != nil {
		image.findFinalizers(table)
	} else {
		image.findBareCode(file)
	}
	return image, nil
}

func section(f *elf.File, name string) (data []byte, address uint64) {
	s := f.Section(name)
	if s == nil || s.Size > mostTableBytes {
		return nil, 0
	}
	data, _ = s.Data()
	return data, s.Addr
}

func (m *Image) findFinalizers(table *elfid.GoTable) {
	for _, name := range []string{"runtime.runfinq", "runtime.runFinalizers", "runtime.runCleanups"} {
		if fn := table.LookupFunc(name); fn != nil {
			m.finalizers = append(m.finalizers, [2]uint64{fn.Entry, fn.End})
		}
	}
}

// Bias is what was added to the file's addresses, given a mapping of its code.
func (m *Image) Bias(start, length, offset uint64) (uint64, bool) {
	for _, s := range m.segments {
		if offset < s.Off+s.Filesz && s.Off < offset+length {
			return start - offset + s.Off - s.Vaddr, true
		}
	}
	return 0, false
}

// RunsFinalizers is true of an address in the Go runtime's loop that calls them.
func (m *Image) RunsFinalizers(address uint64) bool {
	for _, bounds := range m.finalizers {
		if address > bounds[0] && address <= bounds[1] {
			return true
		}
	}
	return false
}

// Rule says how to leave the frame that is at one address.
type Rule struct {
	how method
	// The frame's canonical address is the stack or frame pointer plus size. The other offsets are from there.
	fromFP, inLink, savesFP bool
	size, returnAt, fpAt    int32
}

type method uint8

const (
	byFramePointer method = iota
	byTable
	outermost
)

// numbers are a machine's DWARF numbers for the registers of the same names in Registers.
type numbers struct{ sp, fp, link uint64 }

var dwarfNumbers = map[elf.Machine]numbers{elf.EM_X86_64: {sp: 7, fp: 6, link: 5}, elf.EM_AARCH64: {sp: 31, fp: 29, link: 30}}

// RuleAt takes the address before a return address. It falls back on the frame pointer if nothing else serves.
func (m *Image) RuleAt(address uint64) (rule Rule) {
	defer func() { _ = recover() }() // damaged instructions
	entry, err := m.entries.FDEForPC(address)
	if err != nil {
		return m.ruleFromCode(address + 1)
	}
	if m.machine == elf.EM_AARCH64 {
		dropSigning(entry.Instructions)
	}
	row, err := entry.EstablishFrame(address)
	n := dwarfNumbers[m.machine]
	if err != nil || row.CFA.Rule != frame.RuleCFA || row.CFA.Reg != n.sp && row.CFA.Reg != n.fp {
		return rule
	}
	back, stated := row.Regs[row.RetAddrReg]
	fp := row.Regs[n.fp]
	rule = Rule{
		how: byTable, fromFP: row.CFA.Reg == n.fp, size: int32(row.CFA.Offset),
		returnAt: int32(back.Offset), savesFP: fp.Rule == frame.RuleOffset, fpAt: int32(fp.Offset),
	}
	// A leaf on arm64 leaves its return address in the link register, and vfork on amd64 holds it in rdi.
	rule.inLink = !stated && row.RetAddrReg == n.link || back.Rule == frame.RuleRegister && back.Reg == n.link
	switch {
	case rule.inLink || back.Rule == frame.RuleOffset:
		return rule
	case back.Rule == frame.RuleUndefined:
		return Rule{how: outermost}
	}
	return Rule{}
}
