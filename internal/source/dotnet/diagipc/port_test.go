package diagipc

import (
	"errors"
	"io"
	"os"
	"testing"

	"leaktrace/event"
)

// answerOne plays a runtime: it connects to the port, takes one command and reports success.
func answerOne(t *testing.T, address string) (received command) {
	conn, err := dial(t.Context(), address, event.PID(os.Getpid()))
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	_, greetErr := conn.Write(append(le.AppendUint64([]byte("ADVR_V1\x00sixteen of these"), uint64(os.Getpid())), 0, 0))
	request := make([]byte, headerSize)
	_, readErr := io.ReadFull(conn, request)
	_, replyErr := io.WriteString(conn, magic+"\x18\x00\xff\x00\x00\x00\x00\x00\x00\x00")
	if err := errors.Join(greetErr, readErr, replyErr); err != nil {
		t.Fatal(err)
	}
	_, _ = io.Copy(io.Discard, conn) // until the reply has been read
	return command{request[len(magic)+2], request[len(magic)+3]}
}

func TestPortUsesOneConnectionForEachCommand(t *testing.T) {
	address, err := NewAddress()
	if err != nil {
		t.Fatal(err)
	}
	defer RemoveAddress(address)
	var arrivals []event.PID
	port, err := Listen(address, func(r *Runtime) {
		arrivals = append(arrivals, r.PID)
		if err := errors.Join(r.Resume(t.Context()), r.Resume(t.Context())); err != nil {
			t.Error(err)
		}
	})
	if err != nil {
		t.Fatal(err)
	}
	first, second := answerOne(t, address), answerOne(t, address)
	port.Close()
	if first != resumeRuntime || second != resumeRuntime || len(arrivals) != 1 || int(arrivals[0]) != os.Getpid() {
		t.Errorf("commands %v and %v, arrivals %v", first, second, arrivals)
	}
}

func TestFindInAProcessWithoutARuntime(t *testing.T) {
	self := event.PID(os.Getpid())
	if _, err := Find(self); !errors.Is(err, ErrNoRuntime) {
		t.Errorf("got %v", err)
	}
}
