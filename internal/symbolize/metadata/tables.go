package metadata

import "leaktrace/internal/symbolize/paged"

// Table is the number of one of an assembly's tables (ECMA-335, II.22).
type Table = int

// The tables that are read, or that others refer to.
const (
	module                 Table = 0x00
	TypeRef                Table = 0x01
	TypeDef                Table = 0x02
	Field                  Table = 0x04
	MethodDef              Table = 0x06
	param                  Table = 0x08
	InterfaceImpl          Table = 0x09
	MemberRef              Table = 0x0A
	CustomAttribute        Table = 0x0C
	declSecurity           Table = 0x0E
	StandAloneSig          Table = 0x11
	event                  Table = 0x14
	property               Table = 0x17
	moduleRef              Table = 0x1A
	TypeSpec               Table = 0x1B
	assembly               Table = 0x20
	assemblyRef            Table = 0x23
	file                   Table = 0x26
	exportedType           Table = 0x27
	manifestResource       Table = 0x28
	NestedClass            Table = 0x29
	genericParam           Table = 0x2A
	MethodSpec             Table = 0x2B
	genericParamConstraint Table = 0x2C
	// unused stands for a tag that names no table.
	unused Table = 0x3F
)

// Token names a row. Rows count from 1.
type Token uint32

// NewToken names a row of a table.
func NewToken(table Table, row uint32) Token { return Token(uint32(table)<<24 | row&0xFFFFFF) }

// Table is the token's table.
func (t Token) Table() Table { return Table(t >> 24) }

// Row is the token's row, or 0 if it names none.
func (t Token) Row() uint32 { return uint32(t) & 0xFFFFFF }

// column is a number of a fixed width, an index into a heap, or an index into any of some tables.
type column struct {
	bytes   int64
	heap    string
	tables  []Table
	tagBits int
}

func index(tagBits int, tables ...Table) column { return column{tables: tables, tagBits: tagBits} }

var (
	u16, u32         = column{bytes: 2}, column{bytes: 4}
	text, guid, blob = column{heap: "#Strings"}, column{heap: "#GUID"}, column{heap: "#Blob"}

	anyType        = index(2, TypeDef, TypeRef, TypeSpec)
	anyMethod      = index(1, MethodDef, MemberRef)
	implementation = index(2, file, assemblyRef, exportedType)
	attributed     = index(5, MethodDef, Field, TypeRef, TypeDef, param, InterfaceImpl, MemberRef, module, declSecurity, property, event,
		StandAloneSig, moduleRef, TypeSpec, assembly, assemblyRef, file, exportedType, manifestResource, genericParam, genericParamConstraint, MethodSpec)
)

// schemas has the columns of every table up to the last that is read, since each begins where the one before ends.
// Those that it leaves out occur only in metadata that was built for edit and continue.
var schemas = [MethodSpec + 1][]column{
	module:           {u16, text, guid, guid, guid},
	TypeRef:          {index(2, module, moduleRef, assemblyRef, TypeRef), text, text},
	TypeDef:          {u32, text, text, anyType, index(0, Field), index(0, MethodDef)},
	Field:            {u16, text, blob},
	MethodDef:        {u32, u16, u16, text, blob, index(0, param)},
	param:            {u16, u16, text},
	InterfaceImpl:    {index(0, TypeDef), anyType},
	MemberRef:        {index(3, TypeDef, TypeRef, moduleRef, MethodDef, TypeSpec), text, blob},
	0x0B:             {u16, index(2, Field, param, property), blob}, // Constant
	CustomAttribute:  {attributed, index(3, unused, unused, MethodDef, MemberRef), blob},
	0x0D:             {index(1, Field, param), blob}, // FieldMarshal
	declSecurity:     {u16, index(2, TypeDef, MethodDef, assembly), blob},
	0x0F:             {u16, u32, index(0, TypeDef)}, // ClassLayout
	0x10:             {u32, index(0, Field)},        // FieldLayout
	StandAloneSig:    {blob},
	0x12:             {index(0, TypeDef), index(0, event)}, // EventMap
	event:            {u16, text, anyType},
	0x15:             {index(0, TypeDef), index(0, property)}, // PropertyMap
	property:         {u16, text, blob},
	0x18:             {u16, index(0, MethodDef), index(1, event, property)}, // MethodSemantics
	0x19:             {index(0, TypeDef), anyMethod, anyMethod},             // MethodImpl
	moduleRef:        {text},
	TypeSpec:         {blob},
	0x1C:             {u16, index(1, Field, MethodDef), text, index(0, moduleRef)}, // ImplMap
	0x1D:             {u32, index(0, Field)},                                       // FieldRVA
	assembly:         {u32, u16, u16, u16, u16, u32, blob, text, text},
	0x21:             {u32},           // AssemblyProcessor
	0x22:             {u32, u32, u32}, // AssemblyOS
	assemblyRef:      {u16, u16, u16, u16, u32, blob, text, text, blob},
	0x24:             {u32, index(0, assemblyRef)},           // AssemblyRefProcessor
	0x25:             {u32, u32, u32, index(0, assemblyRef)}, // AssemblyRefOS
	file:             {u32, text, blob},
	exportedType:     {u32, u32, text, text, implementation},
	manifestResource: {u32, u32, text, implementation},
	NestedClass:      {index(0, TypeDef), index(0, TypeDef)},
	genericParam:     {u16, u16, index(1, TypeDef, MethodDef), text},
	MethodSpec:       {anyMethod, blob},
}

// Database is an assembly's tables and heaps.
type Database struct {
	file         *paged.File
	names, blobs paged.Reader
	tables       [len(schemas)]struct {
		count uint32
		rows  paged.Reader
		// offsets has that of each column, and then the size of a row.
		offsets []int64
	}
}

// ReadDatabase finds the tables in an assembly's metadata.
func ReadDatabase(file *paged.File, root paged.Reader) *Database {
	streams := Streams(file, root)
	for _, name := range []string{"#~", text.heap, blob.heap} {
		if _, found := streams[name]; !found {
			file.Fail("its metadata has no %s stream", name)
			streams[name] = file.Scattered(nil, 0)
		}
	}
	d := &Database{file: file, names: streams[text.heap], blobs: streams[blob.heap]}
	r := streams["#~"]
	header := ReadTables(&r)
	heapWidths := map[string]int64{text.heap: header.StringWidth, guid.heap: header.GUIDWidth, blob.heap: header.BlobWidth}
	for number, columns := range schemas {
		if columns == nil && header.Rows[number] > 0 {
			file.Fail("its table %#x is for edit and continue", number)
		}
		t, size := &d.tables[number], int64(0)
		for _, c := range columns {
			t.offsets = append(t.offsets, size)
			size += c.bytes + heapWidths[c.heap]
			if c.tables != nil {
				size += header.IndexWidth(c.tagBits, c.tables...)
			}
		}
		t.offsets, t.rows = append(t.offsets, size), r.Take(header.Rows[number]*size)
		if file.Err() == nil {
			t.count = uint32(header.Rows[number])
		}
	}
	return d
}

// Count is the number of a table's rows.
func (d *Database) Count(table Table) uint32 { return d.tables[table].count }

// Number reads a column of a row.
func (d *Database) Number(row Token, column int) uint32 {
	if row.Table() >= len(schemas) || row.Row() == 0 || row.Row() > d.Count(row.Table()) {
		d.file.Fail("no row has the token %#x", uint32(row))
		return 0
	}
	t := &d.tables[row.Table()]
	start := int64(row.Row()-1) * t.offsets[len(t.offsets)-1]
	return ReadIndex(t.rows.At(start+t.offsets[column]), t.offsets[column+1]-t.offsets[column])
}

// Text reads a column that holds a name.
func (d *Database) Text(row Token, column int) string {
	return d.names.At(int64(d.Number(row, column))).Text()
}

// Blob reads a column that holds a signature.
func (d *Database) Blob(row Token, column int) *paged.Reader {
	r := d.blobs.At(int64(d.Number(row, column)))
	return new(r.Take(int64(r.Packed())))
}

// Token reads a column that refers to another row.
func (d *Database) Token(row Token, column int) Token {
	return schemas[row.Table()][column].decode(d.Number(row, column))
}

// TypeToken decodes a reference to a type in a signature.
func TypeToken(coded uint32) Token { return anyType.decode(coded) }

func (c column) decode(coded uint32) Token {
	tag := int(coded & (1<<c.tagBits - 1))
	if tag >= len(c.tables) {
		return NewToken(unused, 0)
	}
	return NewToken(c.tables[tag], coded>>c.tagBits)
}
