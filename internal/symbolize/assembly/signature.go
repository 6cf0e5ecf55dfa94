package assembly

import (
	"strconv"
	"strings"

	"leaktrace/internal/symbolize/metadata"
	"leaktrace/internal/symbolize/paged"
	"leaktrace/internal/symbolize/typename"
)

const void = "System.Void"

// primitives are the element types that stand alone (ECMA-335, II.23.1.16).
var primitives = [...]string{
	0x01: void, "System.Boolean", "System.Char", "System.SByte", "System.Byte", "System.Int16", "System.UInt16", "System.Int32", "System.UInt32",
	"System.Int64", "System.UInt64", "System.Single", "System.Double", "System.String",
	0x16: "System.TypedReference", 0x18: "System.IntPtr", "System.UIntPtr", 0x1C: "System.Object",
}

// The other element types.
const (
	pointer, byReference, valueType, class, typeParameter, array, genericInstance = 0x0F, 0x10, 0x11, 0x12, 0x13, 0x14, 0x15
	functionPointer, vector, methodParameter, requiredModifier, optionalModifier  = 0x1B, 0x1D, 0x1E, 0x1F, 0x20
	sentinel, pinned                                                              = 0x41, 0x45
)

// typeName is empty for a token that names no row.
func (f *File) typeName(token metadata.Token, depth int) string {
	name, known := f.typeNames[token]
	if known || token.Row() == 0 || f.tooDeep(depth) {
		return name
	}
	switch token.Table() {
	case metadata.TypeSpec:
		name = f.readType(f.db.Blob(token, 0), depth+1)
	case metadata.TypeDef, metadata.TypeRef:
		outer, nested := f.enclosing[token]
		if token.Table() == metadata.TypeRef {
			outer = f.db.Token(token, 0)
			nested = outer.Table() == metadata.TypeRef
		}
		name = strings.TrimPrefix(f.text(token, 2)+".", ".") + f.text(token, 1)
		if nested {
			name = typename.Bounded(f.typeName(outer, depth+1) + "+" + name)
		}
	default:
		name = typename.Unknown
	}
	f.typeNames[token] = name
	return name
}

func (f *File) tooDeep(depth int) bool {
	if depth > maxDepth {
		f.file.Fail("its types nest beyond the limit of %d", maxDepth)
	}
	return f.file.Err() != nil
}

// readType reads a type in a signature. A reference to a variable counts as the variable.
func (f *File) readType(r *paged.Reader, depth int) (name string) {
	if f.tooDeep(depth) {
		return ""
	}
	switch kind := int(r.U8()); kind {
	case valueType, class:
		name = f.typeName(metadata.TypeToken(r.Packed()), depth+1)
	case typeParameter:
		name = "!" + strconv.Itoa(int(r.Packed()))
	case methodParameter:
		name = "!!" + strconv.Itoa(int(r.Packed()))
	case requiredModifier, optionalModifier:
		r.Packed()
		name = f.readType(r, depth+1)
	case byReference, sentinel, pinned:
		name = f.readType(r, depth+1)
	case pointer:
		name = f.readType(r, depth+1) + "*"
	case vector:
		name = f.readType(r, depth+1) + "[]"
	case array:
		name = f.readType(r, depth+1) + readShape(r)
	case genericInstance:
		name = typename.Generic(f.readType(r, depth+1), f.readTypes(r, r.Packed(), depth+1))
	case functionPointer:
		f.readSignature(r, depth+1)
		name = "System.IntPtr"
	default:
		if kind >= len(primitives) || primitives[kind] == "" {
			f.file.Fail("%#x does not begin a type", kind)
			return ""
		}
		name = primitives[kind]
	}
	f.spend(1 + len(name))
	return typename.Bounded(name)
}

// readShape gives the brackets of an array of several dimensions, and passes over its sizes and lower bounds.
func readShape(r *paged.Reader) string {
	const maxRank = 32
	rank := min(max(r.Packed(), 1), maxRank)
	for range 2 {
		for range min(r.Packed(), maxRank) {
			r.Packed()
		}
	}
	return "[" + strings.Repeat(",", int(rank)-1) + "]"
}

func (f *File) readTypes(r *paged.Reader, count uint32, depth int) (types []string) {
	for ; count > 0 && f.file.Err() == nil; count-- {
		types = append(types, f.readType(r, depth))
	}
	return types
}

// typeList reads the types of a method's locals, or its type arguments.
func (f *File) typeList(r *paged.Reader) []string {
	r.U8() // which of the two
	return f.readTypes(r, r.Packed(), 0)
}

// fieldType takes a field's definition, or a reference to one.
func (f *File) fieldType(field metadata.Token) string {
	r := f.db.Blob(field, 2)
	r.U8() // that it is a field's
	return f.readType(r, 0)
}

// ownerOf names the type of a field or a method.
func (f *File) ownerOf(member metadata.Token) string {
	if member.Table() == metadata.MemberRef {
		return f.typeName(f.db.Token(member, 0), 0)
	}
	return f.typeName(f.declaring[member], 0)
}

// method is what a call needs to know of its callee. The type arguments are filled in.
type method struct {
	owner, name   string
	typeArguments []string
	hasThis       bool
	parameters    []string
	result        string
	pinvoke       bool
}

func (f *File) readSignature(r *paged.Reader, depth int) *method {
	const generic, hasThis, explicitThis = 0x10, 0x20, 0x40
	flags := r.U8()
	if flags&generic != 0 {
		r.Packed()
	}
	count := r.Packed()
	return &method{hasThis: flags&(hasThis|explicitThis) == hasThis, result: f.readType(r, depth), parameters: f.readTypes(r, count, depth)}
}

func (f *File) method(token metadata.Token) *method {
	const pinvokeImpl = 0x2000
	if m := f.methods[token]; m != nil {
		return m
	}
	member, m := token, &method{}
	var typeArguments []string
	if token.Table() == metadata.MethodSpec {
		member, typeArguments = f.db.Token(token, 0), f.typeList(f.db.Blob(token, 1))
	}
	switch member.Table() {
	case metadata.MethodDef:
		m = f.readSignature(f.db.Blob(member, 4), 0)
		m.name, m.pinvoke = f.text(member, 3), f.db.Number(member, 2)&pinvokeImpl != 0
	case metadata.MemberRef:
		m = f.readSignature(f.db.Blob(member, 2), 0)
		m.name = f.text(member, 1)
	case metadata.StandAloneSig:
		m = f.readSignature(f.db.Blob(member, 0), 0)
	default:
		f.file.Fail("%#x is not the token of a method", uint32(token))
	}
	m.owner, m.typeArguments = f.ownerOf(member), typeArguments
	ofType := typename.Arguments(m.owner)
	m.result = f.substitute(m.result, ofType, typeArguments)
	for i, parameter := range m.parameters {
		m.parameters[i] = f.substitute(parameter, ofType, typeArguments)
	}
	f.methods[token] = m
	return m
}

func (f *File) substitute(name string, ofType, ofMethod []string) string {
	if !f.spend(len(name) + strings.Count(name, "!")*typename.MaxLength/16) {
		return typename.Unknown
	}
	return typename.Substitute(name, ofType, ofMethod)
}

// field names a field that an instruction refers to, as "Shop.Cart.items", and gives its type.
func (f *File) field(token metadata.Token) (name, typeName string) {
	if token.Table() != metadata.Field && token.Table() != metadata.MemberRef {
		f.file.Fail("%#x is not the token of a field", uint32(token))
		return "", ""
	}
	owner := f.ownerOf(token)
	return typename.Definition(owner) + "." + f.text(token, 1), f.substitute(f.fieldType(token), typename.Arguments(owner), nil)
}
