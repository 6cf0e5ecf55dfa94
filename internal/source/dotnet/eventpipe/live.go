package eventpipe

import (
	"errors"
	"net"
	"time"

	"leaktrace/event"
)

// quietTime is ten times the interval at which the runtime writes its batches.
const quietTime = time.Second

// NewLiveStream is NewStream for a session's connection. The events get pid, since
// the one that a process in a container knows itself by means nothing outside.
func NewLiveStream(conn net.Conn, pid event.PID) (*Stream, error) {
	reader := &liveReader{conn: conn, onQuiet: func() {}}
	s, err := NewStream(reader)
	if err != nil {
		return nil, err
	}
	s.header.pid, s.record.PID = pid, pid
	// Only the next batch would release the last one, and an idle process sends none.
	reader.onQuiet = s.flush
	return s, nil
}

type liveReader struct {
	conn    net.Conn
	onQuiet func()
}

func (r *liveReader) Read(b []byte) (int, error) {
	for {
		// If the connection is closed, Read says so too.
		_ = r.conn.SetReadDeadline(time.Now().Add(quietTime))
		n, err := r.conn.Read(b)
		if failure, ok := errors.AsType[net.Error](err); !ok || !failure.Timeout() {
			return n, err
		}
		if n > 0 {
			return n, nil
		}
		r.onQuiet()
	}
}
