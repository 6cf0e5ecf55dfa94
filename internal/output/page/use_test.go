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

func TestAFindingAndItsLinkCanBeCopied(t *testing.T) {
	b := open(t, render(t, sample(asIs)))
	b.run(`addEventListener("copy", () => window.copied = String(getSelection()))`)
	const labels = `all("[data-id=a1] .tools button").map(button => button.textContent)`
	b.press("[data-id=a1] .copy", kb.Enter)
	b.expect(`/^LEAK +40 File.*evidence.*app.c:14.*advice/s.test(window.copied)`, "true")
	b.expect(labels, "Copied,Copy link")
	b.expect(labels, "Copy,Copy link")

	b.press("[data-id=a1] .copy-link", kb.Enter)
	b.expect(`window.copied.replace(location.href, "")`, "#finding-a1/7.2/app.exe")
	b.expect(labels, "Copy,Copied")
	b.expect(labels, "Copy,Copy link")
	b.expect(`all("[data-id=a1] .chain li").map(step => step.textContent)`, "root,holder")
	b.expectToFit()
}

func TestADescriptorShowsItsPeerAndItsLimit(t *testing.T) {
	report := sample(asIs)
	f := &report.Findings[0]
	f.Type, f.Call, f.Limit, f.Names = "Socket", "socket", 1024, []finding.Name{{Name: "tcp 10.0.0.7:5432 CLOSE_WAIT", Count: 40}}
	open(t, render(t, report)).expectText("[data-id=a1]", "limit1,024", "tcp 10.0.0.7:5432 CLOSE_WAIT × 40", "Callssocket")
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
	b.expectText("#charts .chart", "GDI objects", "of the limit of 10,000")
}

func TestADumpShowsSuspectsAndNoVerdict(t *testing.T) {
	b := openShared(t, "gcdump/maui-windows.gcdump", analyze.Options{})
	b.expectText("h1", "only suspects")
	b.expectText("#suspects .panel", "4 × LeakyPage")
	b.expect(`all(".heap tr > td:first-child").some(cell => cell.title === "MauiApp3.LeakyPage")`, "true")
	b.expectText("#coverage .note", "Nothing could be checked")
	b.expect(`all("#coverage :is(.checked, .advice)").length`, "0")
	b.expect(`[all("#suspects .chain").length > 0, all(".finding").length]`, "true,0")
	b.expectToFit()
}

func TestARecordingWithSnapshots(t *testing.T) {
	b := openShared(t, "dotnet/event-handler.nettrace", analyze.Options{})
	b.expect(`all(".chain li").length > 0 && all(".chain li").every(step => !/× 0\b|0x0$/.test(step.textContent))`, "true")
	const sites = `[...all("#more details").find(d => d.textContent.startsWith("Top allocations")).querySelectorAll("tbody tr")].map(row => row.cells[0].textContent + row.cells[1].textContent)`
	b.expect(`new Set(`+sites+`).size === `+sites+`.length`, "true")
}

func TestEachFindingGivesItsReasonAndItsRules(t *testing.T) {
	b := openShared(t, "handles/server.etl.zip", analyze.Options{})
	b.expectText(".finding .reason summary", "Reason: steady-growth. They keep coming")
	b.press(".finding .reason summary", kb.Enter)
	b.expectText(".finding .reason[open]", "The evidence from opens and closes says leak.", "minimum count for a leak of this kind is 8", "steady-growthat least leak")
	b.expect(`all(".finding").every(card => card.querySelector(".reason tbody tr:not(.dim)"))`, "true")
}

func TestAFindingThatOnlyFailsTheGateIsShown(t *testing.T) {
	report := sample(asIs)
	report.Findings = report.Findings[2:]
	report.Findings[0].Unclosed = 1
	finding.Gate{Unclosed: true}.Mark(report)
	b := open(t, render(t, report))
	b.expectText("h1", "Found 1 unclosed site")
	b.expectText(".finding[open] summary", "unclosed", "1 Key handle")
}

func TestNoGapOfAnyProcessIsLeftOut(t *testing.T) {
	report := sample(asIs)
	for pid, what := range []string{"threads", "timers", "assemblies", "managed objects"} {
		report.Coverage = append(report.Coverage, finding.Coverage{PID: int32(pid), NotChecked: []finding.Check{{What: what, Command: "check " + what}}})
	}
	b := open(t, render(t, report))
	b.expect(`all("#coverage > .note code").map(code => code.textContent)`, "check threads,check timers,check assemblies,check managed objects")
	b.expect(`all("#coverage")[0].textContent.includes("--all")`, "false")
}

func TestNoFlagIsBrokenAcrossLines(t *testing.T) {
	report := sample(asIs)
	report.Notes = []string{"Run `leaktrace record --snapshot-every 1s --name app`, or give --no-snapshots."}
	b := open(t, render(t, report))
	b.expect(`(() => {
		const note = all("main > .note")[0], broken = new Set();
		for (let width = 200; width < 700; width += 3) {
			note.style.width = width + "px";
			const texts = document.createNodeIterator(note, NodeFilter.SHOW_TEXT);
			for (let text; (text = texts.nextNode()); ) {
				for (const flag of text.data.matchAll(/--[\w-]+/g)) {
					const range = new Range();
					range.setStart(text, flag.index);
					range.setEnd(text, flag.index + flag[0].length);
					broken.add(flag[0] + (range.getClientRects().length > 1 ? " is broken" : ""));
				}
			}
		}
		return [...broken];
	})()`, "--snapshot-every,--name,--no-snapshots")
}
