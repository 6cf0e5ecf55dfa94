package query

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// Engine runs statements, in order, in one new in-memory DuckDB. It may keep files in scratch.
// Results leave through files, so every engine gives the same text for the same value.
type Engine func(ctx context.Context, scratch string, statements []string) error

// Program returns the engine that runs the duckdb program on PATH.
func Program() (Engine, error) {
	path, err := exec.LookPath("duckdb")
	if err != nil {
		return nil, errors.New("this build of leaktrace runs SQL with the duckdb program, which is not on PATH: " +
			"install it with `winget install DuckDB.cli` or `brew install duckdb`, or from https://duckdb.org/install")
	}
	return func(ctx context.Context, scratch string, statements []string) error {
		// Naming a start-up file keeps the program from running ~/.duckdbrc.
		startup := filepath.Join(scratch, "startup.sql")
		if err := os.WriteFile(startup, nil, 0o600); err != nil {
			return err
		}
		cmd := exec.CommandContext(ctx, path, "-init", startup, "-batch", "-bail")
		// The program takes a line that starts with a dot for a command of its own, hence the space.
		cmd.Stdin = strings.NewReader(" " + strings.Join(statements, ";\n ") + ";\n")
		var stderr bytes.Buffer
		cmd.Stderr = &stderr
		switch err := cmd.Run(); {
		case err == nil:
			return nil
		case stderr.Len() > 0:
			return errors.New(strings.TrimSpace(stderr.String()))
		default:
			return fmt.Errorf("%s: %w", path, err)
		}
	}, nil
}
