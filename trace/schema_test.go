package trace

import (
	"archive/zip"
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/parquet-go/parquet-go"

	"leaktrace/internal/table"
)

func TestSchemaPageNamesEveryColumn(t *testing.T) {
	page, err := os.ReadFile(filepath.Join("..", "docs", "schema.md"))
	must(t, err)
	common, _, _ := strings.Cut(string(page), "## Handles")
	for name, schema := range currentSchemas(t) {
		_, row, _ := strings.Cut(string(page), "\n| `"+name+"` |")
		row, _, _ = strings.Cut(row, "\n")
		for _, field := range schema.Fields() {
			if !strings.Contains(common+row, "`"+field.Name()+"`") || row == "" {
				t.Errorf("docs/schema.md lacks %s.%s", name, field.Name())
			}
		}
	}
}

func TestVersion1ColumnsAreStillWritten(t *testing.T) {
	current := currentSchemas(t)
	fixture, err := zip.OpenReader("testdata/v1-dotnet.zip")
	must(t, err)
	defer fixture.Close()
	for name, old := range schemasIn(t, fixture) {
		if current[name] == nil {
			t.Errorf("table %s is gone", name)
			continue
		}
		for _, path := range old.Columns() {
			was, _ := old.Lookup(path...)
			if is, ok := current[name].Lookup(path...); !ok || is.Node.Type().String() != was.Node.Type().String() {
				t.Errorf("%s.%s is gone or has changed its type", name, path[0])
			}
		}
	}
}

func currentSchemas(t *testing.T) map[string]*parquet.Schema {
	w, dir := create(t)
	must(t, w.Close(Manifest{}))
	r := open(t, dir)
	must(t, errors.Join(
		Replace(r, slices.Values([]*table.Frame{})), Replace(r, slices.Values([]*table.Symbol{})), Replace(r, slices.Values([]*table.Finding{}))))
	return schemasIn(t, os.DirFS(dir))
}

func schemasIn(t *testing.T, folder fs.FS) map[string]*parquet.Schema {
	schemas := map[string]*parquet.Schema{}
	parts, err := fs.Glob(folder, "*/part-000001.parquet")
	if err != nil || len(parts) == 0 {
		t.Fatalf("no tables: %v", err)
	}
	for _, part := range parts {
		data, err := fs.ReadFile(folder, part)
		must(t, err)
		file, err := parquet.OpenFile(bytes.NewReader(data), int64(len(data)))
		must(t, err)
		schemas[filepath.Dir(part)] = file.Schema()
	}
	return schemas
}
