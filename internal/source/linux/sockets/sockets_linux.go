// Package sockets names a process's sockets from the system's tables, without touching the sockets themselves.
package sockets

import (
	"fmt"
	"net"
	"os"
	"strconv"
	"strings"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// Unconnected is the name of a TCP socket that is in no table: it never connected, or its connection has ended.
const Unconnected = "tcp CLOSED"

var tcpStates = []string{"", "ESTABLISHED", "SYN_SENT", "SYN_RECV", "FIN_WAIT1", "FIN_WAIT2", "TIME_WAIT", "CLOSED", "CLOSE_WAIT", "LAST_ACK", "LISTEN", "CLOSING"}

// Network is a network namespace at one moment. It reads each table when that is first needed.
type Network struct {
	dir   string
	read  map[string]bool
	names map[string]string
}

// NetworkOf is the network that a process is in.
func NetworkOf(pid uint32) *Network {
	return &Network{dir: fmt.Sprint("/proc/", pid), read: map[string]bool{}, names: map[string]string{}}
}

// Name gives the peer and the state of the socket that a descriptor's path in /proc leads to. It is empty if that link has changed.
func (n *Network) Name(link, path string) string {
	if name := n.names[link]; name != "" {
		return name
	}
	var text [32]byte
	size, err := unix.Getxattr(path, "system.sockprotoname", text[:])
	if err != nil {
		return ""
	}
	// The kernel calls them TCP, TCPv6, UNIX-STREAM and so on.
	protocol, _, _ := strings.Cut(strings.ToLower(unix.ByteSliceToString(text[:size])), "-")
	protocol = strings.TrimSuffix(protocol, "v6")
	if !n.read[protocol] {
		n.read[protocol] = true
		n.readTable(protocol)
	}
	if name := n.names[link]; name != "" {
		return name
	}
	if now, _ := os.Readlink(path); now != link {
		return ""
	}
	if protocol == "tcp" {
		return Unconnected
	}
	return protocol
}

func (n *Network) readTable(protocol string) {
	files, err := procfs.NewFS(n.dir)
	if err != nil {
		return
	}
	var rows procfs.NetIPSocket
	switch protocol {
	case "tcp":
		if n.isOurs() && n.readByNetlink() == nil {
			return
		}
		v4, _ := files.NetTCP()  //nolint:staticcheck // its successor, netlink, sees only our own network
		v6, _ := files.NetTCP6() //nolint:staticcheck // as above
		rows = procfs.NetIPSocket(append(v4, v6...))
	case "udp":
		v4, _ := files.NetUDP()
		v6, _ := files.NetUDP6()
		rows = procfs.NetIPSocket(append(v4, v6...))
	case "unix":
		if local, err := files.NetUNIX(); err == nil {
			for _, s := range local.Rows {
				n.add(s.Inode, strings.TrimSuffix("unix:"+s.Path, ":")+" "+strings.ToUpper(s.State.String()))
			}
		}
	}
	for _, s := range rows {
		n.addIP(protocol, s.Inode, s.St, endpoint{s.LocalAddr, s.LocalPort}, endpoint{s.RemAddr, s.RemPort})
	}
}

func (n *Network) isOurs() bool {
	theirs, err := os.Readlink(n.dir + "/ns/net")
	ours, _ := os.Readlink("/proc/self/ns/net")
	return err == nil && theirs == ours
}

type endpoint struct {
	host net.IP
	port uint64
}

// addIP names a socket by its peer, or by its own address if it has none.
func (n *Network) addIP(protocol string, inode, state uint64, local, peer endpoint) {
	if peer.port == 0 {
		peer = local
	}
	name := protocol + " " + net.JoinHostPort(peer.host.String(), strconv.FormatUint(peer.port, 10))
	if protocol == "tcp" && state < uint64(len(tcpStates)) {
		name += " " + tcpStates[state]
	}
	n.add(inode, name)
}

func (n *Network) add(inode uint64, name string) { n.names[fmt.Sprintf("socket:[%d]", inode)] = name }
