package unwind

import (
	"encoding/binary"
	"math/bits"
	"slices"

	"leaktrace/event"
)

// MostFrames is where a stack is cut.
const MostFrames = 128

// Registers are those of a thread that is in a system call.
type Registers struct {
	PC, SP, FP, Link uint64
	// CallsPush is true where a call leaves its return address on the stack, and not in Link.
	CallsPush bool
}

// Copy is the top of a stack, which holds the program's data and is never kept.
type Copy struct {
	From uint64
	Data []byte
}

// Word reads the 8 bytes at an address, if the copy has them.
func (c Copy) Word(address uint64) (uint64, bool) {
	if at := address - c.From; len(c.Data) >= 8 && at <= uint64(len(c.Data)-8) {
		return binary.LittleEndian.Uint64(c.Data[at:]), true
	}
	return 0, false
}

// Code is a process's executable memory.
type Code interface {
	// RuleFor takes a return address, and reports whether it is in executable memory at all.
	RuleFor(address uint64) (Rule, bool)
	// Top is the end of the highest code.
	Top() uint64
}

// Walk appends the return addresses to frames, innermost first. chain is the kernel's own walk
// of the frame pointers, which carries on where the copy ends.
func Walk(frames []event.Address, r Registers, stack Copy, chain []event.Address, code Code) []event.Address {
	for len(frames) < MostFrames {
		rule, isCode := code.RuleFor(r.PC)
		if !isCode {
			return frames
		}
		if frames = append(frames, event.Address(r.PC)); rule.how == outermost {
			return frames
		}
		if len(frames) == 1 && rule.how == byFramePointer {
			rule = r.leafRule(stack, code)
		}
		caller, ok := r.step(rule, stack, code)
		if !ok {
			break
		}
		r = caller
	}
	// With recursion the first match may repeat a few frames, but it skips none.
	if i := slices.Index(chain, frames[len(frames)-1]); i >= 0 {
		for _, address := range chain[i+1:] {
			if _, isCode := code.RuleFor(uint64(address)); !isCode || len(frames) == MostFrames {
				break
			}
			frames = append(frames, address)
		}
	}
	return frames
}

// leafRule is for the assembly that makes system calls, which has no frame. In glibc's clone it has no table either.
func (r Registers) leafRule(stack Copy, code Code) Rule {
	rule := Rule{how: byTable, inLink: true}
	if r.CallsPush {
		rule = Rule{how: byTable, size: 8, returnAt: -8}
	}
	caller, _ := r.step(rule, stack, code)
	if _, isCode := code.RuleFor(caller.PC); !isCode {
		return Rule{}
	}
	return rule
}

func (r Registers) step(rule Rule, stack Copy, code Code) (caller Registers, ok bool) {
	if rule.how == byFramePointer {
		rule = Rule{fromFP: true, savesFP: true, size: 16, returnAt: -8, fpAt: -16}
	}
	base := r.SP
	if rule.fromFP {
		base = r.FP
	}
	caller = Registers{PC: r.Link, SP: base + uint64(rule.size), FP: r.FP, CallsPush: r.CallsPush}
	if ok = r.Link != 0; !rule.inLink {
		caller.PC, ok = stack.Word(caller.SP + uint64(rule.returnAt))
	}
	if saved, known := stack.Word(caller.SP + uint64(rule.fpAt)); rule.savesFP && known {
		caller.FP = saved
	}
	// arm64 signs return addresses in the bits that the kernel does not use, of which there may be 12 to 25. The vDSO lies near the top.
	if !r.CallsPush {
		caller.PC &= 1<<bits.Len64(code.Top()-1) - 1
	}
	return caller, ok && (caller.SP > r.SP || rule.inLink)
}
