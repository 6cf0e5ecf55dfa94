package stacks

import (
	"testing"

	"leaktrace/internal/table"
)

func TestCompilerMadeNamesReadAsTheirSource(t *testing.T) {
	for name, want := range map[string]string{
		"App.Program.Main":                        "App.Program.Main",
		"App.Outer+Inner..ctor":                   "App.Outer.Inner..ctor",
		"Program+<>c.<Main>b__1_0":                "Program.Main",
		"Program+<>c__DisplayClass2_0.<Run>b__0":  "Program.Run",
		"App.Program+<Fetch>d__4.MoveNext":        "App.Program.Fetch",
		"Program+<>c+<<Main>b__1_1>d.MoveNext":    "Program.Main",
		"Program.<Run>g__Local|0_0":               "Program.Run",
		"Program+<<Main>$>d__0.MoveNext":          "Program.Main",
		"App.Page+<>c.<.ctor>b__0_0":              "App.Page..ctor",
		"App.Pool`1[System.Int32[]].Rent":         "App.Pool.Rent",
		"App.Pool`1+<Fill>d__2[__Canon].MoveNext": "App.Pool.Fill",
	} {
		if got := SourceMethod(name); got != want {
			t.Errorf("%s reads %s, want %s", name, got, want)
		}
	}
}

func TestAddressesResolveByTime(t *testing.T) {
	owner := table.Owner{Process: 1, PID: 100}
	code := NewCodeMap()
	module := func(op string, at int64, name string) {
		code.AddModule(&table.Module{At: table.At{Nanos: at}, Owner: owner, Op: op, Name: name, Base: 0x1000, Size: 0x1000})
	}
	method := func(op string, at, id int64, name string) {
		code.AddMethod(&table.Method{At: table.At{Nanos: at}, Owner: owner, Op: op, MethodID: id, Start: 0x9000, Size: 0x100, TypeName: "T", Name: name})
	}
	module(table.OpEnd, 10, "first.dll") // known only by its unload
	module(table.OpStart, 20, "second.dll")
	module(table.OpEnd, 30, "second.dll")
	module(table.OpSeen, 99, "third.dll") // known only from the end rundown
	method(table.OpStart, 1, 7, "Dynamic")
	method(table.OpEnd, 10, 7, "Dynamic")
	method(table.OpStart, 20, 8, "Later")
	for at, want := range map[int64][2]string{
		5: {"first.dll+0x1000", "T.Dynamic"}, 25: {"second.dll+0x1000", "T.Later"}, 40: {"third.dll+0x1000", "T.Later"},
	} {
		// Both return addresses lie one past the end of their code.
		s := code.Place(&table.RawStack{At: table.At{Nanos: at}, Owner: owner, Addresses: []int64{0x2000, 0x9100}})
		for i, l := range s.Locations {
			if l.Label(Ownership{}); l.Frames[0].String() != want[i] {
				t.Errorf("at %d: %s, want %s", at, l.Frames[0], want[i])
			}
		}
	}
}

func TestWhoseCodeItIs(t *testing.T) {
	for _, c := range []struct {
		name, path, method string
		owners             Ownership
		own                bool
	}{
		{name: "app.exe", path: `\Device\HarddiskVolume3\Apps\app.exe`, own: true},
		{name: "app.exe", path: `D:\src\Windows\app.exe`, own: true},
		{name: "rpcrt4.dll", path: `\Device\HarddiskVolume3\Windows\System32\rpcrt4.dll`},
		{name: "wow64cpu.dll", path: `\Windows\System32\wow64cpu.dll`},
		{name: "ucrtbase.dll", path: `C:\Apps\ucrtbase.dll`},
		{name: "Shop.dll", path: `C:\Windows\Microsoft.NET\Framework64\v4.0.30319\Temporary ASP.NET Files\root\Shop.dll`, method: "Shop.Cart.Add", own: true},
		{name: "System.Net.Http.dll", path: `/app/System.Net.Http.dll`, method: "System.Net.Http.HttpClient.Send"},
		{name: "app.dll", path: `/app/app.dll`, method: "System.Collections.Generic.List`1[App.Item].Add"},
		{name: "app.dll", path: `/app/app.dll`, method: "Systematic.Run", own: true},
		{name: "app.dll", path: `/app/app.dll`, method: "Util.Io.Open", owners: NewOwnership(nil, []string{"util"})},
		{name: "app.dll", path: `/app/app.dll`, method: "Utility.Open", owners: NewOwnership(nil, []string{"util"}), own: true},
		{name: "spoolsv.exe", path: `C:\Windows\System32\spoolsv.exe`, owners: NewOwnership([]string{"spool*"}, nil), own: true},
	} {
		l := Location{Module: &Module{Name: c.name, System: isSystemModule(c.name, c.path)}, Method: c.method}
		if l.Label(c.owners); l.Frames[0].Own != c.own {
			t.Errorf("%s %s: own = %v", c.path, c.method, !c.own)
		}
	}
}
