package assembly

import (
	"leaktrace/internal/symbolize/metadata"
	"leaktrace/internal/symbolize/paged"
)

// opcode is one byte, or for the long forms 0xFE and another (ECMA-335, III.1.2).
type opcode uint16

// effect is what an instruction does, as far as it matters to where a value came from.
type effect uint8

const (
	// compute takes pops values, and gives pushes of which nothing is known.
	compute effect = iota
	loadArgument
	loadLocal
	storeLocal
	loadInteger
	loadField
	storeField
	loadElement
	newArray
	// convert gives the value that it took.
	convert
	cast
	duplicate
	call
	callIndirect
	construct
	// branch may go to its targets, jump does, and after exit the next instruction is not reached from here.
	branch
	test
	jump
	exit
)

// form describes a run of opcodes.
type form struct {
	first, last  opcode
	effect       effect
	operandBytes int
	pops, pushes int
}

const switchOpcode = 0x45

var forms = []form{
	{0x00, 0x01, compute, 0, 0, 0},      // nop, break
	{0x02, 0x05, loadArgument, 0, 0, 1}, // ldarg.0 to 3
	{0x06, 0x09, loadLocal, 0, 0, 1},    // ldloc.0 to 3
	{0x0A, 0x0D, storeLocal, 0, 1, 0},   // stloc.0 to 3
	{0x0E, 0x0F, loadArgument, 1, 0, 1}, // ldarg.s, ldarga.s
	{0x10, 0x10, compute, 1, 1, 0},      // starg.s
	{0x11, 0x12, loadLocal, 1, 0, 1},    // ldloc.s, ldloca.s
	{0x13, 0x13, storeLocal, 1, 1, 0},   // stloc.s
	{0x14, 0x14, compute, 0, 0, 1},      // ldnull
	{0x15, 0x1E, loadInteger, 0, 0, 1},  // ldc.i4.m1 to 8
	{0x1F, 0x1F, compute, 1, 0, 1},      // ldc.i4.s
	{0x20, 0x20, compute, 4, 0, 1},      // ldc.i4
	{0x21, 0x21, compute, 8, 0, 1},      // ldc.i8
	{0x22, 0x22, compute, 4, 0, 1},      // ldc.r4
	{0x23, 0x23, compute, 8, 0, 1},      // ldc.r8
	{0x25, 0x25, duplicate, 0, 1, 2},    // dup
	{0x26, 0x26, compute, 0, 1, 0},      // pop
	{0x27, 0x27, exit, 4, 0, 0},         // jmp
	{0x28, 0x28, call, 4, 0, 0},         // call
	{0x29, 0x29, callIndirect, 4, 1, 0}, // calli
	{0x2A, 0x2A, exit, 0, 0, 0},         // ret
	{0x2B, 0x2B, jump, 1, 0, 0},         // br.s
	{0x2C, 0x2D, test, 1, 1, 0},         // brfalse.s, brtrue.s
	{0x2E, 0x37, branch, 1, 2, 0},       // beq.s to blt.un.s
	{0x38, 0x38, jump, 4, 0, 0},         // br
	{0x39, 0x3A, test, 4, 1, 0},         // brfalse, brtrue
	{0x3B, 0x44, branch, 4, 2, 0},       // beq to blt.un
	{switchOpcode, switchOpcode, branch, 4, 1, 0},
	{0x46, 0x50, convert, 0, 1, 1},          // ldind
	{0x51, 0x57, compute, 0, 2, 0},          // stind
	{0x58, 0x64, compute, 0, 2, 1},          // add to shr.un
	{0x65, 0x66, compute, 0, 1, 1},          // neg, not
	{0x67, 0x6E, convert, 0, 1, 1},          // conv
	{0x6F, 0x6F, call, 4, 0, 0},             // callvirt
	{0x70, 0x70, compute, 4, 2, 0},          // cpobj
	{0x71, 0x71, convert, 4, 1, 1},          // ldobj
	{0x72, 0x72, compute, 4, 0, 1},          // ldstr
	{0x73, 0x73, construct, 4, 0, 1},        // newobj
	{0x74, 0x75, cast, 4, 1, 1},             // castclass, isinst
	{0x76, 0x76, convert, 0, 1, 1},          // conv.r.un
	{0x79, 0x79, cast, 4, 1, 1},             // unbox
	{0x7A, 0x7A, exit, 0, 1, 0},             // throw
	{0x7B, 0x7C, loadField, 4, 1, 1},        // ldfld, ldflda
	{0x7D, 0x7D, storeField, 4, 2, 0},       // stfld
	{0x7E, 0x7F, loadField, 4, 0, 1},        // ldsfld, ldsflda
	{0x80, 0x80, storeField, 4, 1, 0},       // stsfld
	{0x81, 0x81, compute, 4, 2, 0},          // stobj
	{0x82, 0x8B, convert, 0, 1, 1},          // conv.ovf.un
	{0x8C, 0x8C, convert, 4, 1, 1},          // box
	{0x8D, 0x8D, newArray, 4, 1, 1},         // newarr
	{0x8E, 0x8E, compute, 0, 1, 1},          // ldlen
	{0x8F, 0x8F, loadElement, 4, 2, 1},      // ldelema
	{0x90, 0x9A, loadElement, 0, 2, 1},      // ldelem.i1 to ref
	{0x9B, 0xA2, compute, 0, 3, 0},          // stelem.i to ref
	{0xA3, 0xA3, loadElement, 4, 2, 1},      // ldelem
	{0xA4, 0xA4, compute, 4, 3, 0},          // stelem
	{0xA5, 0xA5, cast, 4, 1, 1},             // unbox.any
	{0xB3, 0xBA, convert, 0, 1, 1},          // conv.ovf
	{0xC2, 0xC2, compute, 4, 1, 1},          // refanyval
	{0xC3, 0xC3, convert, 0, 1, 1},          // ckfinite
	{0xC6, 0xC6, compute, 4, 1, 1},          // mkrefany
	{0xD0, 0xD0, compute, 4, 0, 1},          // ldtoken
	{0xD1, 0xD5, convert, 0, 1, 1},          // conv.u2 to conv.ovf.u
	{0xD6, 0xDB, compute, 0, 2, 1},          // add.ovf to sub.ovf.un
	{0xDC, 0xDC, exit, 0, 0, 0},             // endfinally
	{0xDD, 0xDD, exit, 4, 0, 0},             // leave
	{0xDE, 0xDE, exit, 1, 0, 0},             // leave.s
	{0xDF, 0xDF, compute, 0, 2, 0},          // stind.i
	{0xE0, 0xE0, convert, 0, 1, 1},          // conv.u
	{0xFE00, 0xFE00, compute, 0, 0, 1},      // arglist
	{0xFE01, 0xFE05, compute, 0, 2, 1},      // ceq to clt.un
	{0xFE06, 0xFE06, compute, 4, 0, 1},      // ldftn
	{0xFE07, 0xFE07, compute, 4, 1, 1},      // ldvirtftn
	{0xFE09, 0xFE0A, loadArgument, 2, 0, 1}, // ldarg, ldarga
	{0xFE0B, 0xFE0B, compute, 2, 1, 0},      // starg
	{0xFE0C, 0xFE0D, loadLocal, 2, 0, 1},    // ldloc, ldloca
	{0xFE0E, 0xFE0E, storeLocal, 2, 1, 0},   // stloc
	{0xFE0F, 0xFE0F, compute, 0, 1, 1},      // localloc
	{0xFE11, 0xFE11, exit, 0, 1, 0},         // endfilter
	{0xFE12, 0xFE12, compute, 1, 0, 0},      // unaligned.
	{0xFE13, 0xFE14, compute, 0, 0, 0},      // volatile., tail.
	{0xFE15, 0xFE15, compute, 4, 1, 0},      // initobj
	{0xFE16, 0xFE16, compute, 4, 0, 0},      // constrained.
	{0xFE17, 0xFE18, compute, 0, 3, 0},      // cpblk, initblk
	{0xFE19, 0xFE19, compute, 1, 0, 0},      // no.
	{0xFE1A, 0xFE1A, exit, 0, 0, 0},         // rethrow
	{0xFE1C, 0xFE1C, compute, 4, 0, 1},      // sizeof
	{0xFE1D, 0xFE1D, compute, 0, 1, 1},      // refanytype
	{0xFE1E, 0xFE1E, compute, 0, 0, 0},      // readonly.
}

var formOf = func() map[opcode]*form {
	byOpcode := map[opcode]*form{}
	for i, each := range forms {
		for op := each.first; op <= each.last; op++ {
			byOpcode[op] = &forms[i]
		}
	}
	return byOpcode
}()

const loadFunction, loadVirtualFunction, loadString opcode = 0xFE06, 0xFE07, 0x72

type instruction struct {
	*form
	opcode opcode
	offset uint32
	// operand is a token, or the number of an argument or a local. A short form has that in its opcode.
	operand uint32
	targets []uint32
}

func (i *instruction) token() metadata.Token { return metadata.Token(i.operand) }

// body is a method's IL (ECMA-335, II.25.4).
type body struct {
	code   paged.Reader
	locals []string
	// finallyEnds has the end of each finally block, by its start.
	finallyEnds map[uint32]uint32
}

func (f *File) readBody(rva uint32) (b body) {
	const formatMask, tinyFormat, moreSections, fatHeaderBytes = 3, 2, 8, 12
	r := f.image.At(rva)
	first := r.At(0).U8()
	if first&formatMask == tinyFormat {
		return body{code: r.At(1).Take(int64(first >> 2))}
	}
	header := r.Take(fatHeaderBytes)
	b.code = r.Take(header.At(4).Size())
	if locals := metadata.Token(header.At(8).U32()); locals.Table() == metadata.StandAloneSig {
		b.locals = f.typeList(f.db.Blob(locals, 0))
	}
	if first&moreSections != 0 {
		r.Align()
		b.finallyEnds = f.readFinallyBlocks(r)
	}
	return b
}

func (f *File) readFinallyBlocks(r *paged.Reader) map[uint32]uint32 {
	const fatFormat, finally, smallClause, fatClause = 0x40, 2, 12, 24
	ends, header := map[uint32]uint32{}, r.U32()
	if header&fatFormat != 0 {
		for n := header >> 8 / fatClause; n > 0 && f.spend(fatClause); n-- {
			clause := r.Take(fatClause)
			if start := clause.At(12).U32(); clause.At(0).U32() == finally {
				ends[start] = start + clause.At(16).U32()
			}
		}
		return ends
	}
	for range header >> 8 & 0xFF / smallClause {
		clause := r.Take(smallClause)
		if start := uint32(clause.At(5).U16()); clause.At(0).U16() == finally {
			ends[start] = start + uint32(clause.At(7).U8())
		}
	}
	return ends
}

// readInstruction returns nil after a fault. Size is that of the whole code.
func (f *File) readInstruction(r *paged.Reader, size int64) *instruction {
	i := &instruction{offset: uint32(size - r.Len()), opcode: opcode(r.U8())}
	if i.opcode == 0xFE {
		i.opcode = i.opcode<<8 | opcode(r.U8())
	}
	if i.form = formOf[i.opcode]; i.form == nil {
		f.file.Fail("%#x is not an instruction", i.opcode)
		return nil
	}
	var distance int32
	switch i.operandBytes {
	case 0:
		i.operand = uint32(i.opcode - i.first)
	case 1:
		i.operand = uint32(r.U8())
		distance = int32(int8(i.operand))
	case 2:
		i.operand = uint32(r.U16())
	default:
		i.operand = r.U32()
		distance = int32(i.operand)
		r.Skip(int64(i.operandBytes) - 4)
	}
	if i.opcode == switchOpcode {
		for table := r.Take(4 * int64(i.operand)); table.More(); {
			i.targets = append(i.targets, uint32(size-r.Len())+table.U32())
		}
	} else if i.effect == branch || i.effect == test || i.effect == jump {
		i.targets = []uint32{uint32(size-r.Len()) + uint32(distance)}
	}
	if !f.spend(16 * (1 + len(i.targets))) {
		return nil
	}
	return i
}
