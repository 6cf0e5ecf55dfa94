package query

import (
	"fmt"
	"regexp"
	"strings"
)

// token matches, at the start of DuckDB's SQL, a line comment, a quoted text or name, a word, or one character.
var token = regexp.MustCompile(`(?s)^(?:--[^\r\n]*|[eE]'(?:[^'\\]|\\.|'')*'|'[^']*'|"[^"]*"|[\pL_][\pL\pN_$]*|.)`)

var dollarQuote = regexp.MustCompile(`^\$(?:[\pL_][\pL\pN_]*)?\$`)

// split cuts SQL into statements, without the comments and blanks at either end of each.
// Beyond quotes, it leaves the syntax to DuckDB.
func split(sql string) ([]string, error) {
	var statements []string
	start, end := -1, 0
	for at := 0; at <= len(sql); {
		text := ";"
		if at < len(sql) {
			text = nextToken(sql[at:])
		}
		switch {
		case text == "'", text == `"`, text == "/" && strings.HasPrefix(sql[at:], "/*"):
			return nil, fmt.Errorf("the SQL has a quote or comment that is never closed: %.40s", sql[at:])
		case text == ";" && start >= 0:
			statements, start = append(statements, sql[start:end]), -1
		case text == ";", strings.TrimSpace(text) == "", strings.HasPrefix(text, "--"), strings.HasPrefix(text, "/*"):
		default:
			if start < 0 {
				start = at
			}
			end = at + len(text)
		}
		at += len(text)
	}
	return statements, nil
}

func nextToken(sql string) string {
	if tag := dollarQuote.FindString(sql); tag != "" {
		if body, _, closed := strings.Cut(sql[len(tag):], tag); closed {
			return sql[:len(body)+2*len(tag)]
		}
	}
	if comment := blockComment(sql); comment != "" {
		return comment
	}
	return token.FindString(sql)
}

// blockComment returns the whole comment that sql starts with, if any. Such comments nest.
func blockComment(sql string) string {
	for at, depth := 0, 0; at < len(sql); at++ {
		switch {
		case strings.HasPrefix(sql[at:], "/*"):
			at, depth = at+1, depth+1
		case depth == 0:
			return ""
		case strings.HasPrefix(sql[at:], "*/"):
			if at, depth = at+1, depth-1; depth == 0 {
				return sql[:at+1]
			}
		}
	}
	return ""
}
