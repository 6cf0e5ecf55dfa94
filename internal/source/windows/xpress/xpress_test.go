package xpress_test

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"os"
	"strings"
	"testing"

	"leaktrace/internal/source/windows/xpress"
	"leaktrace/internal/testkit/etlscript"
	"leaktrace/internal/testkit/testenv"
)

func TestBufferThatWindowsCompressed(t *testing.T) {
	file, err := os.ReadFile(testenv.Shared(t, "traces/windows/SelfDescribingSingleEvent.etl"))
	if err != nil {
		t.Fatal(err)
	}
	out := make([]byte, 7096)
	n, err := xpress.Decompress(out, file[1096:7177])
	sum := sha256.Sum256(out)
	if n != len(out) || err != nil || hex.EncodeToString(sum[:]) != "fbca369941cadda572aac9c216145bc1a7357b3ed047508e9eb631ecdb24f21e" {
		t.Errorf("%d bytes with the sum %x: %v", n, sum, err)
	}
}

func TestShortInputs(t *testing.T) {
	for _, c := range []struct {
		packed string
		size   int
		want   string
		err    error
	}{
		{"\x3f\x00\x00\x00abcdefghijklmnopqrstuvwxyz", 26, "abcdefghijklmnopqrstuvwxyz", nil},
		{"\xff\xff\xff\x1fabc\x17\x00\x0f\xff\x26\x01", 300, strings.Repeat("abc", 100), nil},
		{"\xff\xff\xff\x1fabc\x17\x00\x0f\xff\x26", 300, "abc", xpress.ErrShort},
		{"\x00\x00\x00\x00ab", 3, "ab", xpress.ErrShort},
		{"\xff\xff\xff\x1fabc\x18\x00", 6, "abc", xpress.ErrBadMatch},
		{"\xff\xff\xff\x1fabc\x17\x00\x0f\xff\x00\x00\xff\xff\xff\xff", 300, "abc", xpress.ErrBadMatch},
	} {
		out := make([]byte, c.size)
		if n, err := xpress.Decompress(out, []byte(c.packed)); string(out[:n]) != c.want || !errors.Is(err, c.err) {
			t.Errorf("%q gives %q, %v", c.packed, out[:n], err)
		}
	}
}

// FuzzDecompress takes its input both as compressed data and as data to compress.
func FuzzDecompress(f *testing.F) {
	f.Add([]byte("\xff\xff\xff\x1fabc\x17\x00\x0f\xff\x26\x01"))
	for _, run := range []int{3, 10, 11, 25, 26, 280, 281, 70_000} {
		f.Add([]byte(strings.Repeat("a", run) + "0123456789" + strings.Repeat("xy", run) + "0123456789"))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		out := make([]byte, len(data))
		if n, err := xpress.Decompress(out, data); n > len(out) || err == nil && n != len(out) {
			t.Fatalf("%d of %d bytes: %v", n, len(out), err)
		}
		if _, err := xpress.Decompress(out, etlscript.Compress(nil, data)); err != nil || !bytes.Equal(out, data) {
			t.Fatalf("the round trip gives %q: %v", out, err)
		}
	})
}
