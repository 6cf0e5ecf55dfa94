// Package xpress decompresses the plain LZ77 format of [MS-XCA], which ETL buffers use.
package xpress

import (
	"encoding/binary"
	"errors"
	"math/bits"
)

// The ways in which compressed data can be wrong.
var (
	ErrShort    = errors.New("compressed data ends early")
	ErrBadMatch = errors.New("compressed data copies from outside its output")
)

// stride is the size of the fixed copies that stand in for short ones. They
// may write past their run, but only bytes that the next run overwrites.
const stride = 16

// Decompress fills dst from src. It returns how many bytes are good, even on an error.
func Decompress(dst, src []byte) (int, error) {
	var in, out int
	// flags holds the unused flag bits at its top, and then a 1 that marks their end.
	const spent = 1 << 63
	flags := uint64(spent)
	lengths := lengthReader{src: src}
	for out < len(dst) {
		if flags == spent {
			if in+4 > len(src) {
				return out, ErrShort
			}
			flags = uint64(binary.LittleEndian.Uint32(src[in:]))<<32 | 1<<31
			in += 4
		}
		if literals := bits.LeadingZeros64(flags); literals > 0 {
			flags <<= literals & 63
			if literals <= stride && in+stride <= len(src) && out+stride <= len(dst) {
				*(*[stride]byte)(dst[out:]) = [stride]byte(src[in:])
			} else if n := copy(dst[out:min(out+literals, len(dst))], src[in:]); n < literals {
				return out + n, shortUnless(out+n == len(dst))
			}
			in, out = in+literals, out+literals
			continue
		}
		flags <<= 1
		if in+2 > len(src) {
			return out, ErrShort
		}
		match := int(binary.LittleEndian.Uint16(src[in:]))
		in += 2
		distance, length := match>>3+1, match&7+3
		if match&7 == 7 {
			if length, in = lengths.read(in); in > len(src) {
				return out, ErrShort
			}
		}
		if distance > out || length < 3 || length > len(dst)-out {
			return out, ErrBadMatch
		}
		if length <= stride && distance >= length && out+stride <= len(dst) {
			*(*[stride]byte)(dst[out:]) = [stride]byte(dst[out-distance:])
		} else {
			repeat(dst[out-distance:out+length], distance)
		}
		out += length
	}
	return out, nil
}

func shortUnless(complete bool) error {
	if complete {
		return nil
	}
	return ErrShort
}

// repeat fills b with copies of its first n bytes.
func repeat(b []byte, n int) {
	for n < len(b) {
		n += copy(b[n:], b[:n])
	}
}

// lengthReader reads the lengths of long matches, two of which share their first byte.
type lengthReader struct {
	src []byte
	// shared is the position of a byte whose high half is unused, or 0.
	shared int
}

// read returns a length and the position after it, which is past the input if that ends early.
func (r *lengthReader) read(in int) (length, next int) {
	var nibble int
	if r.shared == 0 {
		nibble, r.shared = r.number(in, 1)&15, in
		in++
	} else {
		nibble, r.shared = int(r.src[r.shared]>>4), 0
	}
	if nibble < 15 {
		return nibble + 10, in
	}
	if n := r.number(in, 1); n < 255 {
		return n + 25, in + 1
	}
	if n := r.number(in+1, 2); n > 0 {
		return n + 3, in + 3
	}
	return r.number(in+3, 4) + 3, in + 7
}

func (r *lengthReader) number(at, size int) (n int) {
	for i := min(at+size, len(r.src)) - 1; i >= at; i-- {
		n = n<<8 | int(r.src[i])
	}
	return n
}
