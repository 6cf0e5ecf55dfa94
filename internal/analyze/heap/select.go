package heap

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Address is an object's address. In JSON it is a hexadecimal string, which no parser rounds.
type Address int64

func (a Address) String() string { return fmt.Sprintf("%#x", uint64(a)) }

// MarshalText implements encoding.TextMarshaler.
func (a Address) MarshalText() ([]byte, error) { return []byte(a.String()), nil }

// Subject is the objects that a question was about: all those of a type, or one.
type Subject struct {
	Process
	Snapshot Snapshot `json:"snapshot"`
	Type     string   `json:"type"`
	// Address is set if one object was asked for.
	Address Address `json:"address,omitempty"`
	Count   int64   `json:"count"`
	Bytes   int64   `json:"bytes"`
}

// selection is a Subject in its graph.
type selection struct {
	Subject
	objects []object
	has     func(object) bool
}

// maxSuggestions is how many types an error lists.
const maxSuggestions = 8

// selectObjects understands a type's name or a hexadecimal address.
func (g *Graph) selectObjects(target string) (*selection, error) {
	s := &selection{Subject: Subject{Process: g.heap.Process, Snapshot: g.Snapshot}}
	if address, ok := parseAddress(target); ok {
		one := object(slices.Index(g.address, int64(address)))
		if one == none {
			return nil, fmt.Errorf("no object starts at %s in snapshot %d: objects move, so an address holds only for the snapshot that it came from (--snapshot)", address, g.Snapshot.Number)
		}
		s.Address, s.has = address, func(o object) bool { return o == one }
	} else {
		typ, err := g.findType(target)
		if err != nil {
			return nil, err
		}
		s.has = func(o object) bool { return g.shape(o).typ == typ }
	}
	for o := range g.count() {
		if s.has(o) {
			s.Count += g.weight(o)
			s.Bytes += g.shape(o).size
		}
	}
	s.objects = make([]object, 0, min(s.Count, int64(g.count())))
	for o := range g.count() {
		if s.has(o) {
			s.objects = append(s.objects, o)
		}
	}
	s.Type = g.typeAt(s.objects[0]).Name
	return s, nil
}

// parseAddress takes digits as we, DuckDB's hex() and WinDbg print them. No type's name starts with a digit.
func parseAddress(text string) (Address, bool) {
	digits := strings.ReplaceAll(strings.TrimPrefix(strings.ToLower(text), "0x"), "`", "")
	value, err := strconv.ParseUint(digits, 16, 64)
	return Address(value), err == nil && text[0] >= '0' && text[0] <= '9'
}

// findType picks the one type with instances that a name fits best.
func (g *Graph) findType(name string) (typeIndex, error) {
	types := g.heap.types.all
	present := make([]bool, len(types))
	for _, s := range g.shapes {
		present[s.typ] = true
	}
	matching := func(fits func(full string) bool) (found []typeIndex) {
		for t := range types {
			if present[t] && fits(types[t].Name) {
				found = append(found, typeIndex(t))
			}
		}
		return found
	}
	wanted := strings.ReplaceAll(name, " ", "")
	spelt := func(full string, equal func(a, b string) bool) bool {
		return equal(strings.ReplaceAll(ShortName(full), " ", ""), wanted) || equal(bareName(full), wanted)
	}
	for _, fits := range []func(string) bool{
		func(full string) bool { return full == name },
		func(full string) bool {
			return spelt(full, func(a, b string) bool { return a == b }) || strings.HasSuffix(full, "."+name) && !strings.Contains(full, "[")
		},
		func(full string) bool {
			return strings.EqualFold(full, name) || spelt(full, strings.EqualFold)
		},
	} {
		found := matching(fits)
		if own := slices.DeleteFunc(slices.Clone(found), func(t typeIndex) bool { return !types[t].Own }); len(own) == 1 {
			return own[0], nil
		}
		if len(found) == 1 {
			return found[0], nil
		} else if len(found) > 1 {
			return 0, fmt.Errorf("%q fits %d types; give one in full: %s", name, len(found), g.listTypes(found))
		}
	}
	missing := fmt.Sprintf("snapshot %d has no object of type %q", g.Snapshot.Number, name)
	part := strings.ToLower(wanted)
	if near := matching(func(full string) bool {
		return strings.Contains(strings.ToLower(full+" "+bareName(full)+" "+ShortName(full)), part)
	}); near != nil {
		return 0, fmt.Errorf("%s; it does have %s", missing, g.listTypes(near))
	}
	return 0, fmt.Errorf("%s: `leaktrace heap types --all` lists those that it has", missing)
}

func (g *Graph) listTypes(types []typeIndex) string {
	var names []string
	for _, t := range types {
		names = append(names, g.heap.types.all[t].Name)
	}
	slices.SortFunc(names, func(a, b string) int { return len(a) - len(b) })
	if len(names) > maxSuggestions {
		names = append(names[:maxSuggestions], fmt.Sprintf("and %d more", len(names)-maxSuggestions))
	}
	return strings.Join(names, ", ")
}
