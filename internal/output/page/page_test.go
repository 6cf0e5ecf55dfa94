package page

import (
	"bytes"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"leaktrace/internal/analyze"
	"leaktrace/internal/analyze/series"
	"leaktrace/internal/finding"
	"leaktrace/internal/resource"
	"leaktrace/internal/table"
	"leaktrace/internal/testkit/heaptest"
)

// sawtooth rises by 10 a second for 100 seconds and drops every 25.
func sawtooth() (points series.Series, gcs []finding.GC) {
	for second := range int64(100) {
		value := second % 25 * 10
		points = append(points, series.Sample(second*1e9, value))
		if second > 0 && value == 0 {
			gcs = append(gcs, finding.GC{Nanos: second * 1e9})
		}
	}
	return points, gcs
}

// sample fills every part of a report, and passes each text that comes from a trace through name.
func sample(name func(string) string) *finding.Report {
	points, gcs := sawtooth()
	stack := func(caller string) []finding.Frame {
		return []finding.Frame{
			{Module: name("app.exe"), Function: name("open"), File: name("app.c"), Line: 14, Own: true},
			{Module: name("app.exe"), Function: name(caller), Own: true},
			{Module: name("ntdll.dll"), Offset: 0x40},
		}
	}
	names := []finding.Name{{Name: name("invoice.txt"), Count: 3}}
	return &finding.Report{
		Trace: finding.Trace{ID: name("id"), Host: name("host"), Source: name("etl"), Judgeable: true, Complete: true, DurationNanos: int64(100 * time.Second)},
		Findings: []finding.Finding{
			{
				ID: "a1", Verdict: finding.Leak, Resource: resource.Handle.Name, Type: name("File"), TargetType: name("Target"),
				Process: name("app.exe"), PID: 7, ProcessKey: 2, Stack: stack("serve"), Caller: name("caller"), Opened: 900, Outstanding: 40, RetainedBytes: new(int64(2048)),
				Evidence: name("evidence"), Advice: name("advice"), Caveats: []string{name("caveat")}, Source: name("source"), Names: names,
				RootPath: []string{name("root"), name("holder")}, Parts: []finding.Part{{Type: name("Part"), Count: 4}}, Curve: points,
				Paths: []finding.Path{{Frames: stack("serve"), Outstanding: 30}, {Frames: stack("retry"), Outstanding: 10}},
			},
			{ID: "b2", Verdict: finding.Plateau, Resource: resource.GCHandle.Name, Type: name("pinned"), Outstanding: 8, Curve: points},
			{ID: "c3", Verdict: finding.Balanced, Resource: resource.Handle.Name, Type: name("Key"), Site: name("site"), Opened: 5},
		},
		Notes:          []string{name("note")},
		Older:          []finding.Older{{Process: name("old.exe"), Type: name("Mutant"), Count: 3, Names: names}},
		MissingSymbols: []finding.MissingSymbols{{Module: name("lib.dll"), PDB: name("lib.pdb"), GUID: name("guid"), Reason: name("reason")}},
		Allocations:    []finding.AllocationSite{{Site: name("allocator"), Type: name("String"), Count: 1, Bytes: 24}},
		Marks:          []finding.Mark{{Name: name("mark"), Nanos: 40e9}},
		Timelines: []finding.Timeline{
			{ProcessKey: 1, PID: 4, Process: name("busy.exe"), Totals: map[string]finding.Total{"thread": {Traced: points[:1]}}},
			{ProcessKey: 2, PID: 7, Process: name("app.exe"), GCs: gcs, Totals: map[string]finding.Total{
				"handle": {Traced: points, System: points}, "gchandle": {Traced: points}, "thread": {Traced: points},
			}},
		},
	}
}

func asIs(text string) string { return text }

const flameLabels = `all("#flame-graph button").map(box => box.textContent).join("|")`

func TestThePageDrawsAndResponds(t *testing.T) {
	b := open(t, render(t, sample(asIs)))
	b.expect(`all("h1")[0].textContent`, "Found 1 leak")
	b.expect(`all("#process :checked")[0].text + all("#charts canvas").length`, "app.exe (pid 7): leak4")
	for _, color := range []string{"count", "gc", "mark"} {
		b.expect(painted("#charts", color), "true")
	}
	b.expect(painted("[data-id=a1]", "leak"), "true")

	b.press("#charts .chart", kb.Home+kb.ArrowRight+kb.ArrowRight)
	b.expect(`all("#charts output").map(o => o.textContent)`, "2 s: 20,2 s: 20,2 s: 20,2 s: 20")
	const ranges = `all("#charts .chart").map(host => plots.get(host).scales.x).map(x => x.min > 0 && x.max < 100)`
	b.drag("#charts .u-over", 0.2, 0.6)
	b.expect(ranges, "true,true,true,true")
	b.press("#charts .chart", kb.Escape)
	b.expect(ranges, "false,false,false,false")
	b.press("#process", kb.ArrowDown)
	b.expect(`all("#charts .caption b").map(title => title.textContent)`, "Threads")

	b.expect(painted("[data-id=b2]", "plateau"), "false")
	b.press("[data-id=b2] summary", kb.Enter)
	b.expect(painted("[data-id=b2]", "plateau"), "true")

	b.expect(flameLabels, "all|app.exe (pid 7)|serve|retry|open|open|File × 30|File × 10")
	b.press("#flame-graph button", kb.ArrowDown+kb.ArrowDown+kb.ArrowRight+kb.Enter)
	b.expect(flameLabels, "all|app.exe (pid 7)|retry|open|File × 10")
	b.expect(`all("#flame-status")[0].textContent`, "app.exe!retry: 10 outstanding handles (25%)")
	b.press("#flame-library", " ")
	b.expect(flameLabels+`.includes("(pid 7)|ntdll.dll+0x40|serve")`, "true")

	const background = `getComputedStyle(document.body).backgroundColor`
	b.do(chromedp.Evaluate[chromedp.Void](`setDark(false)`))
	b.expect(background, "rgb(245, 246, 248)")
	b.press("#theme", kb.Enter)
	b.expect(background, "rgb(15, 18, 24)")
	b.expect(painted("[data-id=a1]", "leak"), "true")
}

func TestHostileNamesStayText(t *testing.T) {
	const markup = `</script></title><!--"'><img src=x onerror=alert(1)>{{.}}&amp;`
	var texts []string
	report := sample(func(text string) string {
		texts = append(texts, text)
		return text + markup + "\x1b\u202e"
	})
	b := open(t, render(t, report))
	b.expect(`all("img, [onerror]").length + " " + document.scripts.length`, "0 2")
	b.expect(`/[\x1b\u202e]/.test(document.documentElement.outerHTML + JSON.stringify(data).replaceAll("\\u001b", "\x1b"))`, "false")
	b.expect(painted("#charts", "mark"), "true")
	const shown = `[all("main")[0].textContent, all(".position")[0].title, data.marks[0].name].join()`
	for _, text := range texts {
		b.expect(shown+`.includes(`+strconv.Quote(text+markup+`\x1b\u202e`)+`)`, "true")
	}
}

// Were a name ever to get through as markup, the policy would stop it.
func TestThePolicyStopsInjectedMarkup(t *testing.T) {
	b := open(t, bytes.Replace(render(t, sample(asIs)), []byte("<main>"), []byte(`<main><script>window.ran = true</script><img src="none.png">`), 1))
	b.expect(`window.ran`, "undefined")
	complaints := strings.Join(b.takeComplaints(), "\n")
	for _, want := range []string{"script-src", "none.png", "img-src"} {
		if !strings.Contains(complaints, want) {
			t.Errorf("no complaint of %s in:\n%s", want, complaints)
		}
	}
}

func TestNoLeakIsClaimedOnlyIfKnown(t *testing.T) {
	judgeable := finding.Trace{Judgeable: true}
	for want, report := range map[string]*finding.Report{
		"Result: no leak found in what was checked":                 {Trace: judgeable},
		"No verdict: this trace cannot show whether anything leaks": {},
		"Nothing found but what is suppressed":                      {Trace: judgeable, Suppressed: 1},
		"Found 2 leaks and 1 unclear site": {Trace: judgeable, Findings: []finding.Finding{
			{ID: "a", Verdict: finding.Leak}, {ID: "b", Verdict: finding.Leak}, {Verdict: finding.Unclear}, {Verdict: finding.Plateau},
		}},
	} {
		html := string(render(t, report))
		if !strings.Contains(html, "<h1>"+want+"</h1>") || strings.Contains(strings.ToLower(html), "no leak") != (want == "Result: no leak found in what was checked") {
			t.Errorf("the page does not say just %q", want)
		}
	}
}

func TestAnEmptyReportLoads(t *testing.T) {
	open(t, render(t, &finding.Report{})).expect(`all("section").length`, "0")
}

func TestHeapTypesUnfoldIntoRootPaths(t *testing.T) {
	const hostile = `Page"><img src=x>`
	program := heaptest.New()
	list, items := program.List("Item")
	program.Static("Open"+hostile, list)
	for snapshot := range 3 {
		for range 100 {
			items.Add(program.New(hostile, 32))
		}
		program.Snapshot().Complete = snapshot != 1
	}
	heaps, err := analyze.OpenHeaps(t.Context(), program.Store(t), analyze.Options{})
	if err != nil {
		t.Fatal(err)
	}
	b := open(t, render(t, &finding.Report{}, heaps...))
	b.expect(`[...all(".heap details")[0].closest("tr").cells].map(cell => cell.textContent.trim()).join("|")`,
		hostile+"|100|200|300|+200|+6.3 KiB|9.4 KiB")
	b.expect(`all(".heap th").map(th => th.textContent.includes("incomplete")).indexOf(true)`, "2")
	b.expect(`all(".roots")[0].checkVisibility()`, "false")
	b.press(".heap summary", kb.Enter)
	b.expect(`all(".roots")[0].checkVisibility()`, "true")
	b.expect(`[...all(".roots ol")[0].children].map(step => step.firstChild.textContent).join("|")`, "static Open"+hostile+"|List<Item>|"+hostile)
	b.expect(`all("img").length`, "0")
}

func TestACurveThatNoTotalShowsHeadsTheTimeline(t *testing.T) {
	report := sample(asIs)
	report.Findings[0].Site, report.Timelines[1].Totals["handle"] = "app.exe!open", finding.Total{}
	b := open(t, render(t, report))
	b.expect(`all("#charts b")[0].textContent`, "File handles from app.exe!open")
	b.expect(painted("#charts", "leak"), "true")
}

func TestABriefProcessFillsItsCharts(t *testing.T) {
	report := sample(asIs)
	report.Trace.DurationNanos = int64(time.Hour)
	report.Timelines[1].Totals["thread"] = finding.Total{Traced: report.Timelines[1].Totals["thread"].Traced[:10]}
	b := open(t, render(t, report))
	b.expect(`all("#charts .chart").map(host => plots.get(host)).map(plot => plot.scales.x.max + "/" + plot.data[0].at(-1))`, "99/99,99/99,99/99,99/99")
}

func TestThinningKeepsSpikes(t *testing.T) {
	points := make(series.Series, 10*maxPoints+1)
	points[777].Peak, points[len(points)-1].Open = 99, 5
	s := newChart(points, 0)
	if len(s.Time) > maxPoints || slices.Max(s.Peak) != 99 || s.Value[len(s.Value)-1] != 5 {
		t.Errorf("%d points, peak %d, last %d", len(s.Time), slices.Max(s.Peak), s.Value[len(s.Value)-1])
	}
}

// machineWide has 500 processes, each with a leak that is reached by 20 paths of 30 frames.
func machineWide() *finding.Report {
	points, gcs := sawtooth()
	report := &finding.Report{Trace: finding.Trace{Judgeable: true, DurationNanos: 100e9}}
	for pid := range int32(500) {
		f := finding.Finding{Verdict: finding.Leak, Resource: resource.Handle.Name, Type: "Event", PID: pid, ProcessKey: table.ProcessKey(pid), Outstanding: 20, Curve: points}
		for path := range 20 {
			f.Stack = nil
			for depth := range 30 {
				f.Stack = append(f.Stack, finding.Frame{Module: "app.exe", Function: fmt.Sprintf("f%d_%d", path, depth), Own: true})
			}
			f.Paths = append(f.Paths, finding.Path{Frames: f.Stack, Outstanding: 1})
		}
		report.Findings = append(report.Findings, f)
		report.Timelines = append(report.Timelines, finding.Timeline{ProcessKey: f.ProcessKey, PID: pid, Totals: map[string]finding.Total{"handle": {Traced: points}, "thread": {Traced: points}}, GCs: gcs})
	}
	return report
}

func TestALargeReportDrawsOnlyWhatIsInSight(t *testing.T) {
	b := open(t, render(t, machineWide()))
	b.expect(`[all("#process option").length, all(".finding").length, all("canvas").length]`, "500,300,10")
	b.expect(`all("#findings > .hint")[0].textContent.startsWith("200 more")`, "true")
	b.expect(`all("#flame-status")[0].textContent`, "all: 10,000 outstanding handles (100%)")
	b.expect(`all("#flame-graph button").length > 100 && all("#flame-graph button").length < 2000`, "true")
}

func BenchmarkWrite(b *testing.B) {
	report := machineWide()
	for b.Loop() {
		if err := Write(io.Discard, report, nil); err != nil {
			b.Fatal(err)
		}
	}
}

func TestAHeapOfManySnapshotsFitsThePage(t *testing.T) {
	program := heaptest.New()
	list, items := program.List("Item")
	program.Static("Open", list)
	for range 30 {
		items.Add(program.New("Page", 32))
		program.Snapshot()
	}
	heaps, err := analyze.OpenHeaps(t.Context(), program.Store(t), analyze.Options{})
	if err != nil {
		t.Fatal(err)
	}
	b := open(t, render(t, &finding.Report{}, heaps...))
	b.expect(`[...all(".heap details")[0].closest("tr").cells].slice(0, 8).map(cell => cell.textContent.trim())`, "Page,1,6,12,18,24,30,+29")
	b.expect(`all(".heap").every(table => table.scrollWidth <= table.clientWidth)`, "true")
}

func TestTheHeapTableHasASuspectHoweverSmall(t *testing.T) {
	program := heaptest.New()
	list, items := program.List("Item")
	program.Static("Open", list)
	for i := range maxTypes {
		items.Add(program.New(fmt.Sprint("Large", i), 1000))
	}
	items.Add(program.New("Suspected", 32))
	items.Add(program.New("Ordinary", 32))
	program.Snapshot()
	heaps, err := analyze.OpenHeaps(t.Context(), program.Store(t), analyze.Options{})
	if err != nil {
		t.Fatal(err)
	}
	report := &finding.Report{Suspects: []finding.Suspect{{Kind: finding.Owner, PID: heaps[0].PID, Type: "Suspected"}}}
	html := string(render(t, report, heaps...))
	if !strings.Contains(html, `<td title="Suspected">`) || strings.Contains(html, `<td title="Ordinary">`) {
		t.Error("of the two small types, the table should have only the suspect")
	}
}
