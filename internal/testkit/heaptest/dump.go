package heaptest

import (
	"encoding/binary"
	"strings"
	"time"
	"unicode/utf16"

	"leaktrace/internal/table"
)

// Dump is what a .gcdump says beside its heap. Its zero value is as dotnet-gcdump writes it.
type Dump struct {
	Process string
	PID     int32
	Taken   time.Time
	// Module is the path of the assembly that defines the types outside System.
	Module string
	// StandsFor makes the dump a sampled one, in which each object of a type represents so many.
	StandsFor map[string]float32
}

// Dump scripts a .gcdump of the heap as it is now.
func (p *Program) Dump(d Dump) []byte {
	top, statics, handles := &Object{Type: "[.NET Roots]"}, &Object{Type: "[static vars]"}, &Object{Type: "[strong Handles]"}
	top.Add(statics, handles)
	for _, r := range p.roots {
		if r.row.Kind == table.RootStatic {
			statics.Add(&Object{Type: "[static var App." + r.row.Name + "]", Refs: []*Object{r.object}})
		} else {
			handles.Add(r.object)
		}
	}
	nodes, numbers := []*Object{top}, map[*Object]int{top: 0}
	types, kinds := []*Object{{Type: "UNDEFINED"}}, map[string]int{}
	blob, offsets, addresses := []byte{0}, []int32{}, []int64{}
	for i := 0; i < len(nodes); i++ {
		o := nodes[i]
		if kinds[o.Type] == 0 {
			kinds[o.Type], types = len(types), append(types, o)
		}
		offsets, addresses = append(offsets, int32(len(blob))), append(addresses, o.Address)
		blob = compress(compress(compress(blob, kinds[o.Type]<<1|1), int(o.Size)), len(o.Refs))
		for _, ref := range o.Refs {
			if _, seen := numbers[ref]; !seen {
				numbers[ref], nodes = len(nodes), append(nodes, ref)
			}
			blob = compress(blob, numbers[ref]-i)
		}
	}
	const null, begin, end, secondsBefore1970 = byte(1), byte(4), byte(6), 62_135_596_800
	out := serialize(nil, "!FastSerialization.1", begin, begin, null, 10, 8, "GCHeapDump", end,
		begin, begin, null, 1, 0, "Graphs.MemoryGraph", end, int64(0), 0, len(types))
	var multipliers []float32
	for _, t := range types {
		module := d.Module
		if strings.HasPrefix(t.Type, "System.") || t.Address == 0 {
			module = ""
		}
		if out = serialize(out, t.Type, int(t.Size), module); d.StandsFor != nil {
			multipliers = append(multipliers, max(1, d.StandsFor[t.Type]))
		}
	}
	out = serialize(out, len(offsets), offsets, len(blob), blob, len(addresses), addresses, end, true, [2]float32{1, 1}, null, null,
		"", (d.Taken.Unix()+secondsBefore1970)*10_000_000, "", d.Process, d.PID, [2]int64{}, len(multipliers), multipliers, end, end)
	return serialize(out, 0, len(out), len(out)+4)
}

func compress(to []byte, n int) []byte {
	shift := 0
	for n>>(shift+6) != 0 && n>>(shift+6) != -1 {
		shift += 7
	}
	for ; shift > 0; shift -= 7 {
		to = append(to, byte(n>>shift)|0x80)
	}
	return append(to, byte(n)&0x7f)
}

func serialize(to []byte, values ...any) []byte {
	for _, value := range values {
		switch v := value.(type) {
		case int:
			to = serialize(to, int32(v))
		case string:
			units := utf16.Encode([]rune(v))
			to = serialize(to, len(units))
			for _, unit := range units {
				if utf16.IsSurrogate(rune(unit)) {
					to = append(to, 0xe0|byte(unit>>12), 0x80|byte(unit>>6)&0x3f, 0x80|byte(unit)&0x3f)
				} else {
					to = append(to, string(rune(unit))...)
				}
			}
		default:
			to, _ = binary.Append(to, binary.LittleEndian, value)
		}
	}
	return to
}
