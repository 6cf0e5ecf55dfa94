package elfsym

import (
	"debug/pe"
	"fmt"
	"io"
)

// LookupPE is Lookup for the DWARF that MinGW leaves in a Windows image. It returns nil if there is none.
func LookupPE(file io.ReaderAt, offsets []uint64) (symbols []Symbol, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			symbols, err = nil, fmt.Errorf("it is damaged: %v", cause)
		}
	}()
	f, err := pe.NewFile(file)
	if err != nil || f.Section(".debug_info") == nil {
		return nil, err
	}
	data, err := f.DWARF()
	if err != nil {
		return nil, err
	}
	var base uint64
	switch header := f.OptionalHeader.(type) {
	case *pe.OptionalHeader64:
		base = header.ImageBase
	case *pe.OptionalHeader32:
		base = uint64(header.ImageBase)
	}
	symbols, calls := make([]Symbol, len(offsets)), map[uint64]*Symbol{}
	for i, offset := range offsets {
		calls[base+offset-1] = &symbols[i]
	}
	var lineSection []byte
	if s := f.Section(".debug_line"); s != nil {
		lineSection, _ = s.Data() // it has just been read
	}
	return symbols, lookUpDWARF(data, shared{}, lineSection, calls)
}
