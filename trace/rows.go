package trace

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"

	"leaktrace/trace/internal/layout"
	"leaktrace/trace/internal/pq"
)

// Scan calls each with every row of T's table, in the order written. T may name just the columns
// that it needs, as int32, int64, bool, string or a slice of those. The row is reused after the call.
func Scan[T any, P interface {
	*T
	Table() string
}](r *Reader, each func(*T)) error {
	return scan(r, P(new(T)).Table(), each)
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
func Replace[T any, P interface {
	*T
	Table() string
}](r *Reader, rows iter.Seq[*T]) error {
	table := P(new(T)).Table()
	if _, recorded := r.parts[table]; recorded {
		return fmt.Errorf("%s is a recorded table, whose parts never change", table)
	}
	return layout.WriteFile(r.folder.Part(table, 1), func(w io.Writer) error {
		writer := pq.NewEncoder[T](w)
		var batch rowBatch[T]
		for row := range rows {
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
