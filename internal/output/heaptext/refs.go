package heaptext

import (
	"cmp"
	"fmt"
	"io"
	"slices"

	"github.com/dustin/go-humanize"

	"leaktrace/internal/analyze/heap"
)

// maxBranches is how many of a tree's nodes fit a screen.
const maxBranches = 24

// Refs writes what some objects hold: all of it, or the branches with the most bytes.
func Refs(w io.Writer, r *heap.Refs, all bool) {
	subject(w, r.Subject)
	fmt.Fprintf(w, "Including what only they hold: %s, %s\n\n", plural(r.Tree.TotalObjects, "object"), size(r.Tree.TotalBytes))
	nodes := []*heap.Held{r.Tree}
	for i := 0; i < len(nodes); i++ {
		nodes = append(nodes, nodes[i].Children...)
	}
	// No node has more bytes than its parent, which comes before it, so the largest make a tree.
	slices.SortStableFunc(nodes, func(a, b *heap.Held) int { return cmp.Compare(b.TotalBytes, a.TotalBytes) })
	t := tree{shown: map[*heap.Held]bool{}}
	for n, node := range nodes {
		t.shown[node] = all || n < maxBranches
	}
	t.add("", "objects", "bytes", "with all beneath")
	t.branch(r.Tree, "", "")
	t.write(w)
	if t.shared {
		fmt.Fprintln(w, "\nShared objects are alive for other reasons too, and are not counted or followed.")
	}
	if !all && len(nodes) > maxBranches {
		fmt.Fprintf(w, "\n%s left out: --all lists them.\n", plural(int64(len(nodes)-maxBranches), "smaller line"))
	}
}

type tree struct {
	grid
	shown  map[*heap.Held]bool
	shared bool
}

func (t *tree) branch(h *heap.Held, lead, indent string) {
	name := lead + typeName(h.Type)
	if h.Shared > 0 {
		name, t.shared = fmt.Sprintf("%s (%s shared)", name, humanize.Comma(h.Shared)), true
	}
	if h.Count == 0 {
		t.add(name, "", "", "")
	} else {
		t.add(name, humanize.Comma(h.Count), size(h.Bytes), size(h.TotalBytes))
	}
	children := slices.DeleteFunc(slices.Clone(h.Children), func(child *heap.Held) bool { return !t.shown[child] })
	for i, child := range children {
		if i == len(children)-1 {
			t.branch(child, indent+"└ ", indent+"  ")
		} else {
			t.branch(child, indent+"├ ", indent+"│ ")
		}
	}
}
