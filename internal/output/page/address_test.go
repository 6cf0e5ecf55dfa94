package page

import (
	"slices"
	"strconv"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"leaktrace/internal/finding"
	"leaktrace/internal/table"
)

const chosen = `[all("#process :checked")[0].text, all("#flame-status")[0].textContent.split(":")[0], all("[data-id=b2]")[0].open]`

func TestEachPartKeepsItsViewWhileAnotherChanges(t *testing.T) {
	b := open(t, render(t, sample(asIs)))
	b.press("#process", kb.ArrowDown)
	b.expect(chosen, "busy.exe (pid 4),all,false")
	b.press("#flame-graph button", kb.ArrowDown+kb.ArrowDown+kb.Enter)
	b.expect(chosen, "busy.exe (pid 4),app.exe!serve,false")
	b.press("[data-id=b2] summary", kb.Enter)
	b.press(".summary a", kb.Enter)
	b.press("nav a[href='#more']", kb.Enter)
	b.expect(chosen, "busy.exe (pid 4),app.exe!serve,true")
	b.press("#process", kb.ArrowUp)
	b.expect(chosen, "app.exe (pid 7): leak,app.exe!serve,true")

	b.run(`history.back()`)
	b.expect(chosen, "busy.exe (pid 4),app.exe!serve,true")
	b.run(`history.go(-3)`)
	b.expect(chosen, "busy.exe (pid 4),all,false")
}

func TestBackAndReloadKeepTheReadersPlace(t *testing.T) {
	b := open(t, render(t, sample(asIs)))
	const place = `[Math.round(scrollY), all("[data-id=a1]")[0].open, all("[data-id=b2]")[0].open, plots.get(all("#charts .chart")[0]).scales.x.min > 0]`
	b.drag("#charts .u-over", 0.2, 0.6)
	b.press("nav a[href='#findings']", kb.Enter)
	b.press("[data-id=a1] summary", kb.Enter)
	b.press("[data-id=b2] summary", kb.Enter)
	b.expect(painted("[data-id=b2]", "plateau"), "true")
	b.run(`scrollTo(0, 333)`)
	b.expect(place, "333,false,true,true")

	b.do(chromedp.Reload())
	b.expect(place, "333,false,true,true")
	b.run(`document.querySelector(".summary a").click()`)
	b.expect(`scrollY > 333 && all("[data-id=a1]")[0].open`, "true")
	b.run(`history.back()`)
	b.expect(place, "333,false,true,true")
}

// twoWorkers has one finding in two processes.
func twoWorkers() *finding.Report {
	report := sample(asIs)
	other := report.Findings[0]
	other.Process, other.PID, other.ProcessKey = "my worker?", 9, 3
	report.Findings = slices.Insert(report.Findings, 1, other)
	return report
}

func TestALinkOpensItsOwnProcessOrSaysWhyNot(t *testing.T) {
	both, swapped, one := twoWorkers(), twoWorkers(), sample(asIs)
	slices.Reverse(swapped.Findings[:2])
	const worker, absent = "finding-a1/9.3/my%20worker%3F", "This report shows no finding with the id f00d. It may be fixed or suppressed, or its code may not have run."
	for report, links := range map[*finding.Report]map[string]string{
		both: {
			worker:       "9|",
			"finding-a1": "|This link does not say which process it is for. The finding a1 is in these processes:app.exe (pid 7)my worker? (pid 9)",
		},
		swapped: {worker: "9|"},
		one: {
			worker:                    "|This report does not have that finding for my worker? (pid 9). The finding a1 is in these processes:app.exe (pid 7)",
			"finding-a1":              "7|",
			"finding-a1/80.2/app.exe": "7|This link was made for pid 80. Here is the same finding in app.exe (pid 7).",
			"finding-f00d":            "|" + absent,
			"nowhere%":                "|This link leads to nothing in this report.",
		},
	} {
		b := open(t, render(t, report))
		for link, want := range links {
			b.run(`location.hash = ` + strconv.Quote(link))
			b.expect(`[all(".linked[open]")[0]?.dataset.pid, all("#link-notice")[0]?.textContent].join("|")`, want)
			b.expect(`all("#link-notice").every(notice => notice.getBoundingClientRect().top >= 0 && notice.getBoundingClientRect().top < innerHeight)`, "true")
		}
	}
}

func TestTheSummaryHasABugOnceAndNamesItsProcess(t *testing.T) {
	report := twoWorkers()
	slices.Reverse(report.Findings[:2])
	b := open(t, render(t, report))
	b.expect(`all("h1, .summary .evidence").map(each => each.textContent)`, "Found 1 leak,In my worker? (pid 9): evidence. There are 40 more in 1 other process.")
	b.press(".summary a", kb.Enter)
	b.expect(`all(".linked")[0]?.dataset.process`, "my worker?")
}

func TestALinkToAnAbsentProcessSaysSo(t *testing.T) {
	b := open(t, render(t, sample(asIs)))
	const shown = `[all("#process :checked")[0].text, all("#no-such-process")[0].checkVisibility()]`
	b.run(`location.hash = "timeline?process=4.1"`)
	b.expect(shown, "busy.exe (pid 4),false")
	b.run(`location.hash = "timeline?process=5.1"`)
	b.expect(shown, "app.exe (pid 7): leak,true")
}

func TestEveryRowOfTheSummaryHasItsCard(t *testing.T) {
	report := &finding.Report{}
	for pid := range int32(maxCards + 10) {
		report.Findings = append(report.Findings, finding.Finding{ID: "a1", Verdict: finding.Leak, Process: "worker", PID: pid, ProcessKey: table.ProcessKey(pid)})
	}
	report.Findings = append(report.Findings, finding.Finding{ID: "b2", Verdict: finding.Leak, Process: "other"})
	b := open(t, render(t, report))
	b.press(".summary li:last-child a", kb.Enter)
	b.expect(`all(".linked")[0]?.dataset.id`, "b2")
	b.expectText("#findings > .hint", "10 more are left out")
}
