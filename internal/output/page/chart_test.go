package page

import (
	"testing"

	"github.com/chromedp/chromedp"

	"leaktrace/internal/analyze/series"
	"leaktrace/internal/finding"
	"leaktrace/internal/resource"
)

func TestALimitIsDrawn(t *testing.T) {
	report := sample(asIs)
	points, _ := sawtooth()
	report.Timelines[1].Totals["handle"] = finding.Total{Traced: points, Limit: 1000}
	report.Findings[0].Limit = 100_000
	b := open(t, render(t, report))
	b.expect(painted("#charts", "limit"), "true")
	b.expectText("#charts .gauge", "24% of the limit of 1,000")

	// A line so far off would flatten the curve.
	b.expectText("[data-id=a1] .gauge", "0.2% of the limit of 100,000")
	b.expect(`plots.get(all("[data-id=a1] .chart")[0]).scales.y.max < 300`, "true")
}

func TestTheTallestChartIsTheWorstFindings(t *testing.T) {
	points, _ := sawtooth()
	few := series.Series{series.Sample(0, 1), series.Sample(99e9, 2)}
	for want, gdi := range map[string]finding.Total{
		resource.GDI.Chart:       {Traced: points, System: points},
		resource.GDI.SystemChart: {Traced: few, System: points},
	} {
		report := sample(asIs)
		report.Findings[0].Resource, report.Timelines[1].Totals[resource.GDI.Name] = resource.GDI.Name, gdi
		open(t, render(t, report)).expect(`all("#charts .chart").sort((a, b) => b.offsetHeight - a.offsetHeight)[0].querySelector("b").textContent`, want)
	}
}

func TestASinglePointIsDrawn(t *testing.T) {
	for _, duration := range []int64{0, 100e9} {
		point := series.Series{series.Sample(duration/2, 5)}
		report := &finding.Report{
			Trace:     finding.Trace{DurationNanos: duration},
			Timelines: []finding.Timeline{{Totals: map[string]finding.Total{"handle": {System: point}}}},
		}
		open(t, render(t, report)).expect(painted("#charts", "count"), "true")
	}
}

func TestAPlateausCurveRunsToTheEnd(t *testing.T) {
	report := sample(asIs)
	plateau := &report.Findings[1]
	plateau.ProcessKey, plateau.Curve = 2, plateau.Curve[:20]
	open(t, render(t, report)).expect(`[data.curves[1].series.time.at(-1), data.curves[1].series.value.at(-1)]`, "99,190")
}

func TestAPrintedPageIsLightAndWhole(t *testing.T) {
	b := open(t, render(t, sample(asIs)))
	b.run(`setDark(true)`)
	// This listener runs while the page is laid out for the paper.
	b.run(`matchMedia("print").addEventListener("change", (print) => {
		if (!print.matches) return;
		const all = (selector) => [...document.querySelectorAll(selector)];
		const fit = all(".chart").every(chart => chart.querySelector("canvas").getBoundingClientRect().right <= chart.getBoundingClientRect().right + 1);
		window.printed = [document.body.clientWidth < 1000, fit, getComputedStyle(document.body).color, ` + painted("#charts", "count") + `];
	})`)
	if _, err := chromedp.Run(b.ctx, chromedp.PrintToPDF()); err != nil {
		t.Fatal(err)
	}
	b.expect(`window.printed`, "true,true,rgb(27, 32, 41),true")
	b.expect(`isDark()`, "true")
}
