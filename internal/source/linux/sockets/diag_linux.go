package sockets

import (
	"encoding/binary"
	"errors"
	"net"
	"syscall"

	"golang.org/x/sys/unix"
)

// These are sock_diag(7)'s inet_diag_req_v2 and inet_diag_msg.
type (
	request struct {
		Header           unix.NlMsghdr
		Family, Protocol uint8
		_                [2]byte
		States           uint32
		_                [48]byte
	}
	answer struct {
		Family, State       uint8
		_                   [2]byte
		LocalPort, PeerPort [2]byte
		Local, Peer         [16]byte
		_                   [28]byte
		Inode               uint32
	}
)

var errRefused = errors.New("the kernel has no sock_diag for TCP")

// readByNetlink leaves out the connections in TIME_WAIT, which have no descriptor, and are most of /proc/net/tcp on a busy machine.
func (n *Network) readByNetlink() error {
	const timeWait = 6
	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, unix.NETLINK_SOCK_DIAG)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	for _, family := range []uint8{unix.AF_INET, unix.AF_INET6} {
		r := request{Family: family, Protocol: unix.IPPROTO_TCP, States: ^uint32(1 << timeWait)}
		r.Header = unix.NlMsghdr{Len: uint32(binary.Size(r)), Type: unix.SOCK_DIAG_BY_FAMILY, Flags: unix.NLM_F_REQUEST | unix.NLM_F_DUMP}
		message, _ := binary.Append(nil, binary.NativeEndian, r) // its size is fixed
		if _, err := unix.Write(fd, message); err != nil {
			return err
		}
		if err := n.readAnswers(fd); err != nil {
			return err
		}
	}
	return nil
}

func (n *Network) readAnswers(fd int) error {
	for buffer := make([]byte, 32<<10); ; {
		size, err := unix.Read(fd, buffer)
		if err != nil {
			return err
		}
		messages, err := syscall.ParseNetlinkMessage(buffer[:size])
		if err != nil {
			return err
		}
		for _, m := range messages {
			// The last message has a negative error number if the dump failed.
			if m.Header.Type == unix.NLMSG_DONE && (len(m.Data) < 4 || binary.NativeEndian.Uint32(m.Data) == 0) {
				return nil
			}
			var a answer
			if _, err := binary.Decode(m.Data, binary.NativeEndian, &a); err != nil || m.Header.Type != unix.SOCK_DIAG_BY_FAMILY {
				return errRefused
			}
			n.addIP("tcp", uint64(a.Inode), uint64(a.State), a.endpoint(a.Local, a.LocalPort), a.endpoint(a.Peer, a.PeerPort))
		}
	}
}

func (a *answer) endpoint(host [16]byte, port [2]byte) endpoint {
	e := endpoint{host[:], uint64(binary.BigEndian.Uint16(port[:]))}
	if a.Family == unix.AF_INET {
		e.host = e.host[:net.IPv4len]
	}
	return e
}
