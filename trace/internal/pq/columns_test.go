package pq

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/parquet-go/parquet-go"
)

type Inner struct {
	Small int32 `parquet:"small,dict"`
}

type sample struct {
	Label string `parquet:"label,dict"`
	Inner
	Maybe  string `parquet:"maybe,dict,optional"`
	Text   string `parquet:"text,optional"`
	Number int64  `parquet:"number,delta,optional"`
	Stack  int64  `parquet:"stack,dict,optional"`
	Plain  int64  `parquet:"plain,plain"`
	Line   int32  `parquet:"line,optional"`
	Flag   bool   `parquet:"flag"`
}

func samples(n int, label func(*rand.Rand) string) []sample {
	random := rand.New(rand.NewPCG(1, 2))
	words := []string{"", "close", "create", "ü", "bad \xff"}
	rows := make([]sample, n)
	for i := range rows {
		rows[i] = sample{
			Label: label(random), Inner: Inner{random.Int32N(5) - 2}, Maybe: words[random.IntN(len(words))], Text: words[random.IntN(len(words))],
			Number: (random.Int64N(3) - 1) << 40, Stack: random.Int64N(600) - 3, Plain: random.Int64(),
			Line: random.Int32N(3) - 1, Flag: random.IntN(2) == 0,
		}
	}
	return rows
}

func encode(t *testing.T, rows []sample, start func(io.Writer) Encoder[sample]) (*parquet.File, []sample) {
	t.Helper()
	var out bytes.Buffer
	e := start(&out)
	for batch := range slices.Chunk(slices.Clone(rows), 1000) {
		if err := e.Write(batch); err != nil {
			t.Fatal(err)
		}
	}
	closeErr := e.Close()
	from := bytes.NewReader(out.Bytes())
	file, openErr := parquet.OpenFile(from, from.Size())
	read, readErr := parquet.Read[sample](from, from.Size())
	if err := cmp.Or(closeErr, openErr, readErr); err != nil {
		t.Fatal(err)
	}
	return file, read
}

func TestColumnsStoreWhatTheLibraryWould(t *testing.T) {
	for name, c := range map[string]struct {
		rows   []sample
		groups int
	}{
		"no rows":              {nil, 0},
		"two row groups":       {samples(rowGroupRows+5000, func(r *rand.Rand) string { return []string{"", "b", "a"}[r.IntN(3)] }), 2},
		"too large dictionary": {samples(6000, func(r *rand.Rand) string { return fmt.Sprint(r.Int32()) + strings.Repeat("x", 1000) }), 2},
	} {
		ours, got := encode(t, c.rows, NewEncoder[sample])
		theirs, want := encode(t, c.rows, func(w io.Writer) Encoder[sample] { return rowEncoder[sample]{NewWriter[sample](w)} })
		if len(got) != len(c.rows) || !slices.Equal(got, want) || ours.Schema().String() != theirs.Schema().String() || len(ours.RowGroups()) != c.groups {
			t.Fatalf("%s: %d rows in %d groups differ from the library's, under the schema\n%s", name, len(got), len(ours.RowGroups()), ours.Schema())
		}
		// Readers skip by these figures, so a wrong one loses rows.
		for _, group := range ours.Metadata().RowGroups {
			var labels []string
			var nulls int64
			for _, row := range got[:group.NumRows] {
				if labels = append(labels, row.Label); row.Maybe == "" {
					nulls++
				}
			}
			label, maybe := group.Columns[0].MetaData.Statistics, group.Columns[2].MetaData.Statistics
			if string(label.MinValue) != slices.Min(labels) || string(label.MaxValue) != slices.Max(labels) ||
				maybe.NullCount != nulls || string(maybe.MinValue) != "bad \uFFFD" || string(maybe.MaxValue) != "ü" {
				t.Errorf("%s: wrong statistics: %+v and %+v", name, label, maybe)
			}
			got = got[group.NumRows:]
		}
	}
}
