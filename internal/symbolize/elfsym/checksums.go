package elfsym

import (
	"bytes"
	"encoding/binary"

	"leaktrace/internal/symbolize/debuginfo"
	"leaktrace/internal/symbolize/paged"
)

// The forms that DWARF 5, section 6.2.4.1, allows in a line table's header.
const (
	formData2    = 0x05
	formData4    = 0x06
	formData8    = 0x07
	formString   = 0x08
	formBlock    = 0x09
	formData1    = 0x0B
	formStrp     = 0x0E
	formUdata    = 0x0F
	formData16   = 0x1E
	formLineStrp = 0x1F
)

const contentMD5 = 5

var formSizes = map[uint64]int64{formData1: 1, formData2: 2, formData4: 4, formData8: 8, formData16: 16, formStrp: 4, formLineStrp: 4}

// fileChecksums lists the checksums of a line table's files, in their order. The standard library skips them.
// It gives none for a table that is damaged, in the 64-bit format, or older than DWARF 5.
func fileChecksums(section []byte, offset int64) []debuginfo.Checksum {
	file := paged.NewFile(bytes.NewReader(section), int64(len(section)), 12)
	h := lineHeader{file, file.Whole().At(offset)}
	h.Skip(4) // length
	if h.U16() != 5 {
		return nil
	}
	h.Skip(11)                // sizes, and the parameters of the line program
	h.Skip(int64(h.U8()) - 1) // lengths of the opcodes
	h.entries()               // directories
	checksums := h.entries()
	if file.Err() != nil {
		return nil
	}
	return checksums
}

type lineHeader struct {
	file *paged.File
	*paged.Reader
}

func (h lineHeader) entries() (checksums []debuginfo.Checksum) {
	type field struct{ content, form uint64 }
	fields := make([]field, h.U8())
	for i := range fields {
		fields[i] = field{h.uleb128(), h.uleb128()}
	}
	for left := h.uleb128(); left > 0 && len(fields) > 0 && h.More(); left-- {
		var checksum debuginfo.Checksum
		for _, f := range fields {
			if f.content != contentMD5 || f.form != formData16 {
				h.skipValue(f.form)
				continue
			}
			var digest [16]byte
			h.Fill(digest[:])
			checksum = debuginfo.NewChecksum(digest[:])
		}
		checksums = append(checksums, checksum)
	}
	return checksums
}

func (h lineHeader) skipValue(form uint64) {
	switch {
	case formSizes[form] > 0:
		h.Skip(formSizes[form])
	case form == formString:
		h.Text()
	case form == formUdata:
		h.uleb128()
	case form == formBlock:
		h.Skip(int64(h.uleb128()))
	default:
		h.file.Fail("unknown form %#x", form)
	}
}

func (h lineHeader) uleb128() uint64 {
	value, _ := binary.ReadUvarint(h) // the file keeps the error
	return value
}

func (h lineHeader) ReadByte() (byte, error) { return h.U8(), h.file.Err() }
