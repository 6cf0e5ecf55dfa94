//go:build linux

// Package linux follows the descriptors and threads of chosen processes, from their system calls and from /proc.
package linux

import (
	"encoding/binary"
	"runtime"
	"strings"

	"leaktrace/internal/source/linux/unwind"
)

// effect is what a system call does to its process.
type effect uint8

const (
	opens     effect = iota + 1 // returns a descriptor
	opensPair                   // stores two where an argument points
	copies                      // returns a copy of its first argument
	controls                    // fcntl and ioctl
	starts                      // a thread or a process
	closes
	closesRange
	unmaps
	endsThread // its own
	endsAll
)

// call describes a system call.
type call struct {
	name string
	// amd64 and arm64 are its numbers. arm64 lacks the old calls.
	amd64, arm64 int32
	effect
	typeName string
	// A descriptor closes on exec if the argument at flags has the bit closeOnExec.
	flags       int
	closeOnExec uint64
	// pair is the argument that points to where two descriptors go.
	pair int
}

// These are the same on both machines.
const (
	none            = -1
	cloExec         = 0o2000000
	standardStreams = 3
	// always stands for calls whose descriptors close on exec whatever their arguments, or nearly always.
	always = ^uint64(0)

	dupFD, setFD, dupFDCloExec = 0, 2, 1030
	clearCloExec, setCloExec   = 0x5450, 0x5451
	openTerminalPeer           = 0x5441
	rangeCloExec               = 4
)

var calls = []call{
	{"open", 2, none, opens, "File", 1, cloExec, 0},
	{"creat", 85, none, opens, "File", 0, 0, 0},
	{"openat", 257, 56, opens, "File", 2, cloExec, 0},
	{"openat2", 437, 437, opens, "File", 0, always, 0},
	{"socket", 41, 198, opens, "Socket", 1, cloExec, 0},
	{"accept", 43, 202, opens, "Socket", 0, 0, 0},
	{"accept4", 288, 242, opens, "Socket", 3, cloExec, 0},
	{"socketpair", 53, 199, opensPair, "Socket", 1, cloExec, 3},
	{"pipe", 22, none, opensPair, "Pipe", 0, 0, 0},
	{"pipe2", 293, 59, opensPair, "Pipe", 1, cloExec, 0},
	{"eventfd", 284, none, opens, "Eventfd", 0, 0, 0},
	{"eventfd2", 290, 19, opens, "Eventfd", 1, cloExec, 0},
	{"epoll_create", 213, none, opens, "Epoll", 0, 0, 0},
	{"epoll_create1", 291, 20, opens, "Epoll", 0, cloExec, 0},
	{"inotify_init", 253, none, opens, "Inotify", 0, 0, 0},
	{"inotify_init1", 294, 26, opens, "Inotify", 0, cloExec, 0},
	{"timerfd_create", 283, 85, opens, "Timerfd", 1, cloExec, 0},
	{"signalfd", 282, none, opens, "Signalfd", 0, 0, 0},
	{"signalfd4", 289, 74, opens, "Signalfd", 3, cloExec, 0},
	{"memfd_create", 319, 279, opens, "Memfd", 1, 1, 0},
	{"pidfd_open", 434, 434, opens, "Pidfd", 0, always, 0},
	{"io_uring_setup", 425, 425, opens, "Io_uring", 0, always, 0},
	{"mq_open", 240, 180, opens, "File", 0, always, 0},
	{"open_by_handle_at", 304, 265, opens, "File", 2, cloExec, 0},
	{"fanotify_init", 300, 262, opens, "Fanotify", 0, 1, 0},
	{"userfaultfd", 323, 282, opens, "Userfaultfd", 0, cloExec, 0},
	{"perf_event_open", 298, 241, opens, "Perf_event", 0, always, 0},
	{"bpf", 321, 280, opens, "Bpf", 0, always, 0},
	// Only /proc can say what this one has fetched.
	{"pidfd_getfd", 438, 438, opens, "", 0, always, 0},
	{"dup", 32, 23, copies, "", 0, 0, 0},
	{"dup2", 33, none, copies, "", 0, 0, 0},
	{"dup3", 292, 24, copies, "", 2, cloExec, 0},
	{"fcntl", 72, 25, controls, "", 0, 0, 0},
	{"ioctl", 16, 29, controls, "", 0, 0, 0},
	{"close", 3, 57, closes, "", 0, 0, 0},
	{"close_range", 436, 436, closesRange, "", 0, 0, 0},
	{"clone", 56, 220, starts, "", 0, 0, 0},
	{"clone3", 435, 435, starts, "", 0, 0, 0},
	{"fork", 57, none, starts, "", 0, 0, 0},
	{"vfork", 58, none, starts, "", 0, 0, 0},
	{"munmap", 11, 215, unmaps, "", 0, 0, 0},
	{"exit", 60, 93, endsThread, "", 0, 0, 0},
	{"exit_group", 231, 94, endsAll, "", 0, 0, 0},
}

// machine is what differs between processors.
type machine struct {
	number func(*call) int32
	// mask picks the registers to sample, which arrive in the order of its bits. The rest are places among those.
	mask             uint64
	pc, sp, fp, link int
	arguments        [4]int
	// keepsFirst is true if a call's result leaves its first argument's register alone.
	keepsFirst bool
}

var machines = map[string]*machine{
	// dx, si, di, bp, sp, ip and r10
	"amd64": {number: func(c *call) int32 { return c.amd64 }, mask: 0x1f8 | 1<<18, pc: 5, sp: 4, fp: 3, link: 2, arguments: [4]int{2, 1, 0, 6}, keepsFirst: true},
	// x0 to x3, x29, lr, sp and pc
	"arm64": {number: func(c *call) int32 { return c.arm64 }, mask: 0xf | 0xf<<29, pc: 7, sp: 6, fp: 4, link: 5, arguments: [4]int{0, 1, 2, 3}},
}

// native is nil on any other processor.
var native = machines[runtime.GOARCH]

func word(data []byte, index int) uint64 {
	if len(data) < 8*index+8 {
		return 0
	}
	return binary.LittleEndian.Uint64(data[8*index:])
}

func (m *machine) registers(sampled []byte) unwind.Registers {
	return unwind.Registers{
		PC: word(sampled, m.pc), SP: word(sampled, m.sp), FP: word(sampled, m.fp), Link: word(sampled, m.link), CallsPush: m.keepsFirst,
	}
}

// atExit is true if the call's result matters. An open is taken there, and a close at its entry, since
// a number is free for another thread before close returns.
func (c *call) atExit() bool { return c.effect <= controls || strings.HasPrefix(c.name, "clone") }

// atEntry is true if the call acts there, or has a first argument that is needed and that the exit would not show.
func (c *call) atEntry(m *machine) bool {
	needsFirst := c.effect == copies || c.effect == opensPair && c.pair == 0 || c.flags == 0 && c.closeOnExec != 0 && c.closeOnExec != always
	return c.effect >= controls || needsFirst && !m.keepsFirst
}

// leastResult spares the copying of a stack where no descriptor was made. Most results of fcntl, ioctl and bpf are 0, or small flags.
func (c *call) leastResult() int {
	switch {
	case c.effect == controls || c.name == "bpf":
		return standardStreams
	case c.effect == starts:
		return 1
	}
	return 0
}
