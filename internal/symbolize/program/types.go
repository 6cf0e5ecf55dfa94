package program

import (
	"slices"

	"leaktrace/internal/symbolize/assembly"
	"leaktrace/internal/symbolize/typename"
)

// typeIndex holds the definitions of all of a program's assemblies.
type typeIndex struct {
	byName map[string]*assembly.Type
	// inHeap has those of which the heap has objects. It names a nested type without what encloses it, so several may share a name.
	inHeap map[string][]*assembly.Type
	// statics has the static fields by name.
	statics    map[string][]declared
	supertypes map[string][]string
}

// declared is a field, and the type that declares it.
type declared struct {
	assembly.Field
	by *assembly.Type
}

func newTypeIndex() *typeIndex {
	return &typeIndex{map[string]*assembly.Type{}, map[string][]*assembly.Type{}, map[string][]declared{}, map[string][]string{}}
}

func (x *typeIndex) add(types []assembly.Type, inHeap map[string]bool) {
	for i := range types {
		t := &types[i]
		name := typename.Innermost(t.Name)
		if x.byName[t.Name] == nil || inHeap[name] {
			x.byName[t.Name] = t
		}
		if inHeap[name] {
			x.inHeap[name] = append(x.inHeap[name], t)
		}
		for _, field := range t.Fields {
			if field.Static {
				x.statics[field.Name] = append(x.statics[field.Name], declared{field, t})
			}
		}
	}
}

// fullNames lists the types that a name in the heap may stand for.
func (x *typeIndex) fullNames(inHeap string) (names []string) {
	definition := typename.Definition(inHeap)
	for _, t := range x.inHeap[definition] {
		names = append(names, t.Name+inHeap[len(definition):])
	}
	if names == nil {
		return []string{inHeap}
	}
	return names
}

// maxSupertypes ends a hierarchy that leads back to itself.
const maxSupertypes = 128

// supertypesOf lists a type, and all that it derives from or implements.
func (x *typeIndex) supertypesOf(name string) []string {
	if known := x.supertypes[name]; known != nil {
		return known
	}
	all := []string{name}
	if element, isArray := typename.Element(name); isArray {
		all = append(all, "System.Array", "System.Collections.Generic.IList`1["+element+"]", "System.Collections.Generic.IReadOnlyList`1["+element+"]")
	}
	for i := 0; i < min(len(all), maxSupertypes); i++ {
		t := x.definitionOf(all[i])
		if t == nil {
			continue
		}
		for _, above := range append([]string{t.Base}, t.Interfaces...) {
			if above = typename.Substitute(above, typename.Arguments(all[i]), nil); above != "" && !slices.Contains(all, above) {
				all = append(all, above)
			}
		}
	}
	x.supertypes[name] = all
	return all
}

// definitionOf is nil for an array.
func (x *typeIndex) definitionOf(name string) *assembly.Type {
	if _, isArray := typename.Element(name); isArray {
		return nil
	}
	return x.byName[typename.Definition(name)]
}

// disposable is the type that a call's result is, or that awaiting it gives, if that has to be disposed.
func (x *typeIndex) disposable(result string) string {
	switch typename.Definition(result) {
	case "System.Threading.Tasks.Task":
		return ""
	case "System.Threading.Tasks.Task`1", "System.Threading.Tasks.ValueTask`1":
		result = append(typename.Arguments(result), "")[0]
	}
	if slices.Contains(x.supertypesOf(result), "System.IDisposable") {
		return result
	}
	return ""
}
