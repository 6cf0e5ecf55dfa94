package locate

import (
	"bufio"
	"bytes"
	"compress/flate"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
)

const cabinetMagic = "MSCF"

// compressedName is what symstore calls a file that it has put in a cabinet.
func compressedName(name string) string { return name[:len(name)-1] + "_" }

func isCabinet(path string) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	head, _ := io.ReadAll(io.LimitReader(file, int64(len(cabinetMagic))))
	return string(head) == cabinetMagic
}

func expandFile(path, dir string) (string, error) {
	from, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer from.Close()
	to, err := os.Create(filepath.Join(dir, "expanded"))
	if err != nil {
		return "", err
	}
	if err := errors.Join(expand(to, from), to.Close()); err != nil {
		return "", fmt.Errorf("it is a cabinet that cannot be unpacked (%w): run `expand` on it, and pass the result with --symbols", err)
	}
	return to.Name(), nil
}

// expand writes the one file of a cabinet, as MS-CAB and MS-MCI describe it. The format ends at 2 GiB.
func expand(to io.Writer, cabinet io.ReaderAt) error {
	const spansCabinets, hasReserve, msZip, maxBlock = 3, 4, 1, 1 << 15
	at := func(offset uint32) *bufio.Reader {
		return bufio.NewReader(io.NewSectionReader(cabinet, int64(offset), 1<<32))
	}
	var header struct {
		_                     [16]byte
		FileList, _           uint32
		_                     uint16
		Folders, Files, Flags uint16
		_                     uint32
	}
	var reserve struct {
		Header        uint16
		Folder, Block uint8
	}
	var folder struct {
		FirstBlock     uint32
		Blocks, Method uint16
	}
	var size uint32
	in := at(0)
	err := binary.Read(in, binary.LittleEndian, &header)
	if err == nil && header.Flags&hasReserve != 0 {
		err = binary.Read(in, binary.LittleEndian, &reserve)
		_, _ = in.Discard(int(reserve.Header)) // The next read fails too.
	}
	switch {
	case errors.Join(err, binary.Read(in, binary.LittleEndian, &folder), binary.Read(at(header.FileList), binary.LittleEndian, &size)) != nil:
		return errors.New("its header is cut short")
	case header.Files != 1 || header.Flags&spansCabinets != 0:
		return errors.New("it does not hold exactly one file")
	case folder.Method > msZip:
		return errors.New("it is compressed with LZX or Quantum, and only MSZIP is read")
	}
	in = at(folder.FirstBlock)
	var history []byte
	for left := int64(size); left > 0; folder.Blocks-- {
		var block struct {
			_                uint32
			Packed, Unpacked uint16
		}
		err := binary.Read(in, binary.LittleEndian, &block)
		data := make([]byte, int(reserve.Block)+int(block.Packed))
		if _, short := io.ReadFull(in, data); err != nil || short != nil || folder.Blocks == 0 {
			return errors.New("it is cut short")
		}
		if data = data[reserve.Block:]; folder.Method == msZip {
			// Each block is a deflate stream that may refer to the blocks before it.
			packed := flate.NewReaderDict(bytes.NewReader(bytes.TrimPrefix(data, []byte("CK"))), history)
			data = make([]byte, min(block.Unpacked, maxBlock))
			if _, err := io.ReadFull(packed, data); err != nil {
				return err
			}
			history = append(history, data...)
			history = history[max(0, len(history)-maxBlock):]
		}
		n, err := to.Write(data[:min(left, int64(len(data)))])
		if left -= int64(n); err != nil {
			return err
		}
	}
	return nil
}
