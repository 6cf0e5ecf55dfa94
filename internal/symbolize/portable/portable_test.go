package portable

import (
	"bytes"
	"fmt"
	"io"
	"path/filepath"
	"strings"
	"testing"

	"leaktrace/internal/symbolize/debuginfo"
	"leaktrace/internal/symbolize/image"
	"leaktrace/internal/testkit/symtest"
)

func embedded(t testing.TB, path string) (*image.File, *bytes.Reader) {
	data := symtest.Read(t, path)
	assembly, err := image.Open(bytes.NewReader(data), int64(len(data)))
	if err != nil {
		t.Fatal(err)
	}
	pdb, err := assembly.EmbeddedPDB()
	if err != nil || pdb == nil {
		t.Fatalf("no embedded PDB: %v", err)
	}
	return assembly, pdb
}

func TestAgreesWithDotNet(t *testing.T) {
	// Enough distinct methods to need four-byte indexes into the blobs.
	var filler strings.Builder
	for i := range 5000 {
		fmt.Fprintf(&filler, "static int M%d(int x) {\nif (x > 1) x++;\nreturn x; }\n", i)
	}
	path := symtest.Assembly(t, string(symtest.Read(t, "testdata/Points.cs"))+"class Filler {"+filler.String()+"}")
	assembly, pdb := embedded(t, path)
	f, err := Open(pdb, pdb.Size())
	if err != nil {
		t.Fatal(err)
	}
	if f.ID.GUID != assembly.PDBs[0].ID.GUID || f.blobWidth != 4 {
		t.Fatalf("identity %v, want %v; indexes of %d bytes, want 4", f.ID, assembly.PDBs[0].ID, f.blobWidth)
	}

	var instructions []debuginfo.Instruction
	var want []debuginfo.Position
	for text := range strings.Lines(symtest.Run(t, ".", "dotnet10", path)) {
		var at debuginfo.Instruction
		var position debuginfo.Position
		if _, err := fmt.Sscanf(text, "%d %d %d %q", &at.Token, &at.Offset, &position.Line, &position.File); err != nil {
			t.Fatalf("%q: %v", text, err)
		}
		if n := len(want); position.Line == 0 && n > 0 && instructions[n-1].Token == at.Token {
			position = want[n-1]
		} else if position.Line == 0 {
			position.File = "."
		}
		instructions, want = append(instructions, at), append(want, position)
	}
	got, err := f.Managed(instructions)
	if err != nil || len(got) < 20_000 {
		t.Fatalf("%d points, error %v", len(got), err)
	}
	for i, position := range got {
		if position.File = filepath.Base(position.File); position.File != want[i].File || position.Line != want[i].Line {
			t.Fatalf("%+v: %v, want %v", instructions[i], position, want[i])
		}
	}
	if got, err := f.Managed([]debuginfo.Instruction{{Token: 0x06FFFFFF}, {Token: 0x06000000}, {Token: 0x02000001}}); err != nil || got[0].Line+got[1].Line+got[2].Line != 0 {
		t.Errorf("tokens of no method gave %v, %v", got, err)
	}
}

func FuzzPortable(f *testing.F) {
	_, pdb := embedded(f, symtest.Assembly(f, string(symtest.Read(f, "testdata/Points.cs"))))
	seed, _ := io.ReadAll(pdb)
	f.Add(seed)
	var instructions []debuginfo.Instruction
	for row := range uint32(8) {
		instructions = append(instructions, debuginfo.Instruction{Token: 0x06000000 + row, Offset: 1000})
	}
	f.Fuzz(func(_ *testing.T, data []byte) {
		if file, err := Open(bytes.NewReader(data), int64(len(data))); err == nil {
			_, _ = file.Managed(instructions)
		}
	})
}
