package pdb

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math/bits"

	"leaktrace/internal/symbolize/paged"
)

// magic begins every Windows PDB made since Visual C++ 7.
const magic = "Microsoft C/C++ MSF 7.00\r\n\x1aDS\x00\x00\x00"

const (
	// Linkers write pages of 4 KiB, and of up to 32 KiB when asked to.
	minPageSize, maxPageSize = 512, 1 << 16
	// maxStreams is what a 16-bit stream number can name.
	maxStreams    = 1 << 16
	noStream      = 0xFFFF
	deletedStream = 0xFFFFFFFF
)

// container is the multi-stream file that a PDB is stored in: numbered streams, each scattered over pages.
type container struct {
	*paged.File
	pageSize int64
	streams  []streamEntry
	// unpacked takes the place of streams in a compressed PDB.
	unpacked []paged.Reader
}

type streamEntry struct {
	size  int64
	pages paged.Reader
}

func openContainer(source io.ReaderAt, size int64) (*container, error) {
	var header struct {
		Magic                                          [len(magic)]byte
		PageSize, FreePageMap, Pages, DirectorySize, _ uint32
	}
	err := binary.Read(io.NewSectionReader(source, 0, size), binary.LittleEndian, &header)
	if string(header.Magic[:]) == compressedMagic {
		return openCompressed(source, size)
	}
	if err != nil || string(header.Magic[:]) != magic {
		return nil, errors.New("no PDB header")
	}
	pageSize := int64(header.PageSize)
	if pageSize < minPageSize || pageSize > maxPageSize || bits.OnesCount32(header.PageSize) != 1 {
		return nil, fmt.Errorf("page size %d is not a power of two from %d to %d", pageSize, minPageSize, maxPageSize)
	}
	if whole := max(int64(header.Pages)*pageSize, int64(header.DirectorySize)); whole > size {
		return nil, fmt.Errorf("cut short at %d of %d bytes", size, whole)
	}
	c := &container{File: paged.NewFile(source, size, bits.TrailingZeros32(header.PageSize)), pageSize: pageSize}
	// The header lists the pages that list the pages of the directory.
	directorySize := int64(header.DirectorySize)
	directoryPages := c.gather(*c.Whole().At(int64(binary.Size(header))), 4*c.pagesFor(directorySize))
	c.readDirectory(c.gather(directoryPages, directorySize), size)
	return c, c.Err()
}

func (c *container) readDirectory(directory paged.Reader, fileSize int64) {
	count := directory.Size()
	if count > maxStreams {
		c.Fail("%d streams are over the limit of %d", count, maxStreams)
		return
	}
	var total int64
	for sizes := directory.Take(4 * count); sizes.More(); {
		size := sizes.Size()
		if size == deletedStream {
			size = 0
		}
		total += size
		c.streams = append(c.streams, streamEntry{size, directory.Take(4 * c.pagesFor(size))})
	}
	if total > fileSize {
		c.Fail("streams of %d bytes do not fit in a file of %d", total, fileSize)
	}
}

func (c *container) pagesFor(size int64) int64 { return (size + c.pageSize - 1) / c.pageSize }

// gather returns the size bytes that lie in the pages whose numbers list holds.
func (c *container) gather(list paged.Reader, size int64) paged.Reader {
	pages := make([]uint32, c.pagesFor(size))
	for i := range pages {
		pages[i] = list.U32()
	}
	return c.Scattered(pages, size)
}

// stream returns a stream, which is empty if the PDB has none of that number.
func (c *container) stream(number uint16) paged.Reader {
	if int(number) < len(c.unpacked) && number != noStream {
		return c.unpacked[number]
	}
	if number == noStream || int(number) >= len(c.streams) {
		return c.Scattered(nil, 0)
	}
	return c.gather(c.streams[number].pages, c.streams[number].size)
}
