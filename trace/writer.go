package trace

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"reflect"
	"sync/atomic"

	"github.com/gofrs/flock"
	"github.com/google/uuid"

	"leaktrace/internal/safe/private"
	"leaktrace/trace/internal/layout"
)

const (
	batchRows = 1024
	// queuedJobs bounds the batches waiting for the encoder. Past it, Append waits.
	queuedJobs = 16
)

// Writer stores a trace. It encodes on a goroutine of its own; its methods are for one goroutine at a time.
// After an error, such as a full disk, it drops all rows and the trace stays as of the last checkpoint.
type Writer struct {
	journal *journal
	lock    *flock.Flock
	tables  map[reflect.Type]*tableQueue
	last    *tableQueue
	jobs    chan func() error
	done    chan struct{}
	// err is the failure that stopped the writer. misuse is the first call that was refused, which stops nothing.
	err, misuse atomic.Pointer[error]
	closed      bool
}

// tableQueue is the caller's side of one table.
type tableQueue struct {
	tableType
	pointer reflect.Type
	filling batch
	spare   chan batch
}

// Create starts a trace in dir, which must be empty or absent. It gives the trace an ID if m has none.
func Create(dir string, m Manifest) (*Writer, error) {
	folder := layout.Folder(dir)
	if err := private.NewFolder(dir); err != nil {
		return nil, err
	}
	if err := os.Mkdir(folder.Journal(), 0o700); err != nil {
		return nil, err
	}
	lock := flock.New(folder.Lock())
	if err := lock.Lock(); err != nil {
		return nil, err
	}
	if m.ID == "" {
		m.ID = uuid.NewString()
	}
	m.FormatVersion, m.Checkpoint, m.Parts, m.Complete = FormatVersion, 0, nil, false
	if err := writeManifest(folder, m); err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	w := &Writer{
		journal: newJournal(folder, m), lock: lock, tables: map[reflect.Type]*tableQueue{},
		jobs: make(chan func() error, queuedJobs), done: make(chan struct{}),
	}
	for _, t := range recordedTables {
		w.last = &tableQueue{tableType: t, pointer: reflect.PointerTo(t.row), spare: make(chan batch, queuedJobs+1)}
		w.tables[w.last.pointer] = w.last
	}
	go w.encode()
	return w, nil
}

func (w *Writer) encode() {
	defer close(w.done)
	for job := range w.jobs {
		if w.err.Load() == nil {
			w.fail(job())
		}
	}
	w.journal.abandon()
}

func (w *Writer) fail(err error) {
	if err != nil {
		err = fmt.Errorf("writing the trace: %w", err)
		w.err.CompareAndSwap(nil, &err)
	}
}

func (w *Writer) refuse(err error) { w.misuse.CompareAndSwap(nil, &err) }

var errNotOpen = errors.New("the trace's Writer has been closed, or did not come from Create")

func (w *Writer) open() bool {
	if w.closed || w.jobs == nil {
		w.refuse(errNotOpen)
		return false
	}
	return true
}

// Err returns the error that stopped the writer, or else the first call that it refused. It may be called from any goroutine.
func (w *Writer) Err() error {
	if err := cmp.Or(w.err.Load(), w.misuse.Load()); err != nil {
		return *err
	}
	return nil
}

// Append adds a row, which must come from a correlate.Correlator. It copies the row, and keeps any slice in it.
// Any other row is refused: Err and Close report that, and the rest are still stored.
func (w *Writer) Append(row Row) { w.append(row, false) }

func (w *Writer) append(row Row, provisional bool) {
	if !w.open() {
		return
	}
	q := w.last
	if kind := reflect.TypeOf(row); kind != q.pointer {
		if q = w.tables[kind]; q == nil {
			w.refuse(fmt.Errorf("a %T is not a recorded table's row: Append takes only the rows of a correlate.Correlator", row))
			return
		}
		w.last = q
	}
	if reflect.ValueOf(row).IsNil() {
		w.refuse(fmt.Errorf("a row for %s is nil", q.name))
		return
	}
	if q.filling == nil {
		select {
		case q.filling = <-q.spare:
		default:
			q.filling = q.newBatch()
		}
	}
	if q.filling.add(row) == batchRows {
		w.send(q, provisional)
	}
}

func (w *Writer) send(q *tableQueue, provisional bool) {
	rows := q.filling
	q.filling = nil
	w.jobs <- func() error {
		err := w.journal.write(q.name, rows, provisional)
		select {
		case q.spare <- rows:
		default:
		}
		return err
	}
}

func (w *Writer) sendAll(provisional bool) {
	for _, q := range w.tables {
		if q.filling != nil {
			w.send(q, provisional)
		}
	}
}

// Checkpoint makes the rows so far survive a crash, without waiting for the disk. The rows that
// provisional adds stand only until the next checkpoint: they are what ending now would add.
// Of m, the ID and Start stay as created, and Complete stays false.
func (w *Writer) Checkpoint(m Manifest, provisional func(add func(Row))) {
	if !w.open() {
		return
	}
	w.sendAll(false)
	if provisional != nil {
		provisional(func(row Row) { w.append(row, true) })
	}
	w.sendAll(true)
	m.Complete = false
	w.jobs <- func() error { return w.journal.commit(m, false) }
	w.jobs <- w.journal.closeDueParts
}

// Close turns the journal into parts and stores the final manifest.
func (w *Writer) Close(m Manifest) error {
	if !w.open() {
		return errNotOpen
	}
	w.closed, m.Complete = true, m.Complete && w.Err() == nil
	w.sendAll(false)
	w.jobs <- func() error { return w.journal.commit(m, true) }
	close(w.jobs)
	<-w.done
	if err := w.err.Load(); err != nil {
		return errors.Join(*err, w.lock.Close())
	}
	w.fail(finish(w.journal.folder, w.lock))
	return w.Err()
}
