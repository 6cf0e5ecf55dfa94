package debuginfo

import (
	"bytes"
	"crypto/md5"
	"crypto/sha1"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/hex"
	"hash"
)

// Checksum is a digest of a source file, in hexadecimal. It is empty if the compiler wrote none.
type Checksum string

// MaxChecksumBytes is the length of the longest digest.
const MaxChecksumBytes = sha512.Size

// Among those that compilers use, a digest's length tells its algorithm.
var algorithms = map[int]func() hash.Hash{
	md5.Size:       md5.New,
	sha1.Size:      sha1.New,
	sha256.Size:    sha256.New,
	sha512.Size384: sha512.New384,
	sha512.Size:    sha512.New,
}

// NewChecksum gives the empty checksum for a digest of no known length.
func NewChecksum(digest []byte) Checksum {
	if algorithms[len(digest)] == nil {
		return ""
	}
	return Checksum(hex.EncodeToString(digest))
}

// Allows reports whether a file can be the one that was compiled. Git may have changed its line endings since.
func (c Checksum) Allows(content []byte) bool {
	algorithm := algorithms[hex.DecodedLen(len(c))]
	if algorithm == nil {
		return true
	}
	lf := bytes.ReplaceAll(content, []byte("\r\n"), []byte("\n"))
	crlf := bytes.ReplaceAll(lf, []byte("\n"), []byte("\r\n"))
	for _, form := range [][]byte{content, lf, crlf} {
		h := algorithm()
		h.Write(form)
		if NewChecksum(h.Sum(nil)) == c {
			return true
		}
	}
	return false
}
