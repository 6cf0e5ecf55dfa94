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
type Named struct{ Question, SQL string }

// NamedQueries holds the ready-made queries by name.
var NamedQueries = func() map[string]Named {
	all := map[string]Named{}
	for name, text := range sqlFiles(namedFiles) {
		question, _, _ := strings.Cut(strings.TrimPrefix(text, "-- "), "\n")
		all[name] = Named{question, text}
	}
	return all
}()
