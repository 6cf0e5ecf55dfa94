// Package symtest builds Windows programs and their PDBs for tests, and asks LLVM what they hold.
package symtest

import (
	"bytes"
	_ "embed"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"leaktrace/internal/symbolize/debuginfo"
	"leaktrace/internal/testkit/dotnettest"
	"leaktrace/internal/testkit/testenv"
)

// Inventory is a C++ program that gives an optimiser much to inline.
//
//go:embed testdata/inventory.cpp
var Inventory string

//go:embed testdata/inventory.h
var header []byte

// Program describes a DLL to build. It can use no library.
type Program struct {
	// Source is C++.
	Source string
	// Arch is x86_64, i686 or aarch64.
	Arch string
	// Flags go to the compiler.
	Flags []string
}

// Built holds the paths of a program's files.
type Built struct{ Dir, Image, PDB string }

// Build makes app.dll and app.pdb in a new folder.
func (p Program) Build(t testing.TB) Built {
	t.Helper()
	dir := t.TempDir()
	Write(t, filepath.Join(dir, "app.cpp"), []byte(p.Source))
	Write(t, filepath.Join(dir, "inventory.h"), header)
	Run(t, dir, "clang", append([]string{"--target=" + p.Arch + "-pc-windows-msvc", "-std=c++17", "-g", "-gcodeview",
		"-fno-rtti", "-fno-exceptions", "-funwind-tables", "-mno-stack-arg-probe", "-c", "app.cpp", "-o", "app.obj"}, p.Flags...)...)
	Run(t, dir, "lld-link", "/dll", "/noentry", "/nodefaultlib", "/debug", "/pdbaltpath:C:\\build\\app.pdb", "/out:app.dll", "app.obj")
	return Built{dir, filepath.Join(dir, "app.dll"), filepath.Join(dir, "app.pdb")}
}

// Assembly compiles a C# program with its PDB embedded, and returns the path of app.dll.
func Assembly(t testing.TB, source string) string {
	t.Helper()
	dir := t.TempDir()
	Write(t, filepath.Join(dir, "app.cs"), []byte(source))
	Write(t, filepath.Join(dir, "app.csproj"), []byte(`<Project Sdk="Microsoft.NET.Sdk"><PropertyGroup>
<OutputType>Exe</OutputType><TargetFramework>net10.0</TargetFramework><DebugType>embedded</DebugType>
<UseAppHost>false</UseAppHost><NuGetAudit>false</NuGetAudit><RunAnalyzers>false</RunAnalyzers></PropertyGroup></Project>`))
	Run(t, dir, "dotnet10", "build", "--source", dir, "-o", "out")
	return filepath.Join(dir, "out", "app.dll")
}

// Run runs a tool in dir and returns its output.
func Run(t testing.TB, dir, tool string, args ...string) string {
	t.Helper()
	cmd := exec.Command(testenv.Tool(t, tool), args...)
	cmd.Dir, cmd.Env = dir, dotnettest.Env()
	result := testenv.Run(t, cmd)
	if result.Status != 0 {
		t.Fatalf("%s failed:\n%s%s", tool, result.Stdout, result.Stderr)
	}
	return result.Stdout
}

// Read returns a file's bytes.
func Read(t testing.TB, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

// Write makes a file and the folders above it.
func Write(t testing.TB, path string, data []byte) {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, data, 0o666); err != nil {
		t.Fatal(err)
	}
}

// Symbolizer returns the command that has llvm-symbolizer look up offsets in an image.
// It names a version because LLVM 14, which Debian 12 installs by default, misreads the lines of inlined code.
func Symbolizer(t testing.TB, image string, rvas []uint32, flags ...string) *exec.Cmd {
	var input bytes.Buffer
	for _, rva := range rvas {
		fmt.Fprintf(&input, "%#x\n", rva)
	}
	cmd := exec.Command(testenv.Tool(t, "llvm-symbolizer-19"), append(flags, "--relative-address", "--obj="+image)...)
	cmd.Stdin = &input
	return cmd
}

// LLVMFrames returns llvm-symbolizer's frames for each offset, innermost first.
func LLVMFrames(t testing.TB, image string, rvas []uint32) [][]debuginfo.Frame {
	t.Helper()
	result := testenv.Run(t, Symbolizer(t, image, rvas, "--output-style=JSON", "--functions=short"))
	answers := json.NewDecoder(strings.NewReader(result.Stdout))
	all := make([][]debuginfo.Frame, len(rvas))
	for i := range all {
		var answer struct {
			Symbol []struct {
				FunctionName, FileName string
				Line                   int
			}
		}
		if err := answers.Decode(&answer); err != nil {
			t.Fatalf("llvm-symbolizer: %v\n%s", err, result.Stderr)
		}
		for _, s := range answer.Symbol {
			if s.FunctionName != "" {
				all[i] = append(all[i], debuginfo.Frame{Function: s.FunctionName, Position: debuginfo.Position{File: s.FileName, Line: s.Line}})
			}
		}
	}
	return all
}
