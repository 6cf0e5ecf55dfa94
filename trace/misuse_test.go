package trace

import (
	"errors"
	"io/fs"
	"slices"
	"strings"
	"testing"
	"time"

	"leaktrace/internal/table"
)

type (
	inFindings struct{}
	inMarks    struct{}
	inNotes    struct{}
	inParent   struct{}
)

func (*inFindings) Table() string { return "findings" }
func (*inMarks) Table() string    { return "marks" }
func (*inNotes) Table() string    { return "notes" }
func (*inParent) Table() string   { return "../out" }

func replaceWith[T any, P rowPointer[T]](r *Reader, rows ...*T) error {
	return Replace[T, P](r, slices.Values(rows))
}

func scanInto[T any, P rowPointer[T]](r *Reader) error { return Scan[T, P](r, func(*T) {}) }

func emptyTrace(t *testing.T) *Reader {
	w, dir := create(t)
	must(t, w.Close(Manifest{}))
	return open(t, dir)
}

func wantErrors(t *testing.T, byCause map[string]error) {
	t.Helper()
	for want, err := range byCause {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

func TestReplaceRefusesWhatItCannotStore(t *testing.T) {
	type (
		fraction struct {
			inFindings
			Share float32 `parquet:"share"`
		}
		moment struct {
			inFindings
			When time.Time `parquet:"when"`
		}
		hidden struct {
			inFindings
			count int64
			ID    string `parquet:"id"`
		}
		retyped struct {
			inFindings
			ID int64 `parquet:"id"`
		}
		twice struct {
			inFindings
			A string `parquet:"id"`
			B string `parquet:"id"`
		}
		badTag struct {
			inFindings
			Flag bool `parquet:"flag,delta"`
		}
	)
	r := emptyTrace(t)
	must(t, replaceWith(r, &table.Finding{ID: "kept"}))
	wantErrors(t, map[string]error{
		"Share is a float32":  replaceWith(r, &fraction{}),
		"When is a time.Time": replaceWith(r, &moment{}),
		"count is unexported": replaceWith(r, &hidden{count: 1}),
		"column id is string": replaceWith(r, &retyped{}),
		"two fields":          replaceWith(r, &twice{}),
		"delta":               replaceWith(r, &badTag{}),
		"no columns":          replaceWith(r, &inFindings{}),
		"findings is nil":     replaceWith(r, &table.Finding{}, nil),
		"recorded table":      replaceWith(r, &inMarks{}),
		"cannot name":         replaceWith(r, &inParent{}),
		"one is nil":          Replace[table.Finding](r, nil),
	})
	var ids []string
	must(t, Scan(r, func(f *table.Finding) { ids = append(ids, f.ID) }))
	if !slices.Equal(ids, []string{"kept"}) {
		t.Errorf("the table now holds %q", ids)
	}
}

func TestATableOfTheCallersOwn(t *testing.T) {
	type note struct {
		inNotes
		Scratch float64 `parquet:"-"`
		Text    string  `parquet:"text"`
		Votes   int64   `parquet:"votes"`
	}
	r := emptyTrace(t)
	if err := scanInto[note](r); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("before it is written: %v", err)
	}
	must(t, replaceWith(r, &note{Scratch: 1.5, Text: "a", Votes: 3}))
	var got note
	must(t, Scan(r, func(n *note) { got = *n }))
	if got != (note{Text: "a", Votes: 3}) {
		t.Errorf("got %+v", got)
	}
}

func TestScanRefusesWhatWouldReadAsZero(t *testing.T) {
	type (
		misspelt struct {
			inMarks
			Name string `parquet:"nmae"`
		}
		untagged struct {
			inMarks
			TraceID string
		}
		mistyped struct {
			inMarks
			Name []string `parquet:"name"`
		}
		withScratch struct {
			inMarks
			Name string `parquet:"name"`
			Seen bool
		}
	)
	r := emptyTrace(t)
	wantErrors(t, map[string]error{
		`"nmae", which does not exist; the columns are trace_id, ts, t_ns, name`: scanInto[misspelt](r),
		`write parquet:"trace_id"`: scanInto[untagged](r),
		"column name is string":    scanInto[mistyped](r),
		"one is nil":               scanInto[withScratch](nil),
	})
	must(t, scanInto[withScratch](r))
}

func TestARefusedAppendLosesNoOtherRow(t *testing.T) {
	for want, row := range map[string]Row{"*trace.inMarks": &inMarks{}, "<nil>": nil, "marks is nil": (*table.Mark)(nil)} {
		w, dir := create(t)
		w.Append(&table.Mark{})
		w.Append(row)
		w.Checkpoint(Manifest{}, nil)
		w.Append(&table.Mark{})
		wantErrors(t, map[string]error{want: w.Close(Manifest{Complete: true})})
		w.Append(&table.Mark{})
		w.Checkpoint(Manifest{}, nil)
		wantErrors(t, map[string]error{"has been closed": w.Close(Manifest{}), "from Create": new(Writer).Close(Manifest{})})
		r, marks := open(t, dir), 0
		must(t, Scan(r, func(*table.Mark) { marks++ }))
		if marks != 2 || r.Manifest().Complete {
			t.Errorf("after %s: %d marks, complete %v", want, marks, r.Manifest().Complete)
		}
	}
}
