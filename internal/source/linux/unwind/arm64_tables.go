package unwind

import (
	"bytes"
	"encoding/binary"
)

// arm64 adds marks to .eh_frame that say how return addresses are signed and how the stack is tagged.
// The library that reads the table refuses them, and unwinding does not need them.

// withoutArmMarks replaces the augmentations B and G, which carry no data, by S, which the library ignores.
func withoutArmMarks(table []byte) []byte {
	const augmentationAt = 9
	for rest := table; len(rest) > augmentationAt; {
		size := 4 + uint64(binary.LittleEndian.Uint32(rest))
		if isCIE := binary.LittleEndian.Uint32(rest[4:]) == 0; isCIE && size > augmentationAt {
			augmentation, _, _ := bytes.Cut(rest[augmentationAt:], []byte{0})
			for i, letter := range augmentation {
				if letter == 'B' || letter == 'G' {
					augmentation[i] = 'S'
				}
			}
		}
		rest = rest[min(size, uint64(len(rest))):]
	}
	return table
}

// operands has a letter for each operand of a call frame instruction: a number of bytes, v for a LEB128, or b for a block.
var operands = map[byte]string{
	0x01: "8", 0x02: "1", 0x03: "2", 0x04: "4", 0x05: "vv", 0x06: "v", 0x07: "v", 0x08: "v", 0x09: "vv", 0x0c: "vv", 0x0d: "v", 0x0e: "v",
	0x0f: "b", 0x10: "vb", 0x11: "vv", 0x12: "vv", 0x13: "v", 0x14: "vv", 0x15: "vv", 0x16: "vb", 0x2e: "v",
}

// dropSigning turns DW_CFA_AARCH64_negate_ra_state, and its form with a PC, into DW_CFA_nop.
func dropSigning(instructions []byte) {
	const negate, negateWithPC, offset = 0x2d, 0x2c, 0x80
	for rest := instructions; len(rest) > 0; {
		kinds := operands[rest[0]]
		if rest[0] == negate || rest[0] == negateWithPC {
			rest[0] = 0
		} else if rest[0]&0xc0 == offset {
			kinds = "v"
		}
		rest = rest[1:]
		for _, kind := range kinds {
			value, length := binary.Uvarint(rest)
			size := uint64(kind - '0')
			switch kind {
			case 'v':
				size = uint64(length)
			case 'b':
				size = uint64(length) + value
			}
			rest = rest[min(size, uint64(len(rest))):]
		}
	}
}
