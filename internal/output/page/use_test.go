package page

import (
	"strconv"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"leaktrace/agent"
	"leaktrace/internal/analyze"
	"leaktrace/internal/finding"
	"leaktrace/internal/symbolize"
	"leaktrace/internal/symbolize/locate"
	"leaktrace/internal/testkit/testenv"
)

func (b *tab) run(script string) {
	b.t.Helper()
	b.do(chromedp.Evaluate[chromedp.Void](script))
}

func (b *tab) expectText(selector string, wants ...string) {
	b.t.Helper()
	for _, want := range wants {
		b.expect(`all(`+strconv.Quote(selector)+`)[0].textContent.replaceAll(/\s+/g, " ").includes(`+strconv.Quote(want)+`) || all(`+strconv.Quote(selector)+`)[0].textContent`, "true")
	}
}

// expectToFit narrows the window to a phone's.
func (b *tab) expectToFit() {
	b.t.Helper()
	b.do(chromedp.EmulateViewport(360, 800))
	b.run(`document.querySelectorAll("details").forEach(d => d.open = true)`)
	b.expect(`document.documentElement.scrollWidth <= innerWidth`, "true")
}

func openShared(t *testing.T, file string, options analyze.Options) *tab {
	t.Helper()
	var path locate.Path
	if err := path.Add(testenv.Shared(t, "symbols")); err != nil {
		t.Fatal(err)
	}
	opened, err := agent.Open(t.Context(), testenv.Shared(t, "traces/"+file), agent.Options{})
	if err != nil {
		t.Fatal(err)
	}
	defer opened.Close()
	options.Symbols = &symbolize.Resolver{Locator: locate.New(locate.Options{Path: path})}
	result, err := analyze.Run(t.Context(), opened.Reader, options)
	if err != nil {
		t.Fatal(err)
	}
	return open(t, render(t, result.Report, result.Heaps...))
}

func TestBackRestoresTheView(t *testing.T) {
	b := open(t, render(t, sample(asIs)))
	const view = `[all("#process :checked")[0].text, all("#flame-out")[0].disabled, all("#finding-b2")[0].open]`
	b.press("#process", kb.ArrowDown)
	b.expect(view, "busy.exe (4),true,false")
	b.press("#flame-graph button", kb.ArrowDown+kb.ArrowDown+kb.Enter)
	b.expect(view, "app.exe (7): leak,false,false")
	b.run(`location.hash = "finding-b2"`)
	b.expect(view, "app.exe (7): leak,true,true")
	b.run(`history.back()`)
	b.expect(view, "app.exe (7): leak,false,false")
	b.press("#flame-all", kb.Enter)
	b.expect(view, "app.exe (7): leak,true,false")
	b.run(`history.go(-2)`)
	b.expect(view, "busy.exe (4),true,false")
}

func TestAFindingCanBeCopied(t *testing.T) {
	b := open(t, render(t, sample(asIs)))
	b.run(`addEventListener("copy", () => window.copied = String(getSelection()))`)
	b.press("#finding-a1 .copy", kb.Enter)
	b.expect(`/^LEAK +40 File.*evidence.*app.c:14.*advice/s.test(window.copied)`, "true")
	b.expect(`all("#finding-a1 .chain li").map(step => step.textContent)`, "root,holder")
	b.expectToFit()
}

func TestADescriptorShowsItsPeerAndItsLimit(t *testing.T) {
	report := sample(asIs)
	f := &report.Findings[0]
	f.Type, f.Call, f.Limit, f.Names = "Socket", "socket", 1024, []finding.Name{{Name: "tcp 10.0.0.7:5432 CLOSE_WAIT", Count: 40}}
	open(t, render(t, report)).expectText("#finding-a1", "limit1,024", "tcp 10.0.0.7:5432 CLOSE_WAIT × 40", "Callssocket")
}

func TestTheBlamedCallerLeads(t *testing.T) {
	b := openShared(t, "handles/server.etl.zip", analyze.Options{})
	b.expectText(".finding summary", "from begin_session orders.c:10 through new_event orders.c:9")
	b.expect(`all("header")[0].nextElementSibling.id`, "coverage")
	b.expectToFit()
}

func TestAWindowIsStatedAndBoundsTheCurves(t *testing.T) {
	b := openShared(t, "handles/server.etl.zip", analyze.Options{From: "60s", To: "120s"})
	b.expectText("h1", "between 60s and 120s")
	b.expect(`plots.size > 1 && [...plots.values()].every(plot => plot.data[0][0] >= 60 && plot.data[0].at(-1) <= 120)`, "true")
}

func TestGDIFindings(t *testing.T) {
	b := openShared(t, "handles/desktop.etl.zip", analyze.Options{})
	b.expectText("#findings", "Pen", "flush_batch", "Icon")
	b.expect(painted(".finding", "leak"), "true")
}

func TestADumpShowsSuspectsAndNoVerdict(t *testing.T) {
	b := openShared(t, "gcdump/maui-windows.gcdump", analyze.Options{})
	b.expectText("h1", "only suspects")
	b.expectText("#heap", "LeakyPage")
	b.expect(`[all("#suspects .chain").length > 0, all(".finding").length]`, "true,0")
	b.expectToFit()
}

func TestARecordingWithSnapshots(t *testing.T) {
	b := openShared(t, "dotnet/event-handler.nettrace", analyze.Options{})
	b.expect(`all(".chain li").length > 0 && all(".chain li").every(step => !/× 0\b|0x0$/.test(step.textContent))`, "true")
	const sites = `[...all("#more details").find(d => d.textContent.startsWith("Top allocations")).querySelectorAll("tbody tr")].map(row => row.cells[0].textContent + row.cells[1].textContent)`
	b.expect(`new Set(`+sites+`).size === `+sites+`.length`, "true")
}
