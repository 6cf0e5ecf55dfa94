// Package diagipc is a client of the .NET runtime's diagnostics server, whose
// protocol is in dotnet/diagnostics, documentation/design-docs/ipc-protocol.md.
package diagipc

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"unicode/utf16"
)

const (
	magic      = "DOTNET_IPC_V1\x00"
	headerSize = len(magic) + 6
)

var le = binary.LittleEndian

type command struct{ set, id byte }

var (
	stopTracing = command{2, 1}
	// Later versions of this command are refused by .NET 8.
	collectTracing2 = command{2, 3}
	resumeRuntime   = command{4, 1}
	replyOK         = command{0xff, 0}
)

var errBadReply = errors.New("the reply does not follow the .NET diagnostics protocol")

// Refusal is the HRESULT of a failed command.
type Refusal uint32

func (r Refusal) Error() string {
	const unknownCommand = 0x80131385
	if r == unknownCommand {
		return "the runtime is too old: .NET 5 or later is needed"
	}
	return fmt.Sprintf("the runtime refused with error 0x%08X", uint32(r))
}

// exchange sends one command and returns the payload of its reply.
func exchange(conn io.ReadWriter, c command, payload []byte) ([]byte, error) {
	message := le.AppendUint16([]byte(magic), uint16(headerSize+len(payload)))
	message = append(message, c.set, c.id, 0, 0)
	if _, err := conn.Write(append(message, payload...)); err != nil {
		return nil, err
	}
	var header [headerSize]byte
	if _, err := io.ReadFull(conn, header[:]); err != nil {
		return nil, err
	}
	fields := header[len(magic):]
	size := int(le.Uint16(fields))
	// The shortest payload is an HRESULT.
	if string(header[:len(magic)]) != magic || size < headerSize+4 {
		return nil, errBadReply
	}
	reply := make([]byte, size-headerSize)
	if _, err := io.ReadFull(conn, reply); err != nil {
		return nil, err
	}
	if (command{fields[2], fields[3]}) != replyOK {
		return nil, Refusal(le.Uint32(reply))
	}
	return reply, nil
}

// appendText writes a count of UTF-16 units, then the units, the last of which is 0.
func appendText(b []byte, text string) []byte {
	units := utf16.Encode([]rune(text + "\x00"))
	b = le.AppendUint32(b, uint32(len(units)))
	for _, unit := range units {
		b = le.AppendUint16(b, unit)
	}
	return b
}
