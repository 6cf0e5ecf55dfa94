package etlscript

// Compress appends src to dst in the plain LZ77 format of [MS-XCA].
func Compress(dst, src []byte) []byte {
	const maxDistance, minMatch, hashBits = 8192, 3, 13
	e := encoder{out: dst}
	e.newFlags()
	var seen [1 << hashBits]int32
	for i := 0; i < len(src); {
		length, from := 0, 0
		if i+4 <= len(src) {
			slot := &seen[le.Uint32(src[i:])<<8*2654435761>>(32-hashBits)]
			from, *slot = int(*slot), int32(i)
			for from < i && i-from <= maxDistance && i+length < len(src) && src[from+length] == src[i+length] {
				length++
			}
		}
		if length < minMatch {
			e.out = append(e.out, src[i])
			e.flag(0)
			i++
			continue
		}
		e.match(i-from, length-minMatch)
		i += length
	}
	// The unused flags are ones.
	le.PutUint32(e.out[e.flagsAt:], uint32((e.flags+1)<<(32-e.count)-1))
	return e.out
}

type encoder struct {
	out            []byte
	flags          uint64
	flagsAt, count int
	// sharedAt is the position of a length byte whose high half is free, or 0.
	sharedAt int
}

func (e *encoder) newFlags() {
	e.flags, e.count, e.flagsAt = 0, 0, len(e.out)
	e.out = le.AppendUint32(e.out, 0)
}

func (e *encoder) flag(bit uint64) {
	e.flags = e.flags<<1 | bit
	if e.count++; e.count == 32 {
		le.PutUint32(e.out[e.flagsAt:], uint32(e.flags))
		e.newFlags()
	}
}

// match writes a copy whose length is extra beyond the minimum.
func (e *encoder) match(distance, extra int) {
	e.out = le.AppendUint16(e.out, uint16((distance-1)<<3|min(extra, 7)))
	if extra >= 7 {
		if nibble := byte(min(extra-7, 15)); e.sharedAt == 0 {
			e.sharedAt, e.out = len(e.out), append(e.out, nibble)
		} else {
			e.out[e.sharedAt] |= nibble << 4
			e.sharedAt = 0
		}
	}
	switch {
	case extra < 22:
	case extra < 22+255:
		e.out = append(e.out, byte(extra-22))
	case extra < 1<<16:
		e.out = le.AppendUint16(append(e.out, 255), uint16(extra))
	default:
		e.out = le.AppendUint32(append(e.out, 255, 0, 0), uint32(extra))
	}
	e.flag(1)
}
