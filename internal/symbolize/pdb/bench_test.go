package pdb

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"leaktrace/internal/symbolize/debuginfo"
	"leaktrace/internal/testkit/symtest"
)

// largeProgram links units of 500 optimised functions, each with two levels of inlining.
func largeProgram(t testing.TB, units int) symtest.Built {
	dir := t.TempDir()
	link := []string{"/dll", "/noentry", "/nodefaultlib", "/debug", "/opt:noref,noicf", "/out:app.dll"}
	for unit := range units {
		var source strings.Builder
		source.WriteString("static volatile int sink;\nstatic int leaf(int x) {\n sink = x;\n return sink;\n}\n")
		for i := range 500 {
			fmt.Fprintf(&source, "static int helper_%[1]d_%[2]d(int x) {\n sink = %[2]d;\n return leaf(x) + 1;\n}\n"+
				"int function_%[1]d_%[2]d(int x) {\n sink = x;\n return helper_%[1]d_%[2]d(x) * 3;\n}\n", unit, i)
		}
		name := fmt.Sprintf("unit%d", unit)
		symtest.Write(t, filepath.Join(dir, name+".c"), []byte(source.String()))
		symtest.Run(t, dir, "clang", "--target=x86_64-pc-windows-msvc", "-O1", "-g", "-gcodeview", "-c", name+".c", "-o", name+".obj")
		link = append(link, name+".obj")
	}
	symtest.Run(t, dir, "lld-link", link...)
	return symtest.Built{Dir: dir, Image: filepath.Join(dir, "app.dll"), PDB: filepath.Join(dir, "app.pdb")}
}

// lookUp does all that a user waits for: it opens the file, reads it and closes it.
func lookUp(t testing.TB, path string, rvas []uint32) []Symbol {
	file, err := os.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	info, _ := file.Stat()
	f, err := Open(file, info.Size())
	if err != nil {
		t.Fatal(err)
	}
	symbols, err := f.Native(rvas)
	if err != nil {
		t.Fatal(err)
	}
	return symbols
}

// BenchmarkResolve looks up random addresses in a PDB of 50,000 functions, and has llvm-symbolizer do the same.
func BenchmarkResolve(b *testing.B) {
	built := largeProgram(b, 100)
	code := codeBytes(b, built.Image)
	random := rand.New(rand.NewPCG(1, 2))
	rvas := make([]uint32, 100_000)
	for i := range rvas {
		rvas[i] = code[random.IntN(len(code))]
	}
	size := float64(len(symtest.Read(b, built.PDB)))
	runtime.GC()
	for _, n := range []int{10, len(rvas)} {
		b.Run(fmt.Sprintf("leaktrace/%d", n), func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				lookUp(b, built.PDB, rvas[:n])
			}
			b.ReportMetric(size, "PDB-bytes")
		})
		b.Run(fmt.Sprintf("llvm-symbolizer/%d", n), func(b *testing.B) {
			for b.Loop() {
				if err := symtest.Symbolizer(b, built.Image, rvas[:n]).Run(); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

// Several units, and enough ids to need the milestones of the id stream.
func TestAgreesWithLLVMAcrossUnits(t *testing.T) {
	built := largeProgram(t, 3)
	code := codeBytes(t, built.Image)
	var rvas []uint32
	for i := len(code) - 1; i > 0; i -= 80 { // functions are aligned to 16, so this never meets a first byte
		rvas = append(rvas, code[i]&^15|9)
	}
	want := symtest.LLVMFrames(t, built.Image, rvas)
	inlined := 0
	for i, got := range lookUp(t, built.PDB, rvas) {
		if !got.Public && !cmp.Equal(got.Frames, want[i], cmpopts.EquateEmpty(), cmpopts.IgnoreTypes(debuginfo.Checksum(""))) {
			t.Fatalf("%#x: %v, want %v", rvas[i], got.Frames, want[i])
		}
		inlined += min(1, len(got.Frames)/2)
	}
	if inlined < 100 {
		t.Errorf("only %d addresses were in inlined code", inlined)
	}
}
