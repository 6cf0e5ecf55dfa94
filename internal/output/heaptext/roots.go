package heaptext

import (
	"fmt"
	"io"
	"strings"

	"github.com/dustin/go-humanize"

	"leaktrace/internal/analyze/heap"
	"leaktrace/internal/safe/plain"
	"leaktrace/internal/table"
)

const maxHolders = 5

var rootNotes = map[heap.Root]string{
	{Kind: table.RootStatic}:    "the runtime does not name the statics of generic classes",
	{Kind: table.RootStack}:     "or a thread static that no assembly at hand declares",
	{Kind: table.RootFinalizer}: "dead already, and freed once the finalizer has run",
	{Kind: heap.Unrooted}:       "frozen by the runtime, or held by something that the snapshot lacks",
}

// Roots writes why some objects are alive.
func Roots(w io.Writer, r *heap.Roots) {
	subject(w, r.Subject)
	fmt.Fprintf(w, "Size %s, retained %s\n", size(r.Bytes), size(r.RetainedBytes))
	for _, p := range r.Paths {
		fmt.Fprintln(w)
		if len(r.Paths) > 1 {
			fmt.Fprintf(w, "%s of them, retaining %s:\n", humanize.Comma(p.Count), size(p.RetainedBytes))
		}
		path(w, p)
	}
	if r.Omitted > 0 {
		fmt.Fprintf(w, "\n%s more on other paths: --all lists them.\n", humanize.Comma(r.Omitted))
	}
	if len(r.AlsoHeldBy) > 0 {
		fmt.Fprintf(w, "\nAlso held by %s.\n", holders(r.AlsoHeldBy))
	}
}

func path(w io.Writer, p heap.Path) {
	root := plain.Text(p.Root.String())
	if note := rootNotes[p.Root]; note != "" {
		root += " (" + note + ")"
	}
	fmt.Fprintf(w, "  %s\n", root)
	var g grid
	for _, s := range p.Steps {
		name := "→ " + plain.Text(s.String())
		if s.Linked {
			name += ", linked to one another"
		}
		if s.Dependent {
			name += ", through a ConditionalWeakTable"
		}
		g.add(name, s.Example.String(), humanize.Comma(s.Count))
	}
	g.write(w)
}

func holders(all []heap.Holder) string {
	var names []string
	for _, h := range all[:min(len(all), maxHolders)] {
		name := typeName(h.Name)
		if h.Root {
			name = plain.Text(h.Name)
		}
		names = append(names, fmt.Sprintf("%s (%s)", name, plural(h.References, "reference")))
	}
	if len(all) > maxHolders {
		names = append(names, fmt.Sprintf("%d more", len(all)-maxHolders))
	}
	return strings.Join(names, ", ")
}
