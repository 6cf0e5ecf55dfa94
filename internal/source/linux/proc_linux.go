package linux

import (
	"fmt"
	"net"
	"os"
	"regexp"
	"strconv"
	"strings"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"leaktrace/event"
	"leaktrace/internal/proc"
	"leaktrace/internal/source/linux/perf"
)

// These functions take a process that has gone, or that hides its details, as having none.

func procPath(pid uint32, name string) string { return "/proc/" + strconv.Itoa(int(pid)) + "/" + name }

// numbersIn lists a folder of /proc whose entries are numbers.
func numbersIn(dir string) (numbers []int, err error) {
	folder, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	defer folder.Close()
	names, err := folder.Readdirnames(-1)
	for _, name := range names {
		if n, err := strconv.Atoi(name); err == nil {
			numbers = append(numbers, n)
		}
	}
	return numbers, err
}

func linkOf(pid uint32, number int32) string {
	link, _ := os.Readlink(procPath(pid, "fd/"+strconv.Itoa(int(number))))
	return link
}

var flagsLine = regexp.MustCompile(`(?m)^flags:\s*(\d+)`)

func entryOf(pid uint32, number int32) entry {
	e := entry{link: linkOf(pid, number)}
	info, _ := os.ReadFile(procPath(pid, "fdinfo/"+strconv.Itoa(int(number))))
	if m := flagsLine.FindSubmatch(info); m != nil {
		flags, _ := strconv.ParseUint(string(m[1]), 8, 64)
		e.closeOnExec = flags&cloExec != 0
	}
	return e
}

// takeList reads the details only of what the table lacks. It returns nil if it may not look.
func takeList(p *process) *list {
	l := &list{began: perf.Now(), entries: map[int32]entry{}}
	numbers, err := numbersIn(procPath(p.pid, "fd"))
	// A process on its way out shows an empty table.
	if len(numbers) == 0 || err != nil {
		if l.gone, l.ended = !proc.Alive(event.PID(p.pid)), perf.Now(); !l.gone {
			return nil
		}
	}
	for _, n := range numbers {
		if l.entries[int32(n)] = (entry{}); p.descriptors[int32(n)] == nil {
			l.entries[int32(n)] = entryOf(p.pid, int32(n))
		}
	}
	l.ended = perf.Now()
	return l
}

// hasSockets is true if any of a list's descriptors is one.
func (l *list) hasSockets(p *process) bool {
	for number, e := range l.entries {
		if d := p.descriptors[number]; strings.HasPrefix(e.link, "socket:") || d != nil && d.typeName == "Socket" {
			return true
		}
	}
	return false
}

var tcpStates = []string{"", "ESTABLISHED", "SYN_SENT", "SYN_RECV", "FIN_WAIT1", "FIN_WAIT2", "TIME_WAIT", "CLOSED", "CLOSE_WAIT", "LAST_ACK", "LISTEN", "CLOSING"}

// socketsOf names the sockets of a process's network by their peers, or by their own addresses if they have none.
func socketsOf(pid uint32) map[string]string {
	names := map[string]string{}
	network, err := procfs.NewFS(procPath(pid, ""))
	if err != nil {
		return nil
	}
	add := func(inode uint64, name string) { names[fmt.Sprintf("socket:[%d]", inode)] = name }
	tcp4, _ := network.NetTCP()  //nolint:staticcheck // its successor, netlink, would have to enter the target's network
	tcp6, _ := network.NetTCP6() //nolint:staticcheck // as above
	udp4, _ := network.NetUDP()
	udp6, _ := network.NetUDP6()
	for protocol, sockets := range map[string]procfs.NetIPSocket{"tcp": procfs.NetIPSocket(append(tcp4, tcp6...)), "udp": procfs.NetIPSocket(append(udp4, udp6...))} {
		for _, s := range sockets {
			host, port := s.RemAddr, s.RemPort
			if port == 0 {
				host, port = s.LocalAddr, s.LocalPort
			}
			name := protocol + " " + net.JoinHostPort(host.String(), fmt.Sprint(port))
			if protocol == "tcp" && s.St < uint64(len(tcpStates)) {
				name += " " + tcpStates[s.St]
			}
			add(s.Inode, name)
		}
	}
	if local, err := network.NetUNIX(); err == nil {
		for _, s := range local.Rows {
			add(s.Inode, strings.TrimSuffix("unix:"+s.Path, ":")+" "+strings.ToUpper(s.State.String()))
		}
	}
	return names
}

func mappingsOf(pid uint32) (mappings []mapping) {
	p, err := procfs.NewProc(int(pid))
	if err != nil {
		return nil
	}
	all, _ := p.ProcMaps()
	for _, m := range all {
		if m.Perms.Execute {
			// A perf record has the device's two halves side by side.
			device := uint64(unix.Major(m.Dev)) | uint64(unix.Minor(m.Dev))<<32
			mappings = append(mappings, mapping{start: uint64(m.StartAddr), end: uint64(m.EndAddr), offset: uint64(m.Offset), device: device, inode: m.Inode, path: m.Pathname})
		}
	}
	return mappings
}

// childrenByParent maps each process to those that it has started and that still run.
func childrenByParent() map[uint32][]uint32 {
	children := map[uint32][]uint32{}
	all, _ := procfs.AllProcs()
	for _, p := range all {
		if stat, err := p.Stat(); err == nil && stat.State != "Z" {
			children[uint32(stat.PPID)] = append(children[uint32(stat.PPID)], uint32(p.PID))
		}
	}
	return children
}
