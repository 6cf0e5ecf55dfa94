package gcdump

import (
	"bytes"
	"strings"
	"testing"

	"leaktrace/event"
	"leaktrace/internal/testkit/heaptest"
)

const oddName = "Café.Größe𝒳"

func scripted() []byte {
	p := heaptest.New()
	changed, subscribe := p.Event("System.EventHandler")
	p.Static("Changed", changed)
	for range 3 {
		subscribe(p.New(oddName, 300))
	}
	return p.Dump(heaptest.Dump{Process: oddName, PID: 7, StandsFor: map[string]float32{oddName: 2.5}})
}

func TestTextIsUTF16(t *testing.T) {
	if d, err := parse(scripted()); err != nil || d.process != oddName || d.pid != 7 || !d.sampled {
		t.Errorf("got %+v, %v", d, err)
	}
}

func TestRefusals(t *testing.T) {
	whole := scripted()
	changed := func(old, with string) []byte { return bytes.Replace(whole, []byte(old), []byte(with), 1) }
	for want, data := range map[string][]byte{
		"is cut short":  whole[:len(whole)/2],
		"of version 7":  changed("\x01\x0a\x00\x00\x00\x08", "\x01\x07\x00\x00\x00\x04"),
		"a list claims": changed("\x00\x00\x00\x09\x00\x00\x00UNDEFINED", "\x00\x00\x70\x09\x00\x00\x00UNDEFINED"),
	} {
		if _, err := parse(data); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestTypeNames(t *testing.T) {
	for name, want := range map[string]string{
		"System.Byte[] (Bytes > 10K,NoPtrs,ElemSize=1)": "System.Byte[]",
		"List<App.Page>":          "List[App.Page]",
		"App.Page+[]c":            "App.Page+<>c",
		"App.Page+[Load]d__3":     "App.Page+<Load>d__3",
		"[RCW Windows.UI.Window]": "System.__ComObject",
	} {
		if got := runtimeName(name); got != want {
			t.Errorf("%s reads as %s, want %s", name, got, want)
		}
	}
}

func FuzzDump(f *testing.F) {
	f.Add(scripted())
	f.Fuzz(func(_ *testing.T, data []byte) {
		if d, err := parse(data); err == nil {
			d.anchors()
			newEmitter(func(event.Event) {}, 1).send(d)
		}
	})
}
