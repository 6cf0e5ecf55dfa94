//go:build !(cgo && (linux || darwin) && (amd64 || arm64))

package query

// DefaultEngine returns the duckdb program, since this build has no DuckDB linked in.
func DefaultEngine() (Engine, error) { return Program() }
