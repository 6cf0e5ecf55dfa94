package pdb

import (
	"bytes"
	"debug/pe"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"leaktrace/internal/symbolize/debuginfo"
	"leaktrace/internal/testkit/symtest"
	"leaktrace/internal/testkit/testenv"
)

func open(t testing.TB, data []byte) *File {
	t.Helper()
	f, err := Open(bytes.NewReader(data), int64(len(data)))
	if err != nil {
		t.Fatal(err)
	}
	return f
}

func native(t testing.TB, data []byte, rvas ...uint32) []Symbol {
	t.Helper()
	symbols, err := open(t, data).Native(rvas)
	if err != nil {
		t.Fatal(err)
	}
	return symbols
}

// codeBytes lists the offset of every byte of an image's code.
func codeBytes(t testing.TB, image string) []uint32 {
	t.Helper()
	f, err := pe.Open(image)
	if err != nil {
		t.Fatal(err)
	}
	defer f.Close()
	text := f.Section(".text")
	rvas := make([]uint32, text.VirtualSize)
	for i := range rvas {
		rvas[i] = text.VirtualAddress + uint32(i)
	}
	return rvas
}

func TestAgreesWithBreakpadOnMSVC(t *testing.T) {
	data := symtest.Read(t, testenv.Shared(t, "symbols/msvc/dump_syms_regtest64.pdb"))
	if got, want := open(t, data).ID.String(), "72e103a8-5cb2-4907-8b76-b2e7c06257b1 age 3"; got != want {
		t.Errorf("identity %s, want %s", got, want)
	}
	var rvas []uint32
	var want []debuginfo.Frame
	expect := func(start, size uint32, frame debuginfo.Frame) {
		for rva := start; rva < start+size; rva++ {
			rvas, want = append(rvas, rva), append(want, frame)
		}
	}
	files, functions, lines := map[int]string{}, 0, 0
	var function string
	for text := range strings.Lines(string(symtest.Read(t, testenv.Shared(t, "symbols/msvc/dump_syms_regtest64.sym")))) {
		text = strings.TrimSpace(text)
		var start, size uint32
		var line, file int
		scans := func(format string, into ...any) bool {
			_, err := fmt.Sscanf(text, format, into...)
			return err == nil
		}
		switch {
		case scans("FILE %d", &file):
			files[file] = strings.SplitN(text, " ", 3)[2]
		case scans("FUNC %x %x", &start, &size):
			// Breakpad adds the parameter types.
			function, _, _ = strings.Cut(strings.SplitN(text, " ", 5)[4], "(")
			expect(start, size, debuginfo.Frame{Function: function})
			functions++
		case scans("PUBLIC %x", &start) && !strings.Contains(text, "<unknown"):
			expect(start, 1, debuginfo.Frame{Function: strings.Fields(text)[3]})
		case scans("%x %x %d %d", &start, &size, &line, &file):
			expect(start, size, debuginfo.Frame{Function: function, Position: debuginfo.Position{File: files[file], Line: line}})
			lines++
		}
	}
	if functions != 246 || lines < 3000 {
		t.Fatalf("read only %d functions and %d lines", functions, lines)
	}
	for i, got := range native(t, data, rvas...) {
		if len(got.Frames) == 0 {
			t.Fatalf("%#x: nothing, want %v", rvas[i], want[i])
		}
		outer := got.Frames[len(got.Frames)-1]
		if outer.Function != want[i].Function || want[i].Line != 0 && (outer.File != want[i].File || outer.Line != want[i].Line) {
			t.Fatalf("%#x: %v, want %v", rvas[i], outer, want[i])
		}
	}
}

func TestAgreesWithLLVMOnOptimisedCode(t *testing.T) {
	for _, arch := range []string{"x86_64", "i686", "aarch64"} {
		t.Run(arch, func(t *testing.T) {
			built := symtest.Program{Source: symtest.Inventory, Arch: arch, Flags: []string{"-O2"}}.Build(t)
			rvas := codeBytes(t, built.Image)
			want := symtest.LLVMFrames(t, built.Image, rvas)
			deepest := 0
			var previous string
			for i, got := range native(t, symtest.Read(t, built.PDB), rvas...) {
				if got.Public { // padding between functions
					continue
				}
				deepest = max(deepest, len(got.Frames))
				// An empty prologue puts two lines on a function's first byte, where no call can end. LLVM takes the empty one.
				if n := len(got.Frames); n > 0 && got.Frames[n-1].Function != previous {
					previous = got.Frames[n-1].Function
					continue
				}
				if diff := cmp.Diff(want[i], got.Frames, cmpopts.IgnoreTypes(debuginfo.Checksum(""))); diff != "" {
					t.Fatalf("%#x (-llvm +ours):\n%s", rvas[i], diff)
				}
			}
			if deepest < 5 {
				t.Errorf("the deepest inlining had %d frames, too few to test much", deepest)
			}
		})
	}
}

func TestPublicsReadLikeProcedures(t *testing.T) {
	for _, arch := range []string{"x86_64", "i686"} {
		t.Run(arch, func(t *testing.T) {
			flags := []string{"-O1", "-fno-inline", "-ffunction-sections"}
			full := symtest.Program{Source: symtest.Inventory, Arch: arch, Flags: flags}.Build(t)
			bare := symtest.Program{Source: symtest.Inventory, Arch: arch, Flags: append(flags, "-g0")}.Build(t)
			rvas := codeBytes(t, full.Image)
			publics := native(t, symtest.Read(t, bare.PDB), rvas...)
			named := map[string]bool{}
			for i, want := range native(t, symtest.Read(t, full.PDB), rvas...) {
				got := publics[i]
				if len(want.Frames) == 0 {
					continue
				}
				function := want.Frames[0].Function
				// We follow MSVC, which repeats a class's template arguments after its constructor. Clang does not.
				if len(got.Frames) > 0 && (!got.Public || !strings.HasPrefix(got.Frames[0].Function+"<", function+"<")) {
					t.Fatalf("%#x: %v, want public %s or nothing", rvas[i], got, function)
				}
				named[function] = len(got.Frames) > 0
			}
			for function, want := range map[string]bool{"audit": true, "ship": true, "store::Guard::~Guard": true, "store::Shelf<int,8>::fill": true, "unlisted": false} {
				if got, present := named[function]; !present || got != want {
					t.Errorf("%s: present %t, named %t, want named %t", function, present, got, want)
				}
			}
		})
	}
}

func TestStrippedMSVC(t *testing.T) {
	data := symtest.Read(t, testenv.Shared(t, "symbols/msvc/dump_syms_regtest64.pdb"))
	f := open(t, data)
	f.units = f.stream(noStream) // a stripped PDB has no unit's stream
	got, err := f.Native([]uint32{0x1005, 0x1020, 0x10d5, 0x1155, 0x1440, 0x7fff0000})
	if err != nil {
		t.Fatal(err)
	}
	// The first is a static function, which has no public symbol.
	want := []string{"", "main", "google_breakpad::C::`scalar deleting destructor'", "google_breakpad::C::h", "type_info::_Type_info_dtor", ""}
	if diff := cmp.Diff(want, outerNames(got)); diff != "" {
		t.Error(diff)
	}
}

func outerNames(symbols []Symbol) []string {
	names := make([]string, len(symbols))
	for i, s := range symbols {
		if n := len(s.Frames); n > 0 {
			names[i] = s.Frames[n-1].Function
		}
	}
	return names
}
