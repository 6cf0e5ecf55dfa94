package analyze_test

import (
	"encoding/binary"
	"fmt"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"leaktrace/internal/analyze"
	"leaktrace/internal/testkit/etlscript"
)

// runtime scripts a .NET process as ETW shows it.
type runtime struct {
	app
	finalizer *etlscript.Thread
	addresses map[string]uint64
	gcs       uint32
	// survivors are the objects that the next collection keeps for their finalizers.
	survivors []uint64
}

func newRuntime(a app) *runtime {
	r := &runtime{app: a, finalizer: a.Main.StartThread(nil), addresses: map[string]uint64{}}
	r.log(a.Main, 152, nil, uint64(1), uint64(1), uint64(0), `C:\app\app.dll`)
	return r
}

func payload(fields ...any) (b []byte) {
	for _, field := range fields {
		if text, ok := field.(string); ok {
			field = append(utf16.Encode([]rune(text)), 0)
		}
		b, _ = binary.Append(b, binary.LittleEndian, field)
	}
	return b
}

func (r *runtime) log(on *etlscript.Thread, id uint16, stack etlscript.Stack, fields ...any) {
	on.Log(etlscript.Record{Provider: etlscript.Runtime, ID: id, Version: 1, Payload: payload(fields...), Stack: stack})
}

// in is a stack of managed methods, innermost first.
func (r *runtime) in(methods ...string) (stack etlscript.Stack) {
	for _, method := range methods {
		if r.addresses[method] == 0 {
			start, dot := 0x7_0000_0000+0x100*uint64(len(r.addresses)), strings.LastIndex(strings.Replace(method, "..", ".!", 1), ".")
			r.addresses[method] = start
			r.log(r.Main, 143, nil, start, uint64(1), start, uint32(0x100), uint32(0), uint32(8), method[:dot], method[dot+1:])
		}
		stack = append(stack, r.addresses[method]+8)
	}
	return stack
}

func (r *runtime) typeID(name string) uint64 {
	if r.addresses[name] == 0 {
		r.addresses[name] = uint64(len(r.addresses) + 1)
		r.log(r.Main, 15, nil, uint32(1), uint16(0), r.addresses[name], uint64(1), uint32(0), uint32(0), uint8(18), name, uint32(0))
	}
	return r.addresses[name]
}

func (r *runtime) allocate(typeName string, methods ...string) {
	r.log(r.Main, 20, r.in(methods...), uint64(0), r.typeID(typeName), uint32(1), uint64(64), uint16(0))
}

func (r *runtime) collect() {
	r.gcs++
	r.log(r.Main, 1, nil, r.gcs, uint32(2), uint32(0), uint32(0), uint16(0))
	for _, address := range r.survivors {
		r.log(r.Main, 21, nil, uint32(0), uint32(1), uint16(0), address, uint64(64))
	}
	r.survivors = nil
	r.log(r.Main, 2, nil, r.gcs, uint32(2), uint16(0))
}

// rounds repeats some work, and collects after every 25. The finalizer then runs what the work returned.
func (r *runtime) rounds(work func() (finalize func())) {
	for range 6 {
		var pending []func()
		for range 25 {
			if finalize := work(); finalize != nil {
				pending = append(pending, finalize)
			}
			r.Sleep(50 * time.Millisecond)
		}
		if r.collect(); pending != nil {
			r.log(r.finalizer, 14, nil, uint16(0))
			for _, finalize := range pending {
				finalize()
			}
			r.log(r.finalizer, 13, nil, uint32(len(pending)), uint16(0))
		}
	}
}

func (r *runtime) drop(typeName string, methods ...string) func() {
	h := r.Main.Open(typeName, r.in(methods...))
	return func() { r.finalizer.Close(h) }
}

// expect wants one finding, beside any doubt of App.Receiver, which begins as "verdict thing at site: advice".
func expect(t *testing.T, name, want string, script func(*runtime)) {
	t.Helper()
	var got []string
	for _, f := range diagnoseFile(t, scripted(t, etlscript.Options{}, func(a app) { script(newRuntime(a)) }), false, analyze.Options{}).Findings {
		if f.Verdict.NeedsAttention() && (f.Verdict != "unclear" || !strings.Contains(f.Site, "App.Receiver")) {
			got = append(got, fmt.Sprintf("%s %s at %s: %s", f.Verdict, f.Thing, strings.TrimPrefix(f.Site, "app.dll!"), f.Advice))
		}
	}
	if len(got) != 1 || !strings.HasPrefix(got[0], want) {
		t.Errorf("%s:\n got %q\nwant %s", name, got, want)
	}
}

func TestKindsOfBugOverETW(t *testing.T) {
	const socket, connect, request = "System.Net.Sockets.Socket..ctor", "System.Net.Http.HttpConnectionPool.ConnectAsync", "System.Net.Http.HttpRequestMessage"
	expect(t, "an owner", "undisposed TcpClients at App.Probe.Check: Dispose the TcpClient", func(r *runtime) {
		r.rounds(func() func() { return r.drop("File", socket, "System.Net.Sockets.TcpClient..ctor", "App.Probe.Check") })
	})
	expect(t, "a client for each call", "undisposed HttpClients' connections at App.Prices.LookUp: Share one", func(r *runtime) {
		r.rounds(func() func() {
			r.allocate("System.Net.Http.HttpClient", "App.Prices.LookUp")
			r.allocate(request, "System.Net.Http.HttpClient.GetAsync", "App.Prices.Get")
			return r.drop("File", socket, connect)
		})
	})
	expect(t, "an unread response", "undisposed connections held by unread HttpResponseMessages at App.Prices.Get: Dispose the response", func(r *runtime) {
		r.allocate("System.Net.Http.HttpClient", "App.Prices.Start")
		r.rounds(func() func() {
			r.allocate(request, "System.Net.Http.HttpClient.GetStringAsync", "App.Prices.Read")
			r.allocate(request, "System.Net.Http.HttpClient.GetAsync", "App.Prices.Get")
			return r.drop("File", socket, connect)
		})
	})
	expect(t, "what a library drops by itself", "unclear  at App.Hooks.Run: If your code receives", func(r *runtime) {
		r.rounds(func() func() {
			return r.drop("Event", "System.Threading.ManualResetEvent..ctor", "System.Diagnostics.Process.Close", "App.Hooks.Run")
		})
	})
	expect(t, "a blocked finalizer", "leak objects queued behind a blocked finalizer at App.Link.Finalize: Do not wait in the finalizer of Link", func(r *runtime) {
		r.collect()
		r.log(r.finalizer, 14, nil, uint16(0))
		r.log(r.finalizer, 29, nil, r.typeID("App.Link"), uint64(8), uint16(0))
		r.rounds(func() func() {
			r.drop("File", "System.IO.FileStream..ctor", "App.Scanner.Scan")
			return nil
		})
	})
	var id uint64
	expect(t, "generated assemblies", "leak generated assemblies at App.Bills.Write: Build the XmlSerializer once", func(r *runtime) {
		r.rounds(func() func() {
			id++
			r.log(r.Main, 152, r.in("System.Xml.Serialization.XmlSerializer..ctor", "App.Bills.Write"), 100+id, id, uint64(0), "Generated")
			return nil
		})
	})
	expect(t, "a starved pool, beside timers that are disposed", "leak  at App.Analyzer.Start", func(r *runtime) {
		timer := func(event uint16, id uint64, stack etlscript.Stack) {
			r.Main.Log(etlscript.Record{Provider: etlscript.Framework, ID: event, Stack: stack, Payload: payload(id, uint32(1), "", uint32(1), uint32(0), uint32(200))})
		}
		var n uint64
		r.rounds(func() func() {
			n++
			// The loop is recompiled after six rounds, which gives both sites a new stack.
			loop := map[bool]string{false: "App.Program.Main", true: "App.Program.MainOptimised"}[n > 6]
			timer(150, n, r.in("App.Analyzer.Start", loop))
			timer(150, 1000+n, r.in("App.Receiver.Start", loop))
			// Only the first few ever get a thread, and late.
			for id := uint64(1); id <= 6 && n%20 == 0; id++ {
				timer(151, id, nil)
			}
			return nil
		})
	})
	armSlowTimer := func(r *runtime) {
		id++
		r.Main.Log(etlscript.Record{
			Provider: etlscript.Framework, ID: 150, Stack: r.in("App.Gateway.Watch"),
			Payload: payload(id, uint32(1), "", uint32(1), uint32(60_000), uint32(60_000)),
		})
	}
	const untold = "unclear  at App.Gateway.Watch: Record again with `leaktrace record --snapshot-every"
	expect(t, "slow timers, with no snapshot", untold, func(r *runtime) {
		r.rounds(func() func() {
			armSlowTimer(r)
			return nil
		})
	})
	expect(t, "slow timers during half of the work", untold, func(r *runtime) {
		for _, arming := range []bool{true, false} {
			r.rounds(func() func() {
				if arming {
					armSlowTimer(r)
				}
				r.Main.Close(r.Main.Open("File", r.in("App.Program.Save")))
				return nil
			})
		}
	})
}

// The executable of a single-file program holds both the runtime and the thin wrappers through which its libraries call the system.
func TestASingleFileProgramKeepsItsOwnHandles(t *testing.T) {
	expect(t, "files of the program's and of the runtime's", "leak FileStreams at App.Spool.Open", func(r *runtime) {
		r.log(r.Main, 152, nil, uint64(2), uint64(2), uint64(0), `C:\app\System.Private.CoreLib.dll`)
		wrapper := etlscript.Stack{r.Exe.At(0x10)}
		loader := etlscript.Stack{r.Exe.At(0x20), r.Exe.At(0x30), r.Exe.At(0x40), r.Exe.At(0x50)}
		r.rounds(func() func() {
			r.Main.Open("File", append(wrapper, r.in("System.IO.FileStream..ctor", "App.Spool.Open")...))
			r.Main.Open("File", append(loader, r.in("App.Plugins.Call")...))
			return nil
		})
	})
}

func TestAStackThatIsCutShortCountsForItsLine(t *testing.T) {
	report := diagnoseFile(t, scripted(t, etlscript.Options{}, func(a app) {
		r, calls := newRuntime(a), 0
		whole := append(r.in("Microsoft.Win32.RegistryKey.OpenSubKey", "App.Settings.Read", "App.Main"), r.Exe.At(0x10))
		r.rounds(func() func() {
			switch calls++; calls {
			case 30:
				r.Main.Open("Key", whole[:1])
			case 60:
				r.Main.Open("Key", whole[:2])
			default:
				r.Main.Open("Key", whole)
			}
			return nil
		})
	}), false, analyze.Options{})
	if f := report.Findings[0]; f.Outstanding != 150 || f.Site != "app.dll!App.Settings.Read" || f.Caller != "" {
		t.Errorf("%d at %s, called by %q", f.Outstanding, f.Site, f.Caller)
	}
}
