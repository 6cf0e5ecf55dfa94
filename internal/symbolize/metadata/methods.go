package metadata

import "leaktrace/internal/symbolize/paged"

// The numbers of tables (ECMA-335, II.22).
const (
	moduleTable      = 0x00
	typeRefTable     = 0x01
	typeDefTable     = 0x02
	fieldTable       = 0x04
	methodTable      = 0x06
	paramTable       = 0x08
	moduleRefTable   = 0x1A
	typeSpecTable    = 0x1B
	assemblyRefTable = 0x23
)

// Methods is an assembly's table of the methods that it defines.
type Methods struct {
	rows, names          paged.Reader
	rowSize, stringWidth int64
}

// ReadMethods finds that table in an assembly's metadata.
func ReadMethods(file *paged.File, root paged.Reader) *Methods {
	streams := Streams(file, root)
	r, hasTables := streams["#~"]
	names, hasNames := streams["#Strings"]
	if !hasTables || !hasNames {
		file.Fail("no compressed metadata tables")
		return &Methods{rowSize: 1}
	}
	t := ReadTables(&r)
	scope := t.IndexWidth(2, moduleTable, moduleRefTable, assemblyRefTable, typeRefTable)
	baseType := t.IndexWidth(2, typeDefTable, typeRefTable, typeSpecTable)
	r.Skip(t.Rows[moduleTable] * (2 + t.StringWidth + 3*t.GUIDWidth))
	r.Skip(t.Rows[typeRefTable] * (scope + 2*t.StringWidth))
	r.Skip(t.Rows[typeDefTable] * (4 + 2*t.StringWidth + baseType + t.IndexWidth(0, fieldTable) + t.IndexWidth(0, methodTable)))
	r.Skip(t.Rows[fieldTable] * (2 + t.StringWidth + t.BlobWidth))
	rowSize := 8 + t.StringWidth + t.BlobWidth + t.IndexWidth(0, paramTable)
	return &Methods{rows: r.Take(t.Rows[methodTable] * rowSize), names: names, rowSize: rowSize, stringWidth: t.StringWidth}
}

// row returns nil for a token that is not one of this table's.
func (m *Methods) row(token uint32) *paged.Reader {
	offset := (int64(token&0xFFFFFF) - 1) * m.rowSize
	if token>>24 != methodTable || offset < 0 || offset >= m.rows.Len() {
		return nil
	}
	return m.rows.At(offset)
}

// Body returns the address of a method's IL, or 0 if it has none.
func (m *Methods) Body(token uint32) uint32 {
	if row := m.row(token); row != nil {
		return row.U32()
	}
	return 0
}

// PInvokeName returns the name under which a P/Invoke method is declared, or "" for any other token.
func (m *Methods) PInvokeName(token uint32) string {
	const pinvokeImpl = 0x2000
	row := m.row(token)
	if row == nil {
		return ""
	}
	row.Skip(4 + 2) // the body's address, and how it is implemented
	if row.U16()&pinvokeImpl == 0 {
		return ""
	}
	return m.names.At(int64(ReadIndex(row, m.stringWidth))).Text()
}
