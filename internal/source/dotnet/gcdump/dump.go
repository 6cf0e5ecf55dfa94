package gcdump

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"time"
)

const (
	// maxBytes is the limit of the format, whose offsets have 31 bits. A dump is held in memory while it is read.
	maxBytes = 1<<31 - 1
	// cutAtNodes is where dotnet-gcdump stops, without a word in the file.
	cutAtNodes = 10_000_000
	// The versions of GCHeapDump that have this layout.
	oldestVersion, newestReader = 9, 10
)

// dump is a parsed file. Its nodes stay encoded.
type dump struct {
	root  int32
	types []nodeType
	// offsets has four bytes for each node, and addresses eight.
	offsets, addresses, nodes []byte
	pointerBytes              int32
	// These are empty in what dotnet-gcdump writes.
	taken            time.Time
	machine, process string
	pid              int32
	sampled          bool
}

type nodeType struct {
	name, module string
	size         int32
	// standsFor is how many objects each node of a sampled type represents.
	standsFor float64
}

// node is an object, or with no address a group of roots.
type node struct {
	address    uint64
	kind, size int32
	children   []int32
}

func load(path string) (*dump, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	} else if info.Size() > maxBytes {
		return nil, fmt.Errorf("%s is larger than the 2 GiB that a .gcdump can be", path)
	}
	data := make([]byte, info.Size())
	if _, err := io.ReadFull(file, data); err != nil {
		return nil, err
	}
	d, err := parse(data)
	if err != nil {
		return nil, fmt.Errorf("%s %w", path, err)
	}
	return d, nil
}

func parse(data []byte) (*dump, error) {
	s, d := &stream{data: data, classes: map[int]class{}}, new(dump)
	s.seek(int32(len(data) - 4))
	if last := s.int32(); int(last) != len(data)-8 {
		return nil, errors.New("is cut short: the dump or its copy did not finish")
	}
	s.seek(int32(len(data) - 8))
	s.seek(s.int32())
	s.regionEnds = s.list(4)
	s.seek(int32(len(signature)))
	var unreadable error
	s.object(func(c class) {
		if c.version < oldestVersion || c.leastReader > newestReader {
			unreadable = fmt.Errorf("is a .gcdump of version %d, and leaktrace reads versions %d and %d: take it again with dotnet-gcdump", c.version, oldestVersion, newestReader)
			return
		}
		d.read(s)
	})
	if unreadable != nil {
		return nil, unreadable
	}
	if s.err == nil {
		s.err = d.check()
	}
	if s.err != nil {
		return nil, fmt.Errorf("is damaged: %w", s.err)
	}
	return d, nil
}

func (d *dump) read(s *stream) {
	s.object(func(c class) { d.readGraph(s, c) })
	if d.pointerBytes = 4; s.byte() != 0 {
		d.pointerBytes = 8
	}
	s.take(8)                // the mean multipliers
	s.object(func(class) {}) // JavaScript's heap
	s.object(func(class) {   // .NET's segments
		s.int64()
		for range s.count(1) {
			s.object(func(segment class) { s.take(8 * (6 + int(min(max(segment.version, 0), 1)))) })
		}
	})
	s.text() // the log
	const ticksPerSecond, secondsBefore1970 = 10_000_000, 62_135_596_800
	// The clock is the dumped machine's local one, and its zone is not stored.
	if ticks := s.int64(); ticks/ticksPerSecond > secondsBefore1970 {
		d.taken = time.Unix(ticks/ticksPerSecond-secondsBefore1970, ticks%ticksPerSecond*100).UTC()
	}
	d.machine, d.process, d.pid = s.text(), s.text(), s.int32()
	s.take(16) // commit and working set
	for i := range s.count(4) {
		const mostBelievable = 1 << 24
		if multiplier := s.float32(); i < len(d.types) && multiplier > 1 {
			d.types[i].standsFor, d.sampled = min(float64(multiplier), mostBelievable), true
		}
	}
}

func (d *dump) readGraph(s *stream, c class) {
	s.int64()
	d.root = s.int32()
	const leastTypeBytes = 12
	d.types = make([]nodeType, s.count(leastTypeBytes))
	for i := range d.types {
		d.types[i] = nodeType{name: s.text(), size: s.int32(), module: s.text(), standsFor: 1}
	}
	d.offsets, d.nodes = s.list(4), s.list(1)
	if c.leastReader >= 1 {
		s.skipRegion() // .NET Native's deferred type names
	}
	d.addresses = s.list(8)
}

func (d *dump) count() int32 { return int32(len(d.offsets) / 4) }

func (d *dump) offset(index int32) int32 {
	return int32(binary.LittleEndian.Uint32(d.offsets[4*int(index):]))
}

// address is 0 for a group of roots, and for a node that is referred to but never described.
func (d *dump) address(index int32) uint64 {
	if d.offset(index) == 0 {
		return 0
	}
	return binary.LittleEndian.Uint64(d.addresses[8*int(index):])
}

// kindOf is 0, the undefined type, for a node that was never described.
func (d *dump) kindOf(index int32) int32 {
	if d.offset(index) == 0 {
		return 0
	}
	s := stream{data: d.nodes, at: int(d.offset(index))}
	return s.compressed() >> 1
}

// decode reuses n's children. It returns how many bytes the node took.
func (d *dump) decode(index int32, n *node) (int, error) {
	s := stream{data: d.nodes}
	s.seek(d.offset(index))
	from, packed := s.at, s.compressed()
	if n.kind, n.address, n.children = packed>>1, d.address(index), n.children[:0]; n.kind < 0 || int(n.kind) >= len(d.types) {
		return 0, fmt.Errorf("node %d has type %d, of %d", index, n.kind, len(d.types))
	}
	if n.size = max(0, d.types[n.kind].size); packed&1 != 0 {
		n.size = max(0, s.compressed())
	}
	for left := s.compressed(); left > 0 && s.err == nil; left-- {
		child := index + s.compressed()
		if child < 0 || child >= d.count() {
			return 0, fmt.Errorf("node %d refers to node %d, of %d", index, child, d.count())
		}
		n.children = append(n.children, child)
	}
	return s.at - from, s.err
}

// check decodes every node, so that later passes cannot fail.
func (d *dump) check() error {
	if len(d.addresses) != 2*len(d.offsets) || d.root < 0 || d.root >= d.count() {
		return fmt.Errorf("its %d nodes have %d addresses, and the root is number %d", d.count(), len(d.addresses)/8, d.root)
	}
	var n node
	// Nodes that shared their bytes could make a small file take hours.
	left := len(d.nodes)
	for index := range d.count() {
		if d.offset(index) == 0 {
			continue
		}
		used, err := d.decode(index, &n)
		if left -= used; err != nil {
			return err
		} else if left < 0 {
			return errors.New("its nodes overlap")
		}
	}
	return nil
}

// each visits the nodes that were described.
func (d *dump) each(visit func(*node)) {
	var n node
	for index := range d.count() {
		if d.offset(index) != 0 {
			_, _ = d.decode(index, &n)
			visit(&n)
		}
	}
}
