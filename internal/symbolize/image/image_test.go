package image

import (
	"bytes"
	"debug/pe"
	"regexp"
	"testing"

	"leaktrace/internal/symbolize/pdb"
	"leaktrace/internal/testkit/symtest"
	"leaktrace/internal/testkit/testenv"
)

func open(t *testing.T, built symtest.Built) (*File, *pdb.File) {
	t.Helper()
	data, pdbData := symtest.Read(t, built.Image), symtest.Read(t, built.PDB)
	f, err := Open(bytes.NewReader(data), int64(len(data)))
	if err != nil {
		t.Fatal(err)
	}
	reference, err := pe.NewFile(bytes.NewReader(data))
	if err != nil {
		t.Fatal(err)
	}
	last := reference.Sections[len(reference.Sections)-1]
	if size := (last.VirtualAddress + last.VirtualSize + 0xFFF) &^ 0xFFF; f.TimeStamp != reference.TimeDateStamp || f.Size != size {
		t.Errorf("time stamp %#x and size %#x, want %#x and %#x", f.TimeStamp, f.Size, reference.TimeDateStamp, size)
	}
	symbols, err := pdb.Open(bytes.NewReader(pdbData), int64(len(pdbData)))
	if err != nil {
		t.Fatal(err)
	}
	return f, symbols
}

func TestExportsNameOnlyTheirOwnCode(t *testing.T) {
	for arch, wantNames := range map[string]int{"x86_64": 3, "aarch64": 3, "i686": 0} {
		t.Run(arch, func(t *testing.T) {
			built := symtest.Program{Source: symtest.Inventory, Arch: arch, Flags: []string{"-O2"}}.Build(t)
			f, symbols := open(t, built)
			if want := (PDB{symbols.ID, `C:\build\app.pdb`}); len(f.PDBs) != 1 || f.PDBs[0] != want {
				t.Errorf("refers to %v, want %v", f.PDBs, want)
			}
			rvas := make([]uint32, f.Size)
			for i := range rvas {
				rvas[i] = uint32(i)
			}
			names, err := f.Exports(rvas)
			if err != nil {
				t.Fatal(err)
			}
			truth, _ := symbols.Native(rvas)
			seen := map[string]bool{}
			for i, name := range names {
				if name == "" {
					continue
				}
				seen[name] = true
				if frames := truth[i].Frames; len(frames) == 0 || frames[len(frames)-1].Function != name {
					t.Fatalf("%#x: %s, but the PDB says %v", i, name, frames)
				}
			}
			if len(seen) != wantNames {
				t.Errorf("named %v, want %d functions", seen, wantNames)
			}
		})
	}
}

func TestVersion(t *testing.T) {
	data := symtest.Read(t, testenv.Tool(t, "pwsh.exe"))
	f, err := Open(bytes.NewReader(data), int64(len(data)))
	if err != nil {
		t.Fatal(err)
	}
	if got := f.Version(); !regexp.MustCompile(`^7\.5\.\d+\.\d+$`).MatchString(got) {
		t.Errorf("PowerShell 7.5 has the version %q", got)
	}
}

func FuzzImage(f *testing.F) {
	for _, arch := range []string{"x86_64", "aarch64"} {
		f.Add(symtest.Read(f, symtest.Program{Source: symtest.Inventory, Arch: arch, Flags: []string{"-O2"}}.Build(f).Image))
	}
	f.Add(symtest.Read(f, symtest.Assembly(f, `Open(); [System.Runtime.InteropServices.DllImport("native")] static extern int Open();`)))
	f.Fuzz(func(_ *testing.T, data []byte) {
		if file, err := Open(bytes.NewReader(data), int64(len(data))); err == nil {
			_, _ = file.Exports([]uint32{0x1000, 0x1050, 0x1100, 0x1200})
			_, _ = file.EmbeddedPDB()
			_ = file.Version()
		}
	})
}
