package symbolize

import (
	"bytes"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/uuid"

	"leaktrace/internal/finding"
	"leaktrace/internal/symbolize/debuginfo"
	"leaktrace/internal/symbolize/image"
	"leaktrace/internal/symbolize/locate"
	"leaktrace/internal/symbolize/portable"
	"leaktrace/internal/symbolize/stacks"
	"leaktrace/internal/testkit/symtest"
	"leaktrace/internal/testkit/testenv"
	"leaktrace/trace"
)

func resolve(t *testing.T, path string, locations ...*stacks.Location) *Resolver {
	t.Helper()
	dir := t.TempDir()
	w, err := trace.Create(dir, trace.Manifest{})
	if err == nil {
		err = w.Close(trace.Manifest{})
	}
	if err != nil {
		t.Fatal(err)
	}
	reader, err := trace.Open(dir)
	if err != nil {
		t.Fatal(err)
	}
	var options locate.Options
	if err := options.Path.Add(path); err != nil {
		t.Fatal(err)
	}
	r := &Resolver{Locator: locate.New(options)}
	if _, err := r.Resolve(t.Context(), reader, locations, locations); err != nil {
		t.Fatal(err)
	}
	return r
}

func TestAssemblyWithWindowsPDB(t *testing.T) {
	id := debuginfo.ID{GUID: uuid.New(), Age: 1}
	dir := t.TempDir()
	symtest.Write(t, filepath.Join(dir, "Ops.pdb"), symtest.Script{
		ID: id, Symbols: [][]byte{symtest.Method(0x06000004, 0)}, Subsections: [][]byte{symtest.Lines(0, 100, 0, 20, 8, 21)},
	}.Bytes())
	module := &stacks.Module{Name: "Ops.exe", Managed: true, PDBPath: `C:\obj\Ops.pdb`, PDBGUID: id.GUID.String(), PDBAge: id.Age}
	mapped := &stacks.Location{Module: module, Method: "Ops.Poll", Token: 0x06000004, IL: 9}
	unmapped := &stacks.Location{Module: module, Method: "Ops.Poll", Token: 0x06000004, IL: -1}
	resolve(t, dir, mapped, unmapped)
	if diff := cmp.Diff([]stacks.Symbol{{Position: debuginfo.Position{File: symtest.ScriptedFile, Line: 21}}}, mapped.Symbols); diff != "" || unmapped.Symbols != nil {
		t.Errorf("with no IL offset: %v; with one:\n%s", unmapped.Symbols, diff)
	}
}

func TestALineNamesThePInvokeThatItCalls(t *testing.T) {
	assembly := symtest.Assembly(t, `using System.Runtime.InteropServices;
		static class App {
			static void Main() { }
			static void One() => Open();
			static void Twice() => Open(Open());
			static void Two() => Close(Open());
			static void Managed() => One();
			[DllImport("native")] static extern int Open(int flags = 0);
			[DllImport("native")] static extern int Close(int handle);
		}`)
	data := symtest.Read(t, assembly)
	f, err := image.Open(bytes.NewReader(data), int64(len(data)))
	if err != nil {
		t.Fatal(err)
	}
	module := &stacks.Module{Name: "app.dll", Managed: true, PDBPath: "app.pdb", PDBGUID: f.PDBs[0].ID.GUID.String(), PDBAge: 1}
	var methods []*stacks.Location
	for row := range uint32(5) {
		methods = append(methods, &stacks.Location{Module: module, Method: "App.Any", Token: 0x06000001 + row})
	}
	resolve(t, filepath.Dir(assembly), methods...)
	callees := map[int]string{}
	for _, l := range methods {
		for _, s := range l.Symbols {
			callees[s.Line] = s.Callee
		}
	}
	if diff := cmp.Diff(map[int]string{3: "", 4: "Open", 5: "Open", 6: "", 7: ""}, callees); diff != "" {
		t.Error(diff)
	}
}

func TestPortablePDBFromAServer(t *testing.T) {
	data := symtest.Read(t, testenv.Shared(t, "traces/dotnet/programs/load.pdb"))
	f, err := portable.Open(bytes.NewReader(data), int64(len(data)))
	if err != nil {
		t.Fatal(err)
	}
	store := t.TempDir()
	symtest.Write(t, filepath.Join(store, "load.pdb", fmt.Sprintf("%XFFFFFFFF", f.ID.GUID[:]), "load.pdb"), data)
	server := httptest.NewServer(http.FileServer(http.Dir(store)))
	defer server.Close()
	module := &stacks.Module{Name: "load.dll", Managed: true, PDBPath: "/obj/load.pdb", PDBGUID: f.ID.GUID.String(), PDBAge: 1}
	var methods []*stacks.Location
	for row := range uint32(8) {
		methods = append(methods, &stacks.Location{Module: module, Method: "Load.Any", Token: 0x06000001 + row})
	}
	r := resolve(t, "srv*"+t.TempDir()+"*"+server.URL, methods...)
	if !slices.ContainsFunc(methods, func(l *stacks.Location) bool { return len(l.Symbols) == 1 && l.Symbols[0].File == "/src/load.cs" }) {
		t.Errorf("no method has a line; missing %v", r.missing)
	}
}

// With all its functions in one section, a stripped PDB cannot tell where a public function ends. The image can.
func TestStaticFunctionDoesNotTakeAPublicName(t *testing.T) {
	built := symtest.Program{Arch: "x86_64", Flags: []string{"-O0", "-g0"}, Source: `
		int leaf() { return 1; }
		static int hidden() { return leaf() + 1; }
		extern "C" __declspec(dllexport) int shown() { return hidden() + 2; }`}.Build(t)
	data := symtest.Read(t, built.Image)
	f, err := image.Open(bytes.NewReader(data), int64(len(data)))
	if err != nil {
		t.Fatal(err)
	}
	module := &stacks.Module{Name: "app.dll", PDBPath: "app.pdb", PDBGUID: f.PDBs[0].ID.GUID.String(), PDBAge: f.PDBs[0].ID.Age}
	var functions []*stacks.Location // those that make calls, in order
	for rva := range f.Size {
		if start, known := f.FunctionStart(rva); known && start == rva {
			functions = append(functions, &stacks.Location{Module: module, Offset: uint64(rva) + 9})
		}
	}
	resolve(t, built.Dir, functions...)
	if len(functions) != 2 || len(functions[0].Symbols) != 1 || functions[0].Symbols[0].Function != "shown" || functions[1].Symbols != nil {
		t.Errorf("got %+v and %+v, want shown and then no name", functions[0], functions[len(functions)-1])
	}
}

func TestOnlyPDBsThatMatterAreListed(t *testing.T) {
	var locations []*stacks.Location
	for _, name := range []string{"app.exe", "ntdll.dll", "rpcrt4.dll", "tidy.dll"} {
		locations = append(locations, &stacks.Location{Module: &stacks.Module{Name: name, PDBPath: name + ".pdb", PDBGUID: uuid.NewString()}, Offset: 0x1000})
	}
	report := finding.Report{Findings: []finding.Finding{
		{Verdict: finding.Leak, Stack: []finding.Frame{{Module: "app.exe", Own: true}, {Module: "app.exe", Own: true}, {Module: "ntdll.dll"}}},
		{Verdict: finding.Leak, Stack: []finding.Frame{{Module: "rpcrt4.dll"}}},
		{Verdict: finding.Balanced, Stack: []finding.Frame{{Module: "tidy.dll", Own: true}}},
	}}
	resolve(t, "", locations...).Annotate(&report)
	var got []string
	for _, m := range report.MissingSymbols {
		got = append(got, m.PDB)
	}
	if diff := cmp.Diff([]string{"app.exe.pdb", "rpcrt4.dll.pdb"}, got); diff != "" {
		t.Error(diff)
	}
}
