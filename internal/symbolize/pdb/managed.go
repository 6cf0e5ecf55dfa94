package pdb

import "leaktrace/internal/symbolize/debuginfo"

// Managed looks up places in IL. The PDB gives each method a made-up address, from which its IL offsets count.
func (f *File) Managed(instructions []debuginfo.Instruction) ([]debuginfo.Position, error) {
	results := make([]debuginfo.Position, len(instructions))
	byToken := map[uint32][]int{}
	for i, instruction := range instructions {
		byToken[instruction.Token] = append(byToken[instruction.Token], i)
	}
	finalToken := f.tokenMap()
	for _, u := range f.eachUnit(func(int) bool { return true }) {
		methods, wanted := map[address][]uint32{}, false
		for r := u.symbols; r.More(); {
			if kind, body := nextRecord(&r); kind == symGlobalManaged || kind == symLocalManaged {
				body.Skip(24) // links to other records, length, ends of the prologue and epilogue
				token, start := finalToken(body.U32()), readAddress(&body)
				methods[start] = append(methods[start], token)
				wanted = wanted || byToken[token] != nil
			}
		}
		if !wanted {
			continue
		}
		files := f.fileTable(u)
		for body := range u.each(subsectionLines) {
			// Some compilers give many methods one address. Their line tables then come in the same order.
			table := readLineTable(body)
			tokens := methods[table.start]
			if len(tokens) == 0 {
				continue
			}
			methods[table.start] = tokens[1:]
			for _, i := range byToken[tokens[0]] {
				results[i] = files.position(table.rows().at(instructions[i].Offset))
			}
		}
	}
	return results, f.Err()
}

// tokenMap translates the PDB's tokens to the assembly's. They differ if the compiler reordered its methods last.
func (f *File) tokenMap() func(uint32) uint32 {
	const rowMask = 0xFFFFFF
	rows := f.optionalStream(optionalTokenMap)
	return func(token uint32) uint32 {
		if offset := 4 * int64(token&rowMask); offset < rows.Len() {
			return token&^rowMask | rows.At(offset).U32()&rowMask
		}
		return token
	}
}
