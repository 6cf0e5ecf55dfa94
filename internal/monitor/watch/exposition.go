package watch

import (
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
)

// This is Prometheus's text format. Its client library would add megabytes to the executable for these few lines.

type metric struct{ name, kind, help string }

type sample struct {
	*metric
	labels string
	value  float64
}

var escapeLabel = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`).Replace

// of takes the labels as names and values by turns.
func (m *metric) of(value float64, labels ...string) sample {
	var pairs []string
	for pair := range slices.Chunk(labels, 2) {
		pairs = append(pairs, pair[0]+`="`+escapeLabel(strings.ToValidUTF8(pair[1], "\uFFFD"))+`"`)
	}
	if pairs == nil {
		return sample{m, "", value}
	}
	return sample{m, "{" + strings.Join(pairs, ",") + "}", value}
}

// writeSamples keeps each metric's together, as the format demands.
func writeSamples(w io.Writer, samples []sample) {
	slices.SortStableFunc(samples, func(a, b sample) int { return strings.Compare(a.name, b.name) })
	for i, s := range samples {
		if i == 0 || samples[i-1].metric != s.metric {
			fmt.Fprintf(w, "# HELP %[1]s %[2]s\n# TYPE %[1]s %[3]s\n", s.name, s.help, s.kind)
		}
		fmt.Fprintf(w, "%s%s %s\n", s.name, s.labels, strconv.FormatFloat(s.value, 'f', -1, 64))
	}
}
