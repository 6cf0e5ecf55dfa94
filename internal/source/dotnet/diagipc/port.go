package diagipc

import (
	"cmp"
	"context"
	"io"
	"net"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"leaktrace/event"
	"leaktrace/internal/proc"
)

// Port is an address that starting runtimes connect to. Each then waits, before
// it runs any managed code, until it is resumed; it waits even if nobody listens.
type Port struct {
	listener net.Listener
	arrived  func(*Runtime)
	ctx      context.Context
	cancel   context.CancelFunc
	tasks    sync.WaitGroup

	mu      sync.Mutex
	callers map[identity]*caller
}

// cookie identifies a runtime across its connections.
type cookie [16]byte

// identity has the pid too, so that no process can speak for another.
type identity struct {
	cookie
	pid event.PID
}

// caller is a runtime that keeps one connection open, and makes another whenever that one is used.
type caller struct {
	conns chan net.Conn
	// ctx ends with the process or the port.
	ctx context.Context
}

// PortVariable is the environment entry that sends runtimes to address, as well as to any port already set.
func PortVariable(address string) string {
	if others := os.Getenv(portsVariable); others != "" {
		address += ";" + others
	}
	return portsVariable + "=" + address
}

const portsVariable = "DOTNET_DiagnosticPorts"

// Children lists the processes, started no earlier than since, that have inherited the PortVariable of address.
func Children(address string, since time.Duration) []event.PID {
	pids, _ := proc.All()
	return slices.DeleteFunc(pids, func(pid event.PID) bool {
		return proc.Started(pid) < since || !strings.Contains(proc.Getenv(pid, portsVariable), address)
	})
}

// OtherSuspenders lists the inherited settings under which a runtime also waits for another tool to resume it.
func OtherSuspenders() (settings []string) {
	for port := range strings.SplitSeq(os.Getenv(portsVariable), ";") {
		options := strings.Split(strings.ToLower(port), ",")
		if options[0] != "" && !slices.Contains(options[1:], "nosuspend") && !slices.Contains(options[1:], "listen") {
			settings = append(settings, portsVariable+"="+port)
		}
	}
	if os.Getenv("DOTNET_DefaultDiagnosticPortSuspend") == "1" {
		settings = append(settings, "DOTNET_DefaultDiagnosticPortSuspend=1")
	}
	return settings
}

// Listen calls arrived, on a goroutine of its own, for each runtime that connects to an address from NewAddress.
func Listen(address string, arrived func(*Runtime)) (*Port, error) {
	listener, err := listen(address)
	if err != nil {
		return nil, err
	}
	p := &Port{listener: listener, arrived: arrived, callers: map[identity]*caller{}}
	p.ctx, p.cancel = context.WithCancel(context.Background())
	p.tasks.Go(func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			p.tasks.Go(func() { p.greet(conn) })
		}
	})
	return p, nil
}

// Close waits for the calls of arrived. Sessions go on, but no further command can be sent.
func (p *Port) Close() {
	p.cancel()
	p.listener.Close()
	p.tasks.Wait()
}

func (p *Port) greet(conn net.Conn) {
	const greeting = "ADVR_V1\x00"
	var b [len(greeting) + len(cookie{}) + 8 + 2]byte
	detach := context.AfterFunc(p.ctx, func() { conn.Close() })
	_, err := io.ReadFull(conn, b[:])
	if !detach() || err != nil || string(b[:len(greeting)]) != greeting {
		conn.Close()
		return
	}
	id := cookie(b[len(greeting):])
	// A runtime announces its pid in its own namespace, so the system's word comes first.
	pid := cmp.Or(peerOf(conn), event.PID(le.Uint64(b[len(greeting)+len(id):])))
	c := p.callerFor(id, pid)
	select {
	case c.conns <- conn:
	case <-c.ctx.Done():
		conn.Close()
	}
}

func (p *Port) callerFor(id cookie, pid event.PID) *caller {
	p.mu.Lock()
	defer p.mu.Unlock()
	key := identity{id, pid}
	if c, ok := p.callers[key]; ok {
		return c
	}
	ctx, cancel := context.WithCancel(p.ctx)
	c := &caller{make(chan net.Conn), ctx}
	p.callers[key] = c
	p.tasks.Go(func() { p.arrived(&Runtime{pid, c.connect}) })
	p.tasks.Go(func() {
		defer cancel()
		waitForExit(ctx, pid)
		p.mu.Lock()
		defer p.mu.Unlock()
		delete(p.callers, key)
	})
	return c
}

func (c *caller) connect(ctx context.Context) (net.Conn, error) {
	select {
	case conn := <-c.conns:
		return conn, nil
	case <-c.ctx.Done():
		return nil, ErrNoRuntime
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

func waitForExit(ctx context.Context, pid event.PID) {
	for proc.Alive(pid) {
		select {
		case <-ctx.Done():
			return
		case <-time.After(time.Second):
		}
	}
}
