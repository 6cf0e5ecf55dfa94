package page

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/cdproto/log"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"

	"leaktrace/internal/analyze/heap"
	"leaktrace/internal/finding"
	"leaktrace/internal/testkit/testenv"
)

func render(t testing.TB, report *finding.Report, heaps ...*heap.Heap) []byte {
	t.Helper()
	var html bytes.Buffer
	if err := Write(&html, report, heaps); err != nil {
		t.Fatal(err)
	}
	return html.Bytes()
}

// tab is a page open in headless Chromium.
type tab struct {
	t   *testing.T
	ctx context.Context

	mu         sync.Mutex
	complaints []string
}

// open loads a page from a file. The test fails if the page logs, throws or requests anything.
func open(t *testing.T, html []byte) *tab {
	t.Helper()
	path := filepath.Join(t.TempDir(), "report.html")
	if err := os.WriteFile(path, html, 0o600); err != nil {
		t.Fatal(err)
	}
	address := (&url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(path), "/")}).String()
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Minute)
	t.Cleanup(cancel)
	// chromedp turns the sandbox off only for root, who cannot start Chromium with it.
	ctx, cancel = chromedp.NewExecAllocator(ctx, append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(testenv.Tool(t, "chromium")), chromedp.DisableGPU, chromedp.WindowSize(1280, 900),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true))...)
	t.Cleanup(cancel)
	b := &tab{t: t}
	b.ctx, cancel = chromedp.NewContext(ctx, chromedp.WithListener(func(event any) { b.listen(address, event) }))
	t.Cleanup(cancel)
	t.Cleanup(func() {
		for _, complaint := range b.takeComplaints() {
			t.Error(complaint)
		}
	})
	b.do(chromedp.Navigate(address))
	return b
}

func (b *tab) listen(address string, event any) {
	switch e := event.(type) {
	case *network.EventRequestWillBeSent:
		if e.Request.URL == address {
			return
		}
	case *log.EventEntryAdded, *runtime.EventConsoleAPICalled, *runtime.EventExceptionThrown:
	default:
		return
	}
	details, _ := json.Marshal(event)
	b.mu.Lock()
	defer b.mu.Unlock()
	b.complaints = append(b.complaints, fmt.Sprintf("%T %.600s", event, details))
}

// takeComplaints lets the page draw two more frames, and returns what it has logged, thrown or requested.
func (b *tab) takeComplaints() []string {
	b.do(chromedp.Evaluate[chromedp.Void](`new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))`, chromedp.EvalAwaitPromise))
	b.mu.Lock()
	defer b.mu.Unlock()
	taken := b.complaints
	b.complaints = nil
	return taken
}

func (b *tab) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	if err := chromedp.Do(b.ctx, steps...); err != nil {
		b.t.Fatal(err)
	}
}

func (b *tab) press(selector, keys string) {
	b.t.Helper()
	b.do(chromedp.Focus(chromedp.CSS(selector)), chromedp.KeyEvent(keys))
}

// drag moves the mouse across an element with its button down, between two shares of its width.
func (b *tab) drag(selector string, from, to float64) {
	b.t.Helper()
	box, err := chromedp.Run(b.ctx, chromedp.Evaluate[struct{ Left, Top, Width float64 }](fmt.Sprintf(
		`{ const box = document.querySelector(%q).getBoundingClientRect(); ({Left: box.left, Top: box.top, Width: box.width}) }`, selector)))
	if err != nil {
		b.t.Fatal(err)
	}
	at := func(kind input.DispatchMouseEventType, share float64) chromedp.Action[chromedp.Void] {
		return chromedp.MouseEvent(kind, box.Left+share*box.Width, box.Top+20, chromedp.ButtonLeft)
	}
	b.do(at("mouseMoved", from), at("mousePressed", from), at("mouseMoved", to), at("mouseReleased", to), chromedp.MouseEvent("mouseMoved", 0, 0))
}

// expect waits until a JavaScript expression, as a string, is want. In it, all(selector) is an array of elements.
func (b *tab) expect(expression, want string) {
	b.t.Helper()
	script := `{ const all = (selector) => [...document.querySelectorAll(selector)]; String(` + expression + `) }`
	for deadline := time.Now().Add(20 * time.Second); ; time.Sleep(50 * time.Millisecond) {
		got, err := chromedp.Run(b.ctx, chromedp.Evaluate[string](script))
		if err == nil && got == want {
			return
		}
		if err != nil || time.Now().After(deadline) {
			b.t.Fatalf("%s\n got %q, %v\nwant %q", expression, got, err, want)
		}
	}
}

// painted is an expression: whether the first canvas under selector has a good many pixels of a theme colour.
func painted(selector, color string) string {
	return fmt.Sprintf(`(() => {
		const canvas = all(%q + " canvas")[0];
		if (!canvas) return false;
		const want = parseInt(getComputedStyle(canvas).getPropertyValue("--%s").slice(1), 16);
		const copy = new OffscreenCanvas(canvas.width, canvas.height).getContext("2d");
		copy.drawImage(canvas, 0, 0);
		const rgba = new DataView(copy.getImageData(0, 0, canvas.width, canvas.height).data.buffer);
		let count = 0;
		for (let i = 0; i < rgba.byteLength; i += 4) count += rgba.getUint32(i) >>> 8 === want;
		return count > 30;
	})()`, selector, color)
}
