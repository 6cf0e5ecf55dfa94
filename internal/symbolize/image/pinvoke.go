package image

import (
	"encoding/binary"

	"leaktrace/internal/symbolize/metadata"
	"leaktrace/internal/symbolize/paged"
)

// maxILBytes is how much of a method is searched.
const maxILBytes = 1 << 20

// NativeCall is a call from an assembly's IL to a P/Invoke method.
type NativeCall struct {
	// Offset is that of the call instruction.
	Offset uint32
	Callee string
}

// NativeCalls lists, for each of some methods' tokens, its calls to the P/Invoke methods that this assembly declares.
func (f *File) NativeCalls(tokens []uint32) (map[uint32][]NativeCall, error) {
	const cliHeader, metadataField = 14, 8
	header := f.directory(cliHeader).At(metadataField)
	methods := metadata.ReadMethods(f.file, f.at(header.U32()).Take(header.Size()))
	calls := map[uint32][]NativeCall{}
	for _, token := range tokens {
		if _, done := calls[token]; !done {
			calls[token] = nativeCallsIn(f.readIL(methods.Body(token)), methods)
		}
	}
	return calls, f.file.Err()
}

// nativeCallsIn does not step through the instructions: no operand will hold the opcode and a P/Invoke's token by chance.
func nativeCallsIn(il []byte, methods *metadata.Methods) (calls []NativeCall) {
	const call, callBytes = 0x28, 5
	for offset := 0; offset+callBytes <= len(il); offset++ {
		if il[offset] != call {
			continue
		}
		if name := methods.PInvokeName(binary.LittleEndian.Uint32(il[offset+1:])); name != "" {
			calls = append(calls, NativeCall{uint32(offset), name})
		}
	}
	return calls
}

// readIL returns the instructions of the method body at an address, or none for 0 (ECMA-335, II.25.4).
func (f *File) readIL(rva uint32) []byte {
	const formatMask, tinyFormat, fatHeaderBytes = 3, 2, 12
	if rva == 0 {
		return nil
	}
	body := f.at(rva)
	var code paged.Reader
	if first := body.At(0).U8(); first&formatMask == tinyFormat {
		code = body.At(1).Take(int64(first >> 2))
	} else {
		code = body.At(fatHeaderBytes).Take(body.At(4).Size())
	}
	il := make([]byte, min(code.Len(), maxILBytes))
	code.Fill(il)
	return il
}
