//go:build !linux

package diagipc

import (
	"net"

	"leaktrace/event"
)

func callerOf(_ net.Conn, announced event.PID) event.PID { return announced }
