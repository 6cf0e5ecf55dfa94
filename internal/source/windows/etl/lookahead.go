package etl

import (
	"fmt"
	"hash/maphash"
	"slices"

	"leaktrace/event"
	"leaktrace/internal/source/windows/decode"
	"leaktrace/internal/source/windows/wire"
)

// lookahead searches the files for what a decoder asks, and no further than that takes.
type lookahead struct {
	// main is the pass that the decoder is fed from.
	main *merge

	types map[uint16]string
	// searched counts the buffers at the end of each processor that have been searched for types.
	searched  int
	exhausted bool

	definitions map[stackKey][]definition
}

// TypeName searches backwards from the end, where the rundown that names the types is.
func (l *lookahead) TypeName(index uint16) string {
	for l.types[index] == "" && !l.exhausted && !l.main.fail(nil) {
		l.searched++
		l.exhausted = true
		for _, f := range l.main.files {
			for _, buffers := range f.cpus {
				if i := len(buffers) - l.searched; i >= 0 {
					l.exhausted = false
					l.findTypes(f, buffers[i])
				}
			}
		}
	}
	return l.types[index]
}

func (l *lookahead) findTypes(f *file, b buffer) {
	for r := range l.main.scanner.records(f, b) {
		if index, name := decode.TypeDefinition(r); name != "" {
			l.types[index] = name
		}
	}
}

// stackKey tells kernel stacks from user ones, since one key can stand for both at once.
type stackKey struct {
	key    event.Address
	kernel bool
}

// definition gives the frames that a key stood for up to some time.
type definition struct {
	until  wire.Ticks
	frames *[]event.Address
}

func (l *lookahead) CachedStack(key event.Address, kernel bool, at wire.Ticks) []event.Address {
	if l.definitions == nil {
		l.findDefinitions(at)
	}
	// A whole stack can be filed under either kind of reference.
	for _, kernel := range [...]bool{kernel, !kernel} {
		if list := l.definitions[stackKey{key, kernel}]; len(list) > 0 {
			return *list[0].frames
		}
	}
	return nil
}

func (l *lookahead) Evict(key event.Address, kernel bool, at wire.Ticks) {
	k := stackKey{key, kernel}
	if list := l.definitions[k]; len(list) > 0 && list[0].until <= at {
		l.definitions[k] = list[1:]
	}
}

// findDefinitions makes a pass of its own for the definitions from a time on. It keeps each distinct stack once.
func (l *lookahead) findDefinitions(from wire.Ticks) {
	const definitionSize, stackOverhead = 32, 96
	l.definitions = map[stackKey][]definition{}
	distinct := map[uint64]*[]event.Address{}
	seed := maphash.MakeSeed()
	pass := merge{ctx: l.main.ctx, files: l.main.files, losses: ignoreLosses{}}
	var buffer []event.Address
	var size int
	for r := range pass.records() {
		var k stackKey
		if k.key, k.kernel, buffer = decode.StackDefinition(r, buffer); len(buffer) == 0 || r.Ticks < from {
			continue
		}
		hash := maphash.Bytes(seed, r.Payload[r.PointerSize:])
		frames := distinct[hash]
		if frames == nil || !slices.Equal(*frames, buffer) {
			frames = new(slices.Clone(buffer))
			distinct[hash] = frames
			size += stackOverhead + 8*len(buffer)
		}
		if list := l.definitions[k]; len(list) > 0 && list[len(list)-1].frames == frames {
			list[len(list)-1].until = r.Ticks
			continue
		}
		l.definitions[k] = append(l.definitions[k], definition{r.Ticks, frames})
		if size += definitionSize; size > MaxCachedStackBytes {
			pass.fail(fmt.Errorf("the cached stacks need more than the limit of %d MiB: record less at a time", MaxCachedStackBytes>>20))
		}
	}
	l.main.fail(pass.err)
}

// ignoreLosses serves a pass whose losses the main one reports.
type ignoreLosses struct{}

func (ignoreLosses) Loss(event.Loss) {}
func (ignoreLosses) MarkLoss(bool)   {}
func (ignoreLosses) Gap(wire.Ticks)  {}
