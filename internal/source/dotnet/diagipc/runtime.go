package diagipc

import (
	"context"
	"errors"
	"net"

	"leaktrace/event"
)

// ErrNoRuntime means that a process has no diagnostics server.
var ErrNoRuntime = errors.New("no .NET runtime is listening")

// ErrHidden means that a process does not show where its diagnostics server would be, so it may have none.
var ErrHidden = errors.New("its environment cannot be read")

// Runtime is the diagnostics server of one process.
type Runtime struct {
	PID event.PID
	// connect gives a connection, which is good for one command.
	connect func(context.Context) (net.Conn, error)
}

// send returns the command's connection, still open, with the reply.
func (r *Runtime) send(ctx context.Context, c command, payload []byte) (net.Conn, []byte, error) {
	conn, err := r.connect(ctx)
	if err != nil {
		return nil, nil, err
	}
	detach := context.AfterFunc(ctx, func() { conn.Close() })
	reply, err := exchange(conn, c, payload)
	if !detach() {
		err = context.Cause(ctx)
	}
	if err != nil {
		conn.Close()
		return nil, nil, err
	}
	return conn, reply, nil
}

func (r *Runtime) call(ctx context.Context, c command, payload []byte) error {
	conn, _, err := r.send(ctx, c, payload)
	if err == nil {
		conn.Close()
	}
	return err
}

// Resume lets a runtime that waits at a Port start. It does nothing to one that is running.
func (r *Runtime) Resume(ctx context.Context) error {
	return r.call(ctx, resumeRuntime, nil)
}

// Provider selects events.
type Provider struct {
	Name     string
	Keywords uint64
	Level    uint32
}

// Tracing describes a Session.
type Tracing struct {
	Providers []Provider
	// BufferMiB is the most that the process holds for a slow reader before it drops events.
	BufferMiB uint32
	// Rundown ends the session with a list of the process's methods and modules.
	Rundown bool
}

// Session is a connection that carries a nettrace stream. Closing it ends the session too, without a rundown.
type Session struct {
	net.Conn
	runtime *Runtime
	id      []byte
}

// Trace starts a session. A suspended runtime writes nothing until it is resumed.
func (r *Runtime) Trace(ctx context.Context, t Tracing) (*Session, error) {
	const nettrace = 1
	var rundown byte
	if t.Rundown {
		rundown = 1
	}
	request := append(le.AppendUint32(le.AppendUint32(nil, t.BufferMiB), nettrace), rundown)
	request = le.AppendUint32(request, uint32(len(t.Providers)))
	for _, p := range t.Providers {
		request = appendText(le.AppendUint32(le.AppendUint64(request, p.Keywords), p.Level), p.Name)
		request = le.AppendUint32(request, 0) // no arguments
	}
	conn, id, err := r.send(ctx, collectTracing2, request)
	if err != nil {
		return nil, err
	}
	return &Session{conn, r, id}, nil
}

// Stop asks the runtime to end the stream. It returns only once the stream has been read, so someone must be reading.
func (s *Session) Stop(ctx context.Context) error {
	return s.runtime.call(ctx, stopTracing, s.id)
}
