//go:build linux

package linux

import (
	"encoding/binary"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"leaktrace/event"
	"leaktrace/internal/source"
	"leaktrace/internal/source/linux/perf"
	"leaktrace/internal/source/linux/unwind"
)

// x/sys generates its numbers from the kernel's headers.
func TestNumbersAreTheKernels(t *testing.T) {
	dir, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "golang.org/x/sys").Output()
	if err != nil {
		t.Fatal(err)
	}
	for name, m := range machines {
		text, err := os.ReadFile(filepath.Join(strings.TrimSpace(string(dir)), "unix", "zsysnum_linux_"+name+".go"))
		if err != nil {
			t.Fatal(err)
		}
		for _, c := range calls {
			want := none
			if match := regexp.MustCompile(`SYS_` + strings.ToUpper(c.name) + ` += (\d+)`).FindSubmatch(text); match != nil {
				want, _ = strconv.Atoi(string(match[1]))
			}
			if got := int(m.number(&c)); got != want {
				t.Errorf("%s on %s is %d, not %d", c.name, name, want, got)
			}
		}
	}
}

type noSystem struct{}

func (noSystem) identify(_ uint32, comm string) (string, string, bool) {
	return comm, comm, comm != "sdk"
}
func (noSystem) lostTrack(uint32, error)                {}
func (noSystem) link(uint32, int32) string              { return "" }
func (noSystem) image(*process, *mapping) *unwind.Image { return nil }

// Scripted records stand in for arm64, where a call's result overwrites its first argument.
func TestDescriptorsThroughAnExecOnEachMachine(t *testing.T) {
	const entry, exit = 1, 2
	for name, m := range machines {
		var got []string
		tracker := newTracker(noSystem{}, m, map[uint16]format{entry: {entry: true}, exit: {}}, 0, func(e event.Event) {
			if d, is := e.(*source.Descriptor); is {
				verb := map[source.DescriptorChange]string{source.Created: "open", source.Duplicated: "copy", source.Closed: "close", source.ClosedByExec: "exec", source.ClosedByExit: "left"}
				got = append(got, strings.TrimSpace(verb[d.Change]+" "+strconv.Itoa(int(d.Number))+" "+d.Type))
			}
		})
		var now int64
		consume := func(r perf.Record) {
			now += 1e6
			r.PID, r.TID, r.Time = 1, 1, now
			tracker.consume(&r)
		}
		words := func(values ...uint64) []byte {
			data, _ := binary.Append(nil, binary.LittleEndian, values)
			return data
		}
		do := func(callName string, result uint64, a ...uint64) {
			c := &calls[slices.IndexFunc(calls, func(c call) bool { return c.name == callName })]
			registers := make([]uint64, 8)
			for i, argument := range a {
				registers[m.arguments[i]] = argument
			}
			if !m.keepsFirst {
				registers[m.arguments[0]] = result
			}
			if c.atEntry(m) {
				consume(perf.Record{Kind: perf.Sample, Tracepoint: words(append([]uint64{entry, uint64(m.number(c))}, a...)...)})
			}
			if c.atExit() {
				consume(perf.Record{Kind: perf.Sample, Tracepoint: words(exit, uint64(m.number(c)), result), Registers: words(registers...)})
			}
		}
		do("epoll_create1", 3, cloExec)
		do("dup", 4, 3)
		do("socket", 5, 2, 1)
		do("dup3", 5, 4, 5, 0)
		do("fcntl", 0, 4, setFD, 1)
		consume(perf.Record{Kind: perf.Comm, Exec: true, Name: "next"})
		consume(perf.Record{Kind: perf.Comm, Exec: true, Name: "sdk"})
		do("socket", 6, 2, 1)
		const want = "open 3 Epoll, copy 4 Epoll, open 5 Socket, close 5, copy 5 Epoll, exec 3, exec 4, left 5"
		if strings.Join(got, ", ") != want {
			t.Errorf("%s: %q", name, got)
		}
	}
}
