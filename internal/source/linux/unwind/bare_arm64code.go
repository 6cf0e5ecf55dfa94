package unwind

import "encoding/binary"

// stepARM64 knows the few encodings that branch, that move the stack pointer, and that load from it.
func stepARM64(c *course, code []byte) (flow, uint64) {
	const sp, fp = 31, 29
	if len(code) < 4 {
		return unknown, 0
	}
	in, at := binary.LittleEndian.Uint32(code), c.pc
	c.pc += 4
	signed := func(from, width uint) int32 { return int32(in<<(32-from-width)) >> (32 - width) }
	first, base, second := in&31, in>>5&31, in>>10&31
	switch {
	case in == 0xd65f03c0 || in&^0x400 == 0xd65f0bff: // ret, retaa, retab
		return returns, 0
	case in&0xfc000000 == 0x94000000 || in&0xfffffc1f == 0xd63f0000: // bl, blr
		return afterCall, 0
	case in&0xfc000000 == 0x14000000: // b
		return jumps, at + uint64(4*signed(0, 26))
	case in&0xff000000 == 0x54000000 || in&0x7e000000 == 0x34000000: // b.cond, cbz, cbnz
		return branches, at + uint64(4*signed(5, 19))
	case in&0x7e000000 == 0x36000000: // tbz, tbnz
		return branches, at + uint64(4*signed(5, 14))
	case in&0xfe000000 == 0xd6000000 || in&0xffe00000 == 0xd4200000 || in>>16 == 0: // br, brk, udf
		return unknown, 0
	case in&0xbf800000 == 0x91000000 && first == sp: // add and sub of a constant, and mov
		if base == fp {
			c.fromFP, c.size = true, 0
		} else if base != sp {
			return unknown, 0
		}
		amount := int32(in>>10&0xfff) << (12 * (in >> 22 & 1))
		if in>>30&1 == 1 {
			amount = -amount
		}
		c.size += amount
	case in&0xbfe00000 == 0x8b200000 && first == sp: // add and sub of a register
		return unknown, 0
	case base != sp:
	case in&0x3a000000 == 0x28000000: // a pair of registers
		c.pair(in, first, second, signed(15, 7))
	case in&0xffc00000 == 0xf9400000: // ldr at an offset
		c.load(first, 8*int32(in>>10&0xfff))
	case in&0x3b200400 == 0x38000400: // one register, with the pointer moved before or after
		if in&0xffe00c00 == 0xf8400400 {
			c.load(first, 0)
		}
		c.size += signed(12, 9)
	}
	return onward, 0
}

func (c *course) pair(in, first, second uint32, count int32) {
	const after, before = 1, 3
	vector, loads, mode := in>>26&1 == 1, in>>22&1 == 1, in>>23&3
	offset := count * 4 << (in >> 31)
	if vector {
		offset = count * 4 << (in >> 30)
	}
	if at := offset; loads && !vector {
		if mode == after {
			at = 0
		}
		c.load(first, at)
		c.load(second, at+8)
	}
	if mode == after || mode == before {
		c.size += offset
	}
}

// load notes where the frame pointer and the link come from, unless that is a frame which the course made itself.
func (c *course) load(register uint32, offset int32) {
	const fp, link = 29, 30
	switch at := c.size + offset; {
	case at < 0:
	case register == fp:
		c.savesFP, c.fpAt = true, at
	case register == link:
		c.inLink, c.returnAt = false, at
	}
}
