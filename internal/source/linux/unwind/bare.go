package unwind

import (
	"debug/elf"
	"io"
	"sort"
)

// Code without a table is unwound by following it from the return address to a return, and noting what it
// does to the stack on the way. Unlike a search of the stack, that cannot be misled by the remains of earlier calls.

// stretch is some code, and its address.
type stretch struct {
	from uint64
	code []byte
}

const (
	// mostBareBytes bounds the code that is kept of one file, and mostSteps the instructions that are followed from one address.
	mostBareBytes, mostSteps = 32 << 20, 4096
	// leastBareBytes is more than the padding between functions. glibc's clone has a little less, and is left to leafRule.
	leastBareBytes = 64
)

func (m *Image) findBareCode(file io.ReaderAt) {
	room := uint64(mostBareBytes)
	for _, s := range m.segments {
		add := func(from, to uint64) {
			if to = min(to, s.Vaddr+s.Filesz); to < from+leastBareBytes || to-from > room {
				return
			}
			code := make([]byte, to-from)
			if _, err := file.ReadAt(code, int64(s.Off+from-s.Vaddr)); err == nil {
				m.bare, room = append(m.bare, stretch{from, code}), room-(to-from)
			}
		}
		from := s.Vaddr
		for _, entry := range m.entries {
			add(from, entry.Begin())
			from = max(from, entry.End())
		}
		add(from, s.Vaddr+s.Filesz)
	}
}

func (m *Image) codeAt(address uint64) []byte {
	i := sort.Search(len(m.bare), func(i int) bool { return m.bare[i].from > address }) - 1
	if i < 0 || address-m.bare[i].from >= uint64(len(m.bare[i].code)) {
		return nil
	}
	return m.bare[i].code[address-m.bare[i].from:]
}

// course is one way through the code. Its Rule holds what has happened so far, with offsets from the register that it began with.
type course struct {
	pc uint64
	Rule
}

// flow says where a course goes after an instruction.
type flow uint8

const (
	onward flow = iota
	// afterCall goes on too, unless the function never returns.
	afterCall
	branches
	jumps
	returns
	unknown
)

// A stepper moves a course past the instruction at the start of code. The target is that of a branch or a jump.
type stepper func(c *course, code []byte) (how flow, target uint64)

var steppers = map[elf.Machine]stepper{elf.EM_X86_64: stepAMD64, elf.EM_AARCH64: stepARM64}

// ruleFromCode takes the course with the fewest calls, since what follows a call that never returns is another function.
func (m *Image) ruleFromCode(address uint64) Rule {
	step, seen := steppers[m.machine], map[uint64]bool{}
	now := []course{{address, Rule{how: byTable, inLink: m.machine == elf.EM_AARCH64}}}
	var later []course
	for step != nil && len(now)+len(later) > 0 && len(seen) < mostSteps {
		if len(now) == 0 {
			now, later = later, nil
		}
		c := now[0]
		now = now[1:]
		code := m.codeAt(c.pc)
		if code == nil || seen[c.pc] {
			continue
		}
		seen[c.pc] = true
		switch how, target := step(&c, code); how {
		case onward:
			now = append(now, c)
		case afterCall:
			later = append(later, c)
		case branches:
			now = append(now, c, course{target, c.Rule})
		case jumps:
			now = append(now, course{target, c.Rule})
		case returns:
			// A frame that has made a call is aligned, and one that is in a system call need not be.
			if c.size%16 == 0 || c.size > 0 && m.followsSystemCall(address) {
				c.returnAt, c.fpAt = c.returnAt-c.size, c.fpAt-c.size
				return c.Rule
			}
		}
	}
	return Rule{}
}

func (m *Image) followsSystemCall(address uint64) bool {
	code := m.codeAt(address - 2)
	return len(code) >= 2 && code[0] == 0x0f && code[1] == 0x05
}
