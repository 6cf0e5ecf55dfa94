package pdb

import (
	"bytes"
	"os/exec"
	"testing"

	"github.com/google/go-cmp/cmp"

	"leaktrace/internal/symbolize/debuginfo"
	"leaktrace/internal/testkit/symtest"
)

func procedureRecord(name string, offset, size int) []byte {
	return symtest.Record(symGlobalProc, 0, 0, 0, size, 0, 0, 0, offset, uint16(1), uint8(0), name)
}

func at(line int) debuginfo.Position {
	return debuginfo.Position{File: symtest.ScriptedFile, Line: line}
}

// optimised has a function with a cold part and with nested inline sites, annotated as MSVC does.
var optimised = symtest.Script{
	IDs: [][]byte{
		symtest.Record(leafStringID, 0, "io"),
		symtest.Record(leafFunctionID, 0x1000, 0, "close_all"),
		symtest.Record(leafFunctionID, 0, 0, "close_one"),
	},
	Symbols: [][]byte{
		procedureRecord("serve", 0, 0x50),
		symtest.Record(symInlineSite, 0, 0, 0x1001, []byte{0x03, 0x35, 0x06, 0x0A, 0x03, 0x06, 0x0B, 0x31, 0x06, 0x02, 0x0C, 0x06, 0x04}),
		symtest.Record(symInlineSite2, 0, 0, 0x1002, 1, []byte{0x0C, 0x01, 0x3B, 0x0C, 0x06, 0x05}),
		symtest.Record(symInlineSiteEnd),
		symtest.Record(symInlineSiteEnd),
		symtest.Record(symSeparatedCode, 0, 0, 0x10, 0, 0x800, 0, uint16(1), uint16(1)),
	},
	Subsections: [][]byte{
		symtest.Lines(0, 0x50, 0, 10, 0x30, 11, 0x48, hiddenLine),
		symtest.Lines(0x800, 0x10, 0, 19),
		symtest.Subsection(subsectionInlineeLines, 1, 0x1001, 0, 100, 1, 0, 0x1002, 0, 200, 0),
	},
}

func TestMSVCInlineSitesAndColdCode(t *testing.T) {
	serve := debuginfo.Frame{Function: "serve", Position: at(11)}
	inner := []debuginfo.Frame{{Function: "close_one", Position: at(200)}, {Function: "io::close_all", Position: at(105)}, serve}
	for rva, want := range map[uint32][]debuginfo.Frame{
		0x1034: {serve},
		0x1035: {{Function: "io::close_all", Position: at(100)}, serve},
		0x103B: inner,
		0x103C: {{Function: "io::close_all", Position: at(104)}, serve},
		0x1040: inner,
		0x1045: inner,
		0x1046: {serve},
		0x104F: {serve},
		0x1050: nil,
		0x1805: {{Function: "serve", Position: at(19)}},
	} {
		if diff := cmp.Diff(want, native(t, optimised.Bytes(), rva)[0].Frames); diff != "" {
			t.Errorf("%#x:\n%s", rva, diff)
		}
	}
}

var rearranged = symtest.Script{
	Symbols:  [][]byte{procedureRecord("first", 0, 0x100), procedureRecord("second", 0x100, 0x100)},
	ToSource: []uint32{0x1000, 0x1100, 0x1100, 0, 0x1200, 0x1000, 0x1300, 0},
}

func TestRearrangedImage(t *testing.T) {
	got := outerNames(native(t, rearranged.Bytes(), 0xFFF, 0x1010, 0x1110, 0x12FF, 0x1300))
	if diff := cmp.Diff([]string{"", "second", "", "first", ""}, got); diff != "" {
		t.Error(diff)
	}
}

var managed = symtest.Script{
	Symbols: [][]byte{symtest.Method(0x06000001, 0), symtest.Method(0x06000002, 100), symtest.Method(0x06000003, 100)},
	Subsections: [][]byte{
		symtest.Lines(0, 100, 0, 7, 6, 8, 12, hiddenLine, 20, 5),
		symtest.Lines(100, 100, 0, 30),
		symtest.Lines(100, 100, 0, 40),
	},
}

var instructions = []debuginfo.Instruction{
	{Token: 0x06000001, Offset: 5}, {Token: 0x06000001, Offset: 15}, {Token: 0x06000001, Offset: 20},
	{Token: 0x06000002, Offset: 1}, {Token: 0x06000003, Offset: 1}, {Token: 0x06000009},
}

func TestManagedLines(t *testing.T) {
	reordered := managed
	reordered.TokenMap = []uint32{0, 1, 3, 2}
	for name, c := range map[string]struct {
		script symtest.Script
		want   []debuginfo.Position
	}{
		"plain":     {managed, []debuginfo.Position{at(7), at(8), at(5), at(30), at(40), {}}},
		"reordered": {reordered, []debuginfo.Position{at(7), at(8), at(5), at(40), at(30), {}}},
	} {
		got, err := open(t, c.script.Bytes()).Managed(instructions)
		if diff := cmp.Diff(c.want, got); err != nil || diff != "" {
			t.Errorf("%s: %v\n%s", name, err, diff)
		}
	}
}

func TestAgeIsTheDebugStreams(t *testing.T) {
	if got := open(t, symtest.Script{ID: debuginfo.ID{Age: 2}}.Bytes()).ID.Age; got != 2 {
		t.Errorf("age %d, want 2", got)
	}
}

func TestLastScope(t *testing.T) {
	for class, want := range map[string]string{"Key": "Key", "ATL::CRegKey": "CRegKey", "std::vector<io::File>": "vector<io::File>"} {
		if got := lastScope(class); got != want {
			t.Errorf("%s: %s, want %s", class, got, want)
		}
	}
}

func FuzzPDB(f *testing.F) {
	f.Add(optimised.Bytes())
	f.Add(rearranged.Bytes())
	f.Add(managed.Bytes())
	if _, err := exec.LookPath("lld-link"); err == nil {
		f.Add(symtest.Read(f, symtest.Program{Source: symtest.Inventory, Arch: "i686", Flags: []string{"-O2"}}.Build(f).PDB))
	}
	var rvas []uint32
	for rva := uint32(0x1000); rva < 0x1900; rva += 29 {
		rvas = append(rvas, rva)
	}
	f.Fuzz(func(_ *testing.T, data []byte) {
		if file, err := Open(bytes.NewReader(data), int64(len(data))); err == nil {
			_, _ = file.Native(rvas)
			_, _ = file.Managed(instructions)
		}
	})
}
