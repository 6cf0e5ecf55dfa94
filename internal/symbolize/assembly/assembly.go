// Package assembly reads the types of a .NET assembly, and the calls that its methods make (ECMA-335).
package assembly

import (
	"strings"

	"leaktrace/internal/symbolize/image"
	"leaktrace/internal/symbolize/metadata"
	"leaktrace/internal/symbolize/paged"
	"leaktrace/internal/symbolize/typename"
)

const (
	// maxDepth bounds the nesting of types, both as members and as arguments.
	maxDepth = 64
	// Rows may share a name, a signature or a body, so a small file can describe much. Reading one may take so many steps
	// for each of its bytes, and minWork more.
	workPerByte, minWork = 256, 16 << 20
)

// File is an open assembly. It is not safe for concurrent use.
type File struct {
	image *image.File
	db    *metadata.Database
	file  *paged.File
	// work is what is left of the steps that reading may take.
	work int64
	// enclosing has the outer type of each nested one, and declaring the type of each field and method.
	enclosing, declaring map[metadata.Token]metadata.Token
	typeNames            map[metadata.Token]string
	methods              map[metadata.Token]*method
}

// Type is a type's definition. Its parameters read "!0", "!1" and so on.
type Type struct {
	// Name is as "Shop.Order+Line".
	Name string
	// Base is empty for an interface, and for System.Object.
	Base       string
	Interfaces []string
	Fields     []Field
}

// Field is one that takes up memory, as a constant does not.
type Field struct {
	Name, Type           string
	Static, ThreadStatic bool
}

// Open reads the headers of an assembly's metadata.
func Open(pe *image.File) (*File, error) {
	f := &File{
		image: pe, enclosing: map[metadata.Token]metadata.Token{}, declaring: map[metadata.Token]metadata.Token{},
		typeNames: map[metadata.Token]string{}, methods: map[metadata.Token]*method{},
	}
	f.db, f.file = pe.Metadata()
	f.work = minWork + workPerByte*f.file.Whole().Len()
	for _, row := range f.rows(metadata.NestedClass) {
		f.enclosing[f.db.Token(row, 0)] = f.db.Token(row, 1)
	}
	for _, row := range f.rows(metadata.TypeDef) {
		for _, member := range append(f.members(row, fieldList), f.members(row, methodList)...) {
			f.declaring[member] = row
		}
	}
	return f, f.file.Err()
}

// spend reports whether reading may go on.
func (f *File) spend(steps int) bool {
	if f.work -= int64(steps); f.work < 0 {
		f.file.Fail("its metadata repeats itself beyond the limit of %d steps for each byte", workPerByte)
	}
	return f.file.Err() == nil
}

func (f *File) rows(table metadata.Table) []metadata.Token {
	return f.span(table, 1, f.db.Count(table)+1)
}

func (f *File) span(table metadata.Table, first, end uint32) (tokens []metadata.Token) {
	for row := max(first, 1); row < min(end, f.db.Count(table)+1) && f.spend(64); row++ {
		tokens = append(tokens, metadata.NewToken(table, row))
	}
	return tokens
}

// The columns of a type's row that give its first field and its first method.
const fieldList, methodList = 4, 5

// members runs from a type's first to the next type's first.
func (f *File) members(typeDef metadata.Token, list int) []metadata.Token {
	first := f.db.Token(typeDef, list)
	end := f.db.Count(first.Table()) + 1
	if typeDef.Row() < f.db.Count(metadata.TypeDef) {
		end = f.db.Token(typeDef+1, list).Row()
	}
	return f.span(first.Table(), first.Row(), end)
}

func (f *File) text(row metadata.Token, column int) string {
	text := f.db.Text(row, column)
	f.spend(len(text))
	return typename.Bounded(strings.ToValidUTF8(text, "?"))
}

// Types reads every type that the assembly defines.
func (f *File) Types() ([]Type, error) {
	const static, constant = 0x10, 0x40
	interfaces, threadStatic := map[metadata.Token][]string{}, f.threadStatics()
	for _, row := range f.rows(metadata.InterfaceImpl) {
		implementer := f.db.Token(row, 0)
		interfaces[implementer] = append(interfaces[implementer], f.typeName(f.db.Token(row, 1), 0))
	}
	var types []Type
	for _, row := range f.rows(metadata.TypeDef) {
		t := Type{Name: f.typeName(row, 0), Base: f.typeName(f.db.Token(row, 3), 0), Interfaces: interfaces[row]}
		for _, field := range f.members(row, fieldList) {
			if flags := f.db.Number(field, 0); flags&constant == 0 {
				t.Fields = append(t.Fields, Field{f.text(field, 1), f.fieldType(field), flags&static != 0, threadStatic[field]})
			}
		}
		types = append(types, t)
	}
	return types, f.file.Err()
}

func (f *File) threadStatics() map[metadata.Token]bool {
	fields := map[metadata.Token]bool{}
	for _, row := range f.rows(metadata.CustomAttribute) {
		if parent := f.db.Token(row, 0); parent.Table() == metadata.Field && f.ownerOf(f.db.Token(row, 1)) == "System.ThreadStaticAttribute" {
			fields[parent] = true
		}
	}
	return fields
}

// Methods lists the tokens of all the methods that the assembly defines.
func (f *File) Methods() (tokens []uint32) {
	for _, row := range f.rows(metadata.MethodDef) {
		tokens = append(tokens, uint32(row))
	}
	return tokens
}

// MethodName reads "Shop.Order+Line.Add". It is empty if the assembly defines no method with the token.
func (f *File) MethodName(token uint32) string {
	row := metadata.Token(token)
	if _, defined := f.declaring[row]; !defined || row.Table() != metadata.MethodDef {
		return ""
	}
	return f.ownerOf(row) + "." + f.text(row, 3)
}
