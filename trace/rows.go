package trace

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"path/filepath"
	"reflect"
	"slices"

	"leaktrace/internal/safe/atomicfile"
	"leaktrace/trace/internal/pq"
)

// Scan calls each with every row of T's table, in the order written. T may name just the columns
// that it needs, as int32, int64, float64, bool, string or a slice of those. The row is reused after the call.
// A table or column that does not exist is an error; one that only an older trace lacks reads as empty.
func Scan[T any, P interface {
	*T
	Table() string
}](r *Reader, each func(*T)) error {
	table := P(new(T)).Table()
	if r == nil || each == nil {
		return fmt.Errorf("scanning %s takes a trace and a function, and one is nil", table)
	}
	if err := r.checkReadable(table, reflect.TypeFor[T]()); err != nil {
		return fmt.Errorf("%s cannot be read into %s: %w", table, reflect.TypeFor[T](), err)
	}
	return scan(r, table, each)
}

func (r *Reader) checkReadable(table string, row reflect.Type) error {
	columns, files := knownColumns(table), r.Files(table)
	if len(columns)+len(files) == 0 {
		return fmt.Errorf("the trace has no such table: %w", fs.ErrNotExist)
	}
	if err := pq.CheckReadable(row, columns); len(files) == 0 || err == nil && columns != nil {
		return err
	}
	// A later release, or a caller of Replace, may have written columns that this one does not know.
	return withFile(files[0], func(file io.ReaderAt, size int64) error {
		stored, err := pq.FileColumns(file, size)
		stored = slices.DeleteFunc(stored, func(c pq.Column) bool {
			return slices.ContainsFunc(columns, func(known pq.Column) bool { return known.Name == c.Name })
		})
		return cmp.Or(err, pq.CheckReadable(row, append(columns, stored...)))
	})
}

func knownColumns(table string) []pq.Column {
	if t := tableNamed(table); t != nil {
		return pq.Columns(t.row)
	}
	return nil
}

func scan[T any](r *Reader, table string, each func(*T)) error {
	scan := func(file io.ReaderAt, size int64) error {
		return pq.Scan(file, size, func(rows []T) error {
			for i := range rows {
				each(&rows[i])
			}
			return nil
		})
	}
	for _, path := range r.Files(table) {
		if err := withFile(path, scan); err != nil {
			return fmt.Errorf("%s cannot be read: %w", path, err)
		}
	}
	for _, data := range r.journal[table] {
		if err := scan(bytes.NewReader(data), int64(len(data))); err != nil {
			return fmt.Errorf("the journal of %s in %s cannot be read: %w", table, r.folder, err)
		}
	}
	return nil
}

// Replace rewrites a derived table as one file, atomically. It copies each row that rows yields.
// T's fields must be exported, and of the types that Scan reads. After an error the table is as it was.
func Replace[T any, P interface {
	*T
	Table() string
}](r *Reader, rows iter.Seq[*T]) error {
	table := P(new(T)).Table()
	if r == nil || rows == nil {
		return fmt.Errorf("replacing %s takes a trace and rows, and one is nil", table)
	}
	if err := r.checkReplaceable(table); err != nil {
		return err
	}
	if err := pq.CheckWritable(reflect.TypeFor[T](), knownColumns(table)); err != nil {
		return fmt.Errorf("%s cannot be stored in %s: %w", reflect.TypeFor[T](), table, err)
	}
	return atomicfile.WriteFile(r.folder.Part(table, 1), func(w io.Writer) error {
		writer := pq.NewEncoder[T](w)
		var batch rowBatch[T]
		for row := range rows {
			if row == nil {
				return fmt.Errorf("a row for %s is nil", table)
			}
			if batch.add(P(row)) < batchRows {
				continue
			}
			if err := batch.write(writer, &r.manifest); err != nil {
				return err
			}
		}
		return errors.Join(batch.write(writer, &r.manifest), writer.Close())
	})
}

func (r *Reader) checkReplaceable(table string) error {
	_, stored := r.parts[table]
	switch known := tableNamed(table); {
	case stored || known != nil && !known.derived:
		return fmt.Errorf("%s is a recorded table, whose parts never change", table)
	case !filepath.IsLocal(table) || r.folder.Table(table) == r.folder.Journal() || r.folder.Table(table) == filepath.Clean(r.Dir()):
		return fmt.Errorf("%q cannot name a table's folder", table)
	}
	return nil
}

// CopyTo stores the recorded tables in dir as a finished trace, with the rows that are still in the journal.
func (r *Reader) CopyTo(ctx context.Context, dir string) error {
	w, err := Create(dir, r.manifest)
	if err != nil {
		return err
	}
	for _, t := range recordedTables {
		if err = errors.Join(t.copy(r, w), context.Cause(ctx)); err != nil {
			break
		}
	}
	return errors.Join(err, w.Close(r.manifest))
}
