package output

import (
	"bufio"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"leaktrace/internal/analyze/heap"
	"leaktrace/internal/analyze/series"
	"leaktrace/internal/finding"
	"leaktrace/internal/resource"
)

var verdictStyles = map[finding.Verdict]string{finding.Leak: red, finding.Undisposed: yellow, finding.Unclear: cyan}

// FindingText is one finding as the text report has it, with its whole stack, to be pasted into a bug report.
func FindingText(f finding.Finding) string {
	var written strings.Builder
	t := &text{Writer: bufio.NewWriter(&written), TextOptions: TextOptions{All: true}}
	f.Curve = nil
	t.finding(&f)
	_ = t.Flush()
	return strings.TrimSpace(written.String())
}

func (t *text) finding(f *finding.Finding) {
	t.line("", "")
	t.line(verdictStyles[f.Verdict], "%s  %s", strings.ToUpper(f.Label()), f.Headline())
	t.line("", "  %s%s", sparkline(f.Curve), f.Evidence)
	for _, detail := range Details(f, t.repeats) {
		t.line("", "  %s: %s", detail.Label, detail.Text)
	}
	t.stack(f.Stack)
	for _, caveat := range f.Caveats {
		t.line("", "  note: %s", caveat)
	}
	if f.Advice != "" {
		t.line(bold, "  next: %s", f.Advice)
	}
	t.line(dim, "  reason: %s", f.Reason)
	t.line(dim, "  id: %s", f.ID)
}

// Detail is one fact about a finding.
type Detail struct{ Label, Text string }

// Details lists those that are known.
func Details(f *finding.Finding, repeats Repeats) []Detail {
	all := []Detail{
		{"calls", f.Call}, {"made in", madeAt(f)}, {"source", strings.TrimSpace(f.Source)}, {"names", finding.NamesText(f.Names, 3)}, {"with", parts(f.Parts)},
		{"retains", retained(f)}, {"held by", strings.Join(f.RootPath, " → ")}, {"also", repeats.Elsewhere(f)},
	}
	return slices.DeleteFunc(all, func(d Detail) bool { return d.Text == "" })
}

func madeAt(f *finding.Finding) string {
	if f.MadeAt == nil {
		return ""
	}
	return strings.TrimSpace(f.MadeAt.String() + " " + f.MadeAt.Position())
}

func (t *text) stack(frames []finding.Frame) {
	if !t.All {
		// The frames outside the program's outermost are the same for every thread.
		for len(frames) > 1 && frames[0].Own && !frames[len(frames)-1].Own {
			frames = frames[:len(frames)-1]
		}
	}
	// However deep it lies, the first frame of the program's own is shown.
	firstOwn := slices.IndexFunc(frames, func(f finding.Frame) bool { return f.Own })
	shown := frames[:t.limit(len(frames), max(shownFrames, firstOwn+1))]
	width := 0
	for _, f := range shown {
		width = max(width, len(f.String()))
	}
	for _, f := range shown {
		style, inlined := "", ""
		if !f.Own {
			style = dim
		}
		if f.Inlined {
			inlined = " (inlined)"
		}
		t.line(style, "      %-*s  %s%s", min(width, 60), f, f.Position(), inlined)
	}
	if len(shown) < len(frames) {
		t.line(dim, "      and %d more", len(frames)-len(shown))
	}
}

func parts(all []finding.Part) string {
	var texts []string
	for _, p := range all {
		texts = append(texts, humanize.Comma(p.Count)+" "+resource.Named(p.Resource).Noun(heap.ShortName(p.Type), p.Count))
	}
	return strings.Join(texts, ", ")
}

func retained(f *finding.Finding) string {
	if f.RetainedBytes == nil || *f.RetainedBytes == 0 {
		return ""
	}
	return humanize.Comma(*f.RetainedBytes) + " bytes"
}

// sparkline draws the count from its first change to its last, followed by a gap.
func sparkline(curve series.Series) string {
	const width = 24
	bars := []rune("▁▂▃▄▅▆▇█")
	for len(curve) > 1 && curve[len(curve)-1].Peak == curve[len(curve)-1].Floor {
		curve = curve[:len(curve)-1]
	}
	for len(curve) > 2 && curve[0].Peak == 0 {
		curve = curve[1:]
	}
	if len(curve) < 2 || curve[0].Basis == series.Snapshot {
		return ""
	}
	// More teeth than fit would alias into a false slope, so only the last are drawn.
	for i, teeth := len(curve)-1, 0; i > 0; i-- {
		if curve[i].Open*2 < curve[i-1].Open {
			if teeth++; teeth > width/5 {
				curve = curve[i:]
				break
			}
		}
	}
	from, to := curve[0].End, curve[len(curve)-1].End
	values := make([]int64, width)
	before := curve[0]
	for i := range values {
		at := from + int64(float64(to-from)*(float64(i)+0.5)/width)
		for len(curve) > 1 && curve[0].End < at {
			before, curve = curve[0], curve[1:]
		}
		share := float64(at-before.End) / float64(max(1, curve[0].End-before.End))
		values[i] = before.Open + int64(share*float64(curve[0].Open-before.Open))
	}
	top := max(1, slices.Max(values))
	line := make([]rune, width)
	for i, v := range values {
		line[i] = bars[min(max(v, 0), top)*int64(len(bars)-1)/top]
	}
	return string(line) + "  "
}
