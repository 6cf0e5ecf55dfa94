package program

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"leaktrace/internal/symbolize/assembly"
	"leaktrace/internal/symbolize/typename"
	"leaktrace/internal/table"
)

// reference is one from a type, or from a static field, to another type. Types are named as in the heap.
type reference struct{ holder, target string }

func compareReferences(a, b reference) int {
	return cmp.Or(cmp.Compare(a.holder, b.holder), cmp.Compare(a.target, b.target))
}

// Fields lists those through which one type can refer to another.
func (p *Program) Fields(holder, target string) []table.HeapField {
	return p.answer(reference{holder, target}, func() (fields []declared) {
		for _, name := range p.types.fullNames(holder) {
			fields = append(fields, p.types.withLocals(p.types.instanceFields(name))...)
		}
		return fields
	})
}

// Statics lists the static fields of some name that can refer to a type.
func (p *Program) Statics(name, target string) []table.HeapField {
	return p.answer(reference{"static " + name, target}, func() []declared { return p.types.statics[name] })
}

// ThreadStatics lists the thread-static fields of the very type. The runtime reports some of them without their names.
func (p *Program) ThreadStatics(target string) []table.HeapField {
	return p.answer(reference{"thread static", target}, func() (fields []declared) {
		for _, named := range p.types.statics {
			for _, field := range named {
				if field.ThreadStatic && p.types.fit(field.Type, target, 0) > loosely {
					fields = append(fields, field)
				}
			}
		}
		slices.SortFunc(fields, func(a, b declared) int { return cmp.Or(cmp.Compare(a.by.Name, b.by.Name), cmp.Compare(a.Name, b.Name)) })
		return fields
	})
}

// answer keeps the candidates that fit best. A nil Program knows no field.
func (p *Program) answer(r reference, candidates func() []declared) []table.HeapField {
	if p == nil {
		return nil
	}
	if rows, known := p.fields[r]; known || !p.readTypes() {
		return rows
	}
	var rows []table.HeapField
	best := asObject
	for _, field := range candidates() {
		fit := p.types.fit(field.Type, r.target, 0)
		if fit > best {
			best, rows = fit, nil
		}
		row := table.HeapField{
			Owner: p.owner, Holder: r.holder, Target: r.target, DeclaringType: field.by.Name, Field: field.Name, ThreadStatic: field.ThreadStatic,
		}
		if fit == best && !slices.Contains(rows, row) {
			rows = append(rows, row)
		}
	}
	p.fields[r] = rows
	return rows
}

// instanceFields includes those of the base types.
func (x *typeIndex) instanceFields(name string) (fields []declared) {
	for _, above := range x.supertypesOf(name) {
		t := x.definitionOf(above)
		if t == nil {
			continue
		}
		for _, field := range t.Fields {
			if field.Type = typename.Substitute(field.Type, typename.Arguments(above), nil); !field.Static {
				fields = append(fields, declared{field, t})
			}
		}
	}
	return fields
}

// withLocals puts the locals of an async method in the place of its state machine, where that is a struct.
func (x *typeIndex) withLocals(fields []declared) (all []declared) {
	for _, field := range fields {
		if t := x.definitionOf(field.Type); isStruct(t) && strings.HasPrefix(typename.Innermost(t.Name), "<") {
			all = append(all, x.instanceFields(field.Type)...)
		} else {
			all = append(all, field)
		}
	}
	return all
}

// fit is how well a field's type suits an object.
type fit int

const (
	notAtAll fit = iota
	// asObject suits anything.
	asObject
	// loosely is the right generic type or an array, with other arguments, which variance may allow.
	loosely
	byType
)

// maxStructDepth is how far structs within structs are searched.
const maxStructDepth = 3

func (x *typeIndex) fit(fieldType, target string, depth int) (best fit) {
	if fieldType == "System.Object" || strings.HasPrefix(fieldType, "!") && !strings.HasSuffix(fieldType, "]") {
		return asObject
	}
	t := x.definitionOf(fieldType)
	if isStruct(t) {
		return x.fitInside(fieldType, target, depth)
	}
	for _, name := range x.fullNames(target) {
		for _, above := range x.supertypesOf(name) {
			if isType(fieldType, above) {
				return byType
			}
			if x.mayVary(fieldType, above) {
				best = loosely
			}
		}
	}
	return best
}

func isStruct(t *assembly.Type) bool {
	return t != nil && (t.Base == "System.ValueType" || t.Base == "System.Enum") && t.Name != "System.Enum"
}

// fitInside serves a struct, whose references are its holder's.
func (x *typeIndex) fitInside(structType, target string, depth int) (best fit) {
	const maxFields = 32
	if depth == maxStructDepth {
		return notAtAll
	}
	fields := x.instanceFields(structType)
	for _, field := range fields[:min(len(fields), maxFields)] {
		// A primitive type holds itself.
		if field.Type != structType {
			best = max(best, x.fit(field.Type, target, depth+1))
		}
	}
	return best
}

// mayVary is true of two arrays of objects, and of one interface or delegate with two lists of arguments.
func (x *typeIndex) mayVary(fieldType, other string) bool {
	element, isArray := typename.Element(fieldType)
	if otherElement, otherIsArray := typename.Element(other); isArray || otherIsArray {
		return isArray && otherIsArray && (typename.IsOpen(element) || slices.Contains(x.supertypesOf(otherElement), element))
	}
	t := x.definitionOf(fieldType)
	varies := t != nil && (t.Base == "" || t.Base == "System.MulticastDelegate")
	return varies && typename.Definition(fieldType) == typename.Definition(other)
}

// FieldName is a field's name as its source has it: that of a property, a captured parameter or a local.
func FieldName(name string) string {
	if name == "<>4__this" {
		return "this"
	}
	if made := generatedField.FindStringSubmatch(name); made != nil {
		return made[1]
	}
	return name
}

var generatedField = regexp.MustCompile(`^<([^<>]+)>\w+$`)
