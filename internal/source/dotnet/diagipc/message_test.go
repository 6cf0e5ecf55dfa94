package diagipc

import (
	"bytes"
	"io"
	"strings"
	"testing"
)

func answeredWith(reply string, sent io.Writer) io.ReadWriter {
	return struct {
		io.Reader
		io.Writer
	}{strings.NewReader(reply), sent}
}

func TestExchange(t *testing.T) {
	var sent bytes.Buffer
	reply, err := exchange(answeredWith(magic+"\x18\x00\xff\x00\x00\x00abcdNettrace", &sent), stopTracing, []byte("12345678"))
	if err != nil || string(reply) != "abcd" || sent.String() != "DOTNET_IPC_V1\x00\x1c\x00\x02\x01\x00\x0012345678" {
		t.Errorf("sent %q, got %q, %v", &sent, reply, err)
	}
}

func TestFailedExchange(t *testing.T) {
	for reply, want := range map[string]string{
		magic + "\x18\x00\xff\xff\x00\x00\x85\x13\x13\x80": "too old",
		magic + "\x18\x00\xff\xff\x00\x00\x84\x13\x13\x80": "0x80131384",
		magic + "\x02\x00\xff\xff\x00\x00":                 "does not follow",
		magic + "\x18\x00\xff\x00\x00\x00ab":               "EOF",
		"HTTP/1.1 400 Bad Request":                         "does not follow",
	} {
		if _, err := exchange(answeredWith(reply, io.Discard), resumeRuntime, nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", reply, err, want)
		}
	}
}

func FuzzExchange(f *testing.F) {
	f.Add(magic + "\x18\x00\xff\x00\x00\x00abcd")
	f.Fuzz(func(t *testing.T, reply string) {
		if payload, err := exchange(answeredWith(reply, io.Discard), resumeRuntime, nil); err == nil && !strings.HasPrefix(reply[headerSize:], string(payload)) {
			t.Errorf("payload %q", payload)
		}
	})
}
