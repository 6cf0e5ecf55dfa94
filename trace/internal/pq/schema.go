package pq

import (
	"reflect"
	"strings"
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
		c := Column{Name: f.path[0], Type: f.Type.Kind().String(), Added: f.Tag.Get("added") != ""}
		if c.List = f.Type.Kind() == reflect.Slice; c.List {
			c.Type = f.Type.Elem().Kind().String()
		} else if strings.Contains(f.Tag.Get("parquet"), ",timestamp") {
			c.Type = "timestamp"
		}
		columns = append(columns, c)
	}
	return columns
}
