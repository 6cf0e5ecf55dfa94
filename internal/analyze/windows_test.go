package analyze_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/uuid"

	"leaktrace/internal/analyze"
	"leaktrace/internal/table"
	"leaktrace/internal/testkit/etlscript"
	"leaktrace/internal/testkit/heaptest"
)

const (
	createGDI, destroyGDI, gdiOwner, renameGDI = 455, 456, 457, 458
	dcType, fontType, brushType                = 1, 10, 16
)

var win32k = uuid.MustParse("8c416c79-d49b-4f01-a467-e56d3aa8234c")

// gui logs one of Win32k's events. The fields are the handles, the type, the logon session and the owner.
func gui(on *etlscript.Thread, id uint16, stack etlscript.Stack, fields ...any) {
	on.Log(etlscript.Record{Provider: win32k, ID: id, Stack: stack, Payload: payload(fields...)})
}

func (a app) brush(id uint16, n uint64, at uint64) {
	gui(a.Main, id, etlscript.Stack{a.Exe.At(at)}, 0x10_0000+n, uint32(brushType), uint32(1), a.ID)
}

func (a app) park(n uint64) {
	gui(a.Main, renameGDI, nil, 0x10_0000+n, 0x110_0000+n, uint32(brushType), uint32(1), a.ID)
}

func TestGDIObjects(t *testing.T) {
	check(t, []scenario{
		{name: "the same value in another logon session", want: "leak Brush 40/40 0x10", script: func(a app) {
			other := a.Running("other.exe", 200)
			for n := range uint64(40) {
				a.brush(createGDI, n, 0x10)
				gui(other.Main, destroyGDI, other.Stack(0x20), 0x10_0000+n, uint32(brushType), uint32(2), other.ID)
			}
		}},
		{name: "a full handle cache", script: func(a app) {
			for n := range uint64(25) {
				a.brush(createGDI, n, 0x10)
				a.park(n)
			}
		}},
		{name: "more parked than the cache holds", want: "unclear Brush 90/90 0x10", because: "caches deleted objects", script: func(a app) {
			for n := range uint64(90) {
				a.brush(createGDI, n, 0x10)
				a.park(n)
			}
		}},
		{name: "a borrowed DC, given back", script: func(a app) {
			for range 90 {
				gui(a.Main, gdiOwner, a.Stack(0x10), uint64(0x1_0001), uint32(dcType), uint32(1), a.ID)
				gui(a.Main, gdiOwner, a.Stack(0x20), uint64(0x1_0001), uint32(dcType), uint32(1), uint32(0x8000_0012))
			}
		}},
		{name: "flat at the quota", want: "leak Brush 9990/9990 0x10", because: "at its limit of 10,000", script: func(a app) {
			for n := range uint64(9990) {
				a.brush(createGDI, n, 0x10)
			}
			a.work(20_000)
		}},
		{name: "deleted by the program just before its exit", want: "unclear Brush 0/40 0x10", script: func(a app) {
			for n := range uint64(40) {
				a.brush(createGDI, n, 0x10)
				a.work(50)
			}
			for n := range uint64(40) {
				a.brush(destroyGDI, n, 0x20)
			}
			a.Exit()
		}},
	})
}

func TestDrawingObjectsLeftToTheFinalizer(t *testing.T) {
	var n uint64
	expect(t, "a font, which Win32k sees", "undisposed  at App.View.Paint: Dispose the Font", func(r *runtime) {
		r.rounds(func() func() {
			n++
			value := 0xA_0000 + n
			gui(r.Main, createGDI, r.in("System.Drawing.Font.ToHfont", "App.View.Paint"), value, uint32(fontType), uint32(1), r.ID)
			return func() { gui(r.finalizer, destroyGDI, nil, value, uint32(fontType), uint32(1), r.ID) }
		})
	})
	expect(t, "a pen, which only GDI+ sees", "undisposed  at App.View.Paint: Dispose the Font, Pen", func(r *runtime) {
		r.rounds(func() func() {
			n += 64
			address := n
			r.log(r.Main, 20, r.in("App.View.Paint"), address, r.typeID("System.Drawing.Pen"), uint32(1), uint64(64), uint16(0))
			r.survivors = append(r.survivors, address)
			return func() { r.log(r.finalizer, 29, nil, r.typeID("System.Drawing.Pen"), address, uint16(0)) }
		})
	})
}

func TestGetGuiResourcesAuditsTheFindings(t *testing.T) {
	a := newManagedApp()
	for a.round = range 60 {
		a.rows = append(a.rows, &table.QuotaCount{At: a.now(), Owner: heaptest.Owner, Resource: "gdi", Count: 100 + int64(a.round), Quota: 500})
	}
	if found := a.diagnose(t, analyze.Options{}).Findings; len(found) != 1 || !strings.Contains(found[0].Evidence, "to 159 of a quota of 500") {
		t.Errorf("got %+v", found)
	}
}

func TestWhatAChildInherits(t *testing.T) {
	spawn := func(name string, exits bool) func(app) {
		return func(a app) {
			h := a.open("File", 0x10).Named(name)
			child := a.Main.Spawn("child.exe", 200, a.Stack(0x20), h)
			if a.Main.Close(h); exits {
				child.Exit()
			}
			a.work(50)
		}
	}
	check(t, []scenario{
		{name: "a socket", script: spawn(`\Device\Afd`, false), want: "unclear Socket 1/1 0x10", because: "child.exe (pid 200)"},
		{name: "a socket, in a child that has exited", script: spawn(`\Device\Afd`, true)},
		{name: "a pipe", script: spawn(`\Device\NamedPipe\out`, false)},
	})
}

func TestCodeThatIsNotThePrograms(t *testing.T) {
	module := func(base uint64, path string) etlscript.Module {
		return etlscript.Module{Path: path, Base: base << 24, Size: 0x1000}
	}
	ntdll, kernelBase := module(0x71, `C:\Windows\System32\ntdll.dll`), module(0x72, `C:\Windows\System32\KernelBase.dll`)
	guest, coreCLR := module(0x73, `C:\Vendor\guest.dll`), module(0x74, `C:\app\coreclr.dll`)
	leakAt := func(prepare func(*runtime), frames ...etlscript.Module) string {
		report := diagnoseFile(t, scripted(t, etlscript.Options{}, func(a app) {
			var stack etlscript.Stack
			for _, m := range frames {
				a.Load(m)
				stack = append(stack, m.At(0x10))
			}
			if prepare != nil {
				prepare(newRuntime(a))
			}
			for range 20 {
				a.Main.Open("Event", append(stack, a.Exe.At(0x10)))
			}
		}), false, analyze.Options{})
		return fmt.Sprint(report.Findings[0].Stack[0].Module, " ", report.Findings[0].Stack[0].Own)
	}
	for name, c := range map[string]struct{ got, want string }{
		"a hook beneath Windows' function": {leakAt(nil, ntdll, guest, kernelBase), "app.exe true"},
		"the program's DLL":                {leakAt(nil, ntdll, kernelBase, guest), "guest.dll true"},
		"a callback":                       {leakAt(nil, ntdll, kernelBase, guest, kernelBase), "guest.dll true"},
		"a DLL in Windows' programs too": {leakAt(func(r *runtime) {
			r.Running("conhost.exe", 300, module(0x75, `C:\Windows\System32\conhost.exe`), guest)
		}, ntdll, kernelBase, guest), "app.exe false"},
		"a host for app.dll": {leakAt(func(*runtime) {}, ntdll, kernelBase, coreCLR), "coreclr.dll false"},
		"a single file":      {leakAt(func(*runtime) {}, ntdll, kernelBase), "app.exe false"},
	} {
		if c.got != c.want {
			t.Errorf("%s: the site is in %s, want %s", name, c.got, c.want)
		}
	}
}
