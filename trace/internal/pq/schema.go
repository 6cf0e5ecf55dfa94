package pq

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"reflect"
	"slices"
	"strings"

	"github.com/parquet-go/parquet-go"
)

// Column describes the column behind a row's field.
type Column struct {
	Name, Type  string
	List, Added bool
}

// Columns lists a row type's columns. The tag added:"true" marks one that older files lack.
func Columns(row reflect.Type) []Column {
	var columns []Column
	for _, f := range fieldsOf(row) {
		columns = append(columns, columnOf(f))
	}
	return columns
}

func columnOf(f field) Column {
	c := Column{Name: f.path[0], Type: f.Type.Kind().String(), Added: f.Tag.Get("added") != ""}
	if c.List = f.Type.Kind() == reflect.Slice; c.List {
		c.Type = f.Type.Elem().Kind().String()
	} else if c.Type == "int64" && strings.Contains(f.Tag.Get("parquet"), ",timestamp") {
		c.Type = "timestamp"
	}
	return c
}

func (c Column) goType() string {
	name := strings.Replace(c.Type, "timestamp", "int64", 1)
	if c.List {
		return "[]" + name
	}
	return name
}

func (c Column) holds(other Column) bool { return c.goType() == other.goType() }

func checkStruct(row reflect.Type) error {
	if row.Kind() != reflect.Struct {
		return fmt.Errorf("a row must be a struct, and %s is not", row)
	}
	return nil
}

// CheckReadable finds the fields of a row type that Scan could only leave zero, given the table's columns.
// A field with no tag is the caller's own, unless it looks like a column whose tag was forgotten.
func CheckReadable(row reflect.Type, columns []Column) error {
	if err := checkStruct(row); err != nil {
		return err
	}
	var names []string
	for _, c := range columns {
		names = append(names, c.Name)
	}
	for _, f := range fieldsOf(row) {
		i := slices.Index(names, f.path[0])
		alike := slices.IndexFunc(names, func(name string) bool { return strings.EqualFold(strings.ReplaceAll(name, "_", ""), f.Name) })
		switch set, _ := setter(f.Type); {
		case f.Tag.Get("parquet") == "" && i < 0:
			if alike >= 0 && f.IsExported() {
				return fmt.Errorf(`field %s has no tag: write parquet:%q, or parquet:"-" to leave it out`, f.Name, names[alike])
			}
		case i < 0:
			return fmt.Errorf("field %s names the column %q, which does not exist; the columns are %s", f.Name, f.path[0], strings.Join(names, ", "))
		case set == nil || !columns[i].holds(columnOf(f)):
			return fmt.Errorf("column %s is %s and cannot be read into a %s", names[i], columns[i].goType(), f.Type)
		}
	}
	return nil
}

// CheckWritable refuses a row type that an Encoder cannot store faithfully, or that changes the type of one of the columns.
func CheckWritable(row reflect.Type, columns []Column) (err error) {
	if err := checkStruct(row); err != nil {
		return err
	}
	storable := []string{"bool", "string", "timestamp", "float64", "int32", "int64", "int", "uint32", "uint64", "uint"}
	seen := map[string]bool{}
	for _, f := range fieldsOf(row) {
		c := columnOf(f)
		i := slices.IndexFunc(columns, func(other Column) bool { return other.Name == c.Name })
		switch {
		case !f.IsExported():
			return fmt.Errorf(`field %s is unexported: export it, or tag it parquet:"-" to leave it out`, f.Name)
		case !slices.Contains(storable, c.Type):
			return fmt.Errorf("field %s is a %s: a column holds int32, int64, float64, bool, string or a slice of those", f.Name, f.Type)
		case seen[c.Name]:
			return fmt.Errorf("two fields name the column %q", c.Name)
		case i >= 0 && !columns[i].holds(c):
			return fmt.Errorf("column %s is %s, and field %s is a %s", c.Name, columns[i].goType(), f.Name, f.Type)
		}
		seen[c.Name] = true
	}
	if len(seen) == 0 {
		return errors.New("it has no columns")
	}
	// The library reports a bad tag by panicking.
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%v", cause)
		}
	}()
	parquet.SchemaOf(reflect.New(row).Interface())
	return nil
}

// FileColumns lists the columns of a file, which another release or program may have written.
func FileColumns(from io.ReaderAt, size int64) ([]Column, error) {
	file, err := open(from, size)
	if err != nil {
		return nil, err
	}
	types := map[parquet.Kind]string{parquet.Int32: "int32", parquet.Int64: "int64", parquet.Double: "float64", parquet.Boolean: "bool", parquet.ByteArray: "string"}
	var columns []Column
	for _, path := range file.Schema().Columns() {
		leaf, _ := file.Schema().Lookup(path...)
		kind := leaf.Node.Type().Kind()
		columns = append(columns, Column{Name: path[0], Type: cmp.Or(types[kind], kind.String()), List: leaf.MaxRepetitionLevel > 0})
	}
	return columns, nil
}
