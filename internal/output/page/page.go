// Package page writes a report as one HTML file that needs nothing else and fetches nothing.
//
// The template writes all the text, so the page reads without scripts. They add the charts and the flame graph.
package page

import (
	"bufio"
	"crypto/sha256"
	"embed"
	"encoding/base64"
	"fmt"
	"html/template"
	"io"

	"leaktrace/internal/analyze/heap"
	"leaktrace/internal/finding"
	"leaktrace/internal/table"
)

var (
	//go:embed templates
	templateFiles embed.FS
	//go:embed third_party/uplot/LICENSE
	uplotLicence string
	//go:embed third_party/uplot/uPlot.iife.min.js
	uplotScript string
	//go:embed third_party/uplot/uPlot.min.css
	uplotStyle string
	//go:embed assets/page.css
	pageStyle string
	//go:embed assets/page.js
	pageScript string
	//go:embed assets/charts.js
	chartsScript string
	//go:embed assets/flame.js
	flameScript string
	//go:embed assets/address.js
	addressScript string
	//go:embed assets/links.js
	linksScript string
)

// Write writes the page, with a table for each of the heaps.
func Write(w io.Writer, report *finding.Report, heaps []*heap.Heap) error {
	v := newView(report)
	for _, h := range byConcern(report, heaps, func(h *heap.Heap) table.ProcessKey { return h.Key }) {
		shown, err := newHeapView(h, namedTypes(report, h))
		if err != nil {
			return err
		}
		v.Heaps = append(v.Heaps, shown)
	}
	templates, err := template.New("page.html").Funcs(functions).ParseFS(templateFiles, "templates/*.html")
	if err != nil {
		return err
	}
	style := uplotStyle + pageStyle
	script := "/*\n" + uplotLicence + "*/\n" + uplotScript + pageScript + chartsScript + flameScript + linksScript + addressScript
	out := bufio.NewWriter(w)
	err = templates.Execute(out, struct {
		view
		Policy string
		Style  template.CSS
		Script template.JS
	}{v, policy(style, script), template.CSS(style), template.JS(script)})
	if err != nil {
		return err
	}
	return out.Flush()
}

// policy lets the browser use the page's own style sheet and script, and nothing else.
func policy(style, script string) string {
	hash := func(text string) string {
		sum := sha256.Sum256([]byte(text))
		return base64.StdEncoding.EncodeToString(sum[:])
	}
	return fmt.Sprintf("default-src 'none'; style-src 'sha256-%s'; script-src 'sha256-%s'; "+
		"base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'", hash(style), hash(script))
}
