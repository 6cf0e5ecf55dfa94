package query

import (
	"embed"
	"strings"
)

// named/NAME.sql opens with a comment line that gives its question. It is valid for Spark too.
//
//go:embed named/*.sql
var namedFiles embed.FS

// Named is a ready-made query.
type Named struct{ Name, Question, SQL string }

// NamedQueries lists the ready-made queries by name.
func NamedQueries() []Named {
	var all []Named
	for name, text := range sqlFiles(namedFiles) {
		question, _, _ := strings.Cut(strings.TrimPrefix(text, "-- "), "\n")
		all = append(all, Named{name, question, text})
	}
	return all
}
