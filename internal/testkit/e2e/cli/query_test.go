package cli_test

import (
	"os"
	"path/filepath"
	"testing"

	"leaktrace/internal/testkit/testenv"
)

func TestQueryOfATraceAsUsersKeepIt(t *testing.T) {
	testenv.Tool(t, "duckdb")
	const sql = "SELECT site, outstanding, (SELECT count(*) FROM traces) FROM sites WHERE type = 'File'"
	file := leakyFile(t, "a")
	copyTo := func(dir, from, to, prefix string) {
		must(t, os.WriteFile(filepath.Join(dir, to), append([]byte(prefix), read(t, filepath.Join(dir, from))...), 0o600))
	}
	for name, change := range map[string]func(dir string){
		"a copied part": func(dir string) {
			copyTo(dir, "stack_counts/part-000001.parquet", "stack_counts/part-000001 (1).parquet", "")
		},
		"a marked manifest":   func(dir string) { copyTo(dir, "manifest.json", "manifest.json", "\ufeff") },
		"without its stacks":  func(dir string) { must(t, os.RemoveAll(filepath.Join(dir, "stacks"))) },
		"without its symbols": func(dir string) { must(t, os.RemoveAll(filepath.Join(dir, "symbols"))) },
	} {
		t.Run(name, func(t *testing.T) {
			dir := imported(t, file).Dir()
			change(dir)
			contains(t, leaktrace(t, 0, "query", dir, "--format", "csv", "--sql", "\ufeff"+sql).Stdout, "\napp.exe+0x10,600,1\n")
		})
	}
}
