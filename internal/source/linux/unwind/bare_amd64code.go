package unwind

import "golang.org/x/arch/x86/x86asm"

func stepAMD64(c *course, code []byte) (flow, uint64) {
	const branchTarget = "\xf3\x0f\x1e\xfa" // endbr64, which the decoder lacks
	if len(code) >= 4 && string(code[:4]) == branchTarget {
		c.pc += 4
		return onward, 0
	}
	in, err := x86asm.Decode(code, 64)
	if err != nil {
		return unknown, 0
	}
	c.pc += uint64(in.Len)
	offset, relative := in.Args[0].(x86asm.Rel)
	target := c.pc + uint64(int64(offset))
	switch in.Op {
	case x86asm.RET:
		c.returnAt = c.size
		c.size += 8
		return returns, 0
	case x86asm.CALL:
		return afterCall, 0
	case x86asm.HLT, x86asm.UD2, x86asm.INT:
		return unknown, 0
	case x86asm.JMP:
		if !relative {
			return unknown, 0
		}
		return jumps, target
	case x86asm.PUSH:
		c.size -= 8
	case x86asm.LEAVE:
		c.fromFP, c.size = true, 0
		c.pop(x86asm.RBP)
	case x86asm.POP:
		c.pop(in.Args[0])
	default:
		if relative {
			return branches, target
		} else if in.Args[0] == x86asm.RSP && !c.setSP(&in) {
			return unknown, 0
		}
	}
	return onward, 0
}

func (c *course) pop(into x86asm.Arg) {
	if into == x86asm.RBP {
		c.savesFP, c.fpAt = true, c.size
	}
	c.size += 8
}

// setSP reports whether it understood an instruction that writes the stack pointer.
func (c *course) setSP(in *x86asm.Inst) bool {
	switch operand := in.Args[1].(type) {
	case x86asm.Imm:
		if in.Op == x86asm.SUB {
			operand = -operand
		}
		c.size += int32(operand)
		return in.Op == x86asm.ADD || in.Op == x86asm.SUB
	case x86asm.Mem:
		c.fromFP, c.size = true, int32(operand.Disp)
		return in.Op == x86asm.LEA && operand.Base == x86asm.RBP && operand.Index == 0
	}
	c.fromFP, c.size = true, 0
	return in.Op == x86asm.MOV && in.Args[1] == x86asm.RBP
}
