//go:build cgo && (linux || darwin) && (amd64 || arm64)

package query

import (
	"context"
	"database/sql"

	_ "github.com/duckdb/duckdb-go/v2" // registers the driver
)

// DefaultEngine returns the DuckDB that is linked into this build.
func DefaultEngine() (Engine, error) { return embedded, nil }

func embedded(ctx context.Context, _ string, statements []string) error {
	db, err := sql.Open("duckdb", "")
	if err != nil {
		return err
	}
	defer db.Close()
	// Temporary views belong to one connection.
	conn, err := db.Conn(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	for _, statement := range statements {
		if _, err := conn.ExecContext(ctx, statement); err != nil {
			return err
		}
	}
	return nil
}
