package unwind

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"golang.org/x/arch/x86/x86asm"

	"leaktrace/internal/testkit/testenv"
)

// shapes has frames of a fixed size, of a varying one and of many pages, and calls that never return.
const shapes = `
int use(void *, int); _Noreturn void die(void); double half(double);
int plain(int n) { return use(0, n) + 1; }
int saves(int a, int b, int c) { int x = use(0, a), y = use(0, b); return x * y + use(0, c) * a + b; }
int large(int n) { char path[9000]; return use(path, n) + use(path, 2); }
int varying(int n) { char text[n]; return use(text, n) + 3; }
int dies(int n) { if (use(0, n) < 0) die(); return use(0, 1) + n; }
int tail(int n) { return plain(use(0, n) + n); }
int loops(int n) { int sum = 0; while (n-- > 0) { int k = use(&sum, n); if (k & 4) break; sum += k; } return sum; }
double floats(double a, double b) { return half(a) * half(b) + a * b; }
int many(int n) { int nine(int, int, int, int, int, int, int, int, int); return nine(n, 2, 3, 4, 5, 6, 7, 8, 9) + use(0, n); }
`

func build(t *testing.T, flags ...string) []byte {
	library := filepath.Join(t.TempDir(), "shapes.so")
	cmd := exec.Command(testenv.Tool(t, "clang"), append(flags, "-xc", "-", "-O2", "-fPIC", "-shared", "-nostdlib", "-fuse-ld=lld", "-Wl,-Bsymbolic", "-o", library)...)
	cmd.Stdin = bytes.NewReader([]byte(shapes))
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	data, err := os.ReadFile(library)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

// returnAddresses lists those in the functions that the table covers.
func returnAddresses(tabled, bare *Image) (addresses []uint64) {
	for _, entry := range tabled.entries {
		for at := entry.Begin(); at < entry.End(); {
			code := bare.codeAt(at)
			size, isCall := 4, len(code) >= 4 && binary.LittleEndian.Uint32(code)>>26 == 0x25
			if bare.machine == elf.EM_X86_64 {
				in, _ := x86asm.Decode(code, 64)
				size, isCall = max(1, in.Len), in.Op == x86asm.CALL
			}
			if at += uint64(size); isCall && at < entry.End() {
				addresses = append(addresses, at)
			}
		}
	}
	return addresses
}

// The compiler's own table is the oracle for the rules that are read from its code.
func TestCodeGivesTheSameRulesAsTheTable(t *testing.T) {
	for name, flags := range map[string][]string{
		"amd64":              {"--target=x86_64-linux-gnu", "-fomit-frame-pointer"},
		"arm64":              {"--target=aarch64-linux-gnu", "-fomit-frame-pointer"},
		"arm64, signed by B": {"--target=aarch64-linux-gnu", "-fomit-frame-pointer", "-mbranch-protection=pac-ret+b-key"},
	} {
		t.Run(name, func(t *testing.T) {
			data := build(t, flags...)
			tabled, err := ReadImage(bytes.NewReader(data))
			if err != nil {
				t.Fatal(err)
			}
			bare := &Image{machine: tabled.machine, segments: tabled.segments}
			bare.findBareCode(bytes.NewReader(data))
			addresses := returnAddresses(tabled, bare)
			if len(addresses) < 14 {
				t.Fatalf("the table covers only %d calls", len(addresses))
			}
			for _, address := range addresses {
				want, got := tabled.RuleAt(address-1), bare.RuleAt(address-1)
				if !got.savesFP {
					got.fpAt = 0
				}
				if want.how != byTable || got != want {
					t.Errorf("at %#x the table says %+v, and the code %+v", address, want, got)
				}
			}
		})
	}
}

func FuzzBareCode(f *testing.F) {
	f.Add([]byte("\x48\x83\xc4\x10\x5d\xc3"))
	f.Fuzz(func(t *testing.T, code []byte) {
		for machine := range steppers {
			image := &Image{machine: machine, bare: []stretch{{0x1000, code}}}
			if rule := image.ruleFromCode(0x1000); rule.how == byTable && rule.size%16 != 0 {
				t.Errorf("%+v", rule)
			}
		}
		dropSigning(withoutArmMarks(bytes.Clone(code)))
	})
}
