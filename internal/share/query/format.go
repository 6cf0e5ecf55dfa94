package query

import (
	"cmp"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"io"
	"regexp"
	"strings"

	"github.com/rivo/uniseg"

	"leaktrace/internal/safe/plain"
)

// Format writes a result. In every format, text from a trace stays text.
type Format func(io.Writer, result) error

// Formats holds the formats by name.
var Formats = map[string]Format{"table": writeTable, "csv": writeCSV, "json": writeJSON}

// widestPadding keeps one long value, such as a command line, from widening every row.
const widestPadding = 80

func (r result) header() []cell {
	row := make([]cell, len(r.columns))
	for i, c := range r.columns {
		row[i].text = c.name
	}
	return row
}

func writeTable(w io.Writer, r result) error {
	shown := func(c cell) string {
		if c.null {
			return "NULL"
		}
		return plain.Text(c.text)
	}
	widths := make([]int, len(r.columns))
	measure := func(row []cell) error {
		for i, c := range row {
			widths[i] = max(widths[i], min(uniseg.StringWidth(shown(c)), widestPadding))
		}
		return nil
	}
	write := func(row []cell) error {
		fields := make([]string, len(row))
		for i, c := range row {
			fields[i] = shown(c)
			padding := strings.Repeat(" ", max(0, widths[i]-uniseg.StringWidth(fields[i])))
			if r.columns[i].numeric {
				fields[i] = padding + fields[i]
			} else if i < len(row)-1 {
				fields[i] += padding
			}
		}
		_, err := fmt.Fprintln(w, strings.Join(fields, "  "))
		return err
	}
	if err := cmp.Or(measure(r.header()), r.scan(measure)); err != nil {
		return err
	}
	rule := make([]cell, len(widths))
	for i, width := range widths {
		rule[i].text = strings.Repeat("-", width)
	}
	return cmp.Or(write(r.header()), write(rule), r.scan(write))
}

// formula matches text that a spreadsheet would compute. Some also take the full-width signs.
var formula = regexp.MustCompile(`^\pZ*[-=+@－＝＋＠]`)

func writeCSV(w io.Writer, r result) error {
	out := csv.NewWriter(w)
	write := func(row []cell) error {
		fields := make([]string, len(row))
		for i, c := range row {
			fields[i] = plain.Text(c.text)
			if formula.MatchString(fields[i]) && !r.columns[i].isJSON(c.text) {
				fields[i] = "'" + fields[i]
			}
		}
		return out.Write(fields)
	}
	err := cmp.Or(write(r.header()), r.scan(write))
	out.Flush()
	return cmp.Or(err, out.Error())
}

// writeJSON writes an array of objects, one a line, with the keys in the columns' order.
func writeJSON(w io.Writer, r result) error {
	keys := make([]string, len(r.columns))
	for i, c := range r.columns {
		keys[i] = jsonText(c.name) + ": "
	}
	separator := "\n"
	fmt.Fprint(w, "[")
	err := r.scan(func(row []cell) error {
		fields := make([]string, len(row))
		for i, c := range row {
			fields[i] = keys[i] + r.columns[i].jsonValue(c)
		}
		_, err := fmt.Fprint(w, separator, "{", plain.JSONText(strings.Join(fields, ", ")), "}")
		separator = ",\n"
		return err
	})
	fmt.Fprint(w, "\n]\n")
	return err
}

// isJSON is true if a value of this column stands in JSON as it is. The numbers inf and nan do not.
func (c column) isJSON(text string) bool {
	return (c.numeric || c.structured) && json.Valid([]byte(text))
}

func (c column) jsonValue(value cell) string {
	switch {
	case value.null:
		return "null"
	case c.isJSON(value.text):
		return value.text
	}
	return jsonText(value.text)
}

func jsonText(s string) string {
	text, _ := json.Marshal(s) // a string cannot fail
	return string(text)
}
