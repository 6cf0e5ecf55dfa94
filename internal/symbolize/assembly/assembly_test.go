package assembly_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"leaktrace/internal/symbolize/assembly"
	"leaktrace/internal/symbolize/image"
	"leaktrace/internal/symbolize/stacks"
	"leaktrace/internal/testkit/dotnettest"
	"leaktrace/internal/testkit/testenv"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func compile(t testing.TB, name string) dotnettest.Program {
	testenv.Tool(t, "dotnet10")
	return must(dotnettest.Compile("dotnet10", must(filepath.Abs(filepath.Join("testdata", name)))))
}

func open(content []byte) (*assembly.File, error) {
	pe, err := image.Open(bytes.NewReader(content), int64(len(content)))
	if err != nil {
		return nil, err
	}
	return assembly.Open(pe)
}

// describe prints what testdata/describe.cs does.
func describe(content []byte) (lines []string, _ error) {
	f, err := open(content)
	if err != nil {
		return nil, err
	}
	types, err := f.Types()
	if err != nil {
		return nil, err
	}
	for _, t := range types {
		lines = append(lines, fmt.Sprintf("type %s : %s %v", t.Name, t.Base, t.Interfaces))
		for _, field := range t.Fields {
			lines = append(lines, fmt.Sprint("field ", field.Name, " ", field.Type, " ", field.Static, field.ThreadStatic))
		}
	}
	for _, token := range f.Methods() {
		lines = append(lines, "method "+f.MethodName(token))
		calls, err := f.Calls(token)
		if err != nil {
			return nil, err
		}
		for _, c := range calls {
			lines = append(lines, fmt.Sprint("call ", c.Offset, " ", c.Callee))
		}
	}
	return lines, nil
}

func TestAgreesWithSystemReflectionMetadata(t *testing.T) {
	oracle := compile(t, "describe.cs")
	tools := filepath.Dir(must(testenv.ToolFolder("dotnet10")))
	paths := []string{oracle.DLL, compile(t, "sample.cs").DLL}
	for _, name := range []string{"System.Private.CoreLib", "System.Net.Http", "Microsoft.VisualBasic.Core"} {
		paths = append(paths, must(filepath.Glob(filepath.Join(tools, "dotnet10", "lib", "dotnet", "shared", "*", "*", name+".dll")))[0])
	}
	for _, path := range paths {
		command := oracle.Command(path)
		want := strings.Split(strings.TrimSpace(string(must(exec.Command(command[0], command[1:]...).Output()))), "\n")
		got := must(describe(must(os.ReadFile(path))))
		for i := range min(len(got), len(want)) {
			if got[i] != want[i] {
				t.Fatalf("%s, line %d:\n got %s\nwant %s", filepath.Base(path), i, got[i], want[i])
			}
		}
		if len(got) != len(want) {
			t.Errorf("%s: %d lines, want %d", filepath.Base(path), len(got), len(want))
		}
	}
}

func TestCallsKnowWhereTheirArgumentsCameFrom(t *testing.T) {
	f := must(open(must(os.ReadFile(compile(t, "sample.cs").DLL))))
	var got []string
	for _, token := range f.Methods() {
		for _, c := range must(f.Calls(token)) {
			got = append(got, fmt.Sprintf("%s: %s%v %s %v", stacks.SourceMethod(f.MethodName(token)), stacks.SourceMethod(c.Callee), c.Arguments, c.Field, c.Disposed))
		}
	}
	const list = "System.Collections.Generic.List"
	for _, want := range []string{
		"Cart.ThroughALocal: " + list + ".Add[" + list + "`1[System.Object] Cart] Cart.items false",
		"Cart.ThroughAProperty: " + list + ".Add[" + list + "`1[Cart] Cart] Cart.get_Groups false",
		"Cart.AfterAnAwait: " + list + ".Add[" + list + "`1[System.Object] \"] Cart.items false",
		"Cart.Subscribes: Cart.add_Changed[Cart System.Action=>Cart]  false",
		"Cart.Waits: System.Threading.Tasks.Task.Delay[-1 System.Threading.CancellationToken]  false",
		`Cart.Uses: System.IO.File.OpenRead["]  true`,
		`Cart.UsesSometimes: System.IO.File.OpenRead["]  false`,
	} {
		if !slices.Contains(got, want) {
			t.Errorf("missing %s in:\n%s", want, strings.Join(got, "\n"))
		}
	}
}

func TestDamageIsAnErrorAndNoCrash(t *testing.T) {
	whole, random := must(os.ReadFile(compile(t, "sample.cs").DLL)), rand.New(rand.NewPCG(1, 2))
	refused := 0
	for range 2000 {
		damaged := slices.Clone(whole)
		for range 8 {
			damaged[random.IntN(len(damaged))] = byte(random.Uint32())
		}
		if _, err := describe(damaged); err != nil {
			refused++
		}
	}
	if refused == 0 {
		t.Error("no damage was noticed")
	}
}

func FuzzAssembly(f *testing.F) {
	f.Add(must(os.ReadFile(compile(f, "sample.cs").DLL)))
	f.Fuzz(func(t *testing.T, content []byte) {
		if lines, err := describe(content); err != nil && lines != nil {
			t.Errorf("%d lines beside the error %v", len(lines), err)
		}
	})
}
