package query

import (
	"slices"
	"strings"
	"testing"

	"leaktrace/internal/share/views"
)

var splits = map[string][]string{
	"":                                   nil,
	" a ;; b":                            {"a", "b"},
	"-- x;\na -- y;\n b; -- z":           {"a -- y;\n b"},
	"/* ; /* ; */ ; */ a /* x */":        {"a"},
	`a ';''; \'; b ";"""`:                {`a ';''; \'`, `b ";"""`},
	`a e'\';'; b like'\'; c`:             {`a e'\';'`, `b like'\'`, "c"},
	"a $$;$$; b $x$;$$;$x$; c$d$; e$d$ ": {"a $$;$$", "b $x$;$$;$x$", "c$d$", "e$d$"},
	"a /* open":                          nil,
}

func TestSplit(t *testing.T) {
	for sql, want := range splits {
		if got, _ := split(sql); !slices.Equal(got, want) {
			t.Errorf("split(%q) = %q, want %q", sql, got, want)
		}
	}
}

func FuzzSplit(f *testing.F) {
	for sql := range splits {
		f.Add(sql)
	}
	f.Fuzz(func(t *testing.T, sql string) {
		statements, _ := split(sql)
		for _, statement := range statements {
			if statement == "" || !strings.Contains(sql, statement) {
				t.Errorf("%q is not a piece of %q", statement, sql)
			}
		}
		quoted := "a " + views.DuckDBText(sql)
		if got, _ := split(quoted + ";b"); !slices.Equal(got, []string{quoted, "b"}) {
			t.Errorf("%q was cut", quoted)
		}
	})
}
