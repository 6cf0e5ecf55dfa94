package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"math"
	"strings"

	"github.com/spf13/cobra"

	"leaktrace/agent"
	"leaktrace/internal/analyze"
	"leaktrace/internal/analyze/heap"
	"leaktrace/internal/output/heaptext"
	"leaktrace/internal/safe/plain"
	"leaktrace/internal/symbolize/stacks"
	"leaktrace/trace"
)

func init() { register(newHeapCommand) }

// shownPaths is how many root paths fit a screen.
const shownPaths = 3

// heapQuestion holds the flags of one of heap's commands.
type heapQuestion struct {
	format   string
	pid      int32
	snapshot int32
	all      bool
	// subjects counts the arguments that follow the trace's.
	subjects     int
	own, library []string
	symbols      symbolFlags
}

// heapAnswer is a result, for JSON, and the way to write it as text.
type heapAnswer struct {
	result any
	text   func(io.Writer)
}

func newHeapCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "heap",
		Short: "Explain a trace's .NET heap snapshots",
		Long: `Heap shows which .NET objects are alive, what holds them, and what they hold.
Take snapshots with record --snapshot-every, record --snapshot, or leaktrace snapshot.
You can also give .gcdump files in place of a trace.`,
		Example: `  leaktrace heap types leaktrace-app
  leaktrace heap roots leaktrace-app Page
  leaktrace heap refs leaktrace-app 0x7f3a5c041810`,
		Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error { return usageErrorf("heap takes a command: types, roots or refs") },
	}
	cmd.AddCommand(newHeapTypesCommand(), newHeapRootsCommand(), newHeapRefsCommand())
	return cmd
}

func newHeapTypesCommand() *cobra.Command {
	q := new(heapQuestion)
	cmd := &cobra.Command{Use: "types TRACE...", Short: "Count each type's instances and bytes, snapshot by snapshot", Args: cobra.MinimumNArgs(1)}
	bytes := cmd.Flags().Bool("bytes", false, "show bytes in the snapshots' columns, in place of instances")
	return q.complete(cmd, "list every type and every snapshot", func(h *heap.Heap, g *heap.Graph, _ []string) (heapAnswer, error) {
		types, err := h.Types(g)
		return heapAnswer{types, func(w io.Writer) { heaptext.Types(w, types, heaptext.TypesOptions{All: q.all, Bytes: *bytes}) }}, err
	})
}

func newHeapRootsCommand() *cobra.Command {
	q := new(heapQuestion)
	cmd := q.aboutObjects("roots", "Show what keeps a type's instances, or one object, alive")
	cmd.Flags().Func("symbols", "look for the program's assemblies, which name the fields, in the folder `PATH` (repeatable)", q.symbols.path.Add)
	return q.complete(cmd, "list every path", func(_ *heap.Heap, g *heap.Graph, args []string) (heapAnswer, error) {
		limit := shownPaths
		if q.all || q.format == "json" {
			limit = math.MaxInt
		}
		roots, err := g.Roots(args[len(args)-1], limit)
		return heapAnswer{roots, func(w io.Writer) { heaptext.Roots(w, roots) }}, err
	})
}

func newHeapRefsCommand() *cobra.Command {
	q := new(heapQuestion)
	cmd := q.aboutObjects("refs", "Show what a type's instances, or one object, hold")
	return q.complete(cmd, "show the whole tree", func(_ *heap.Heap, g *heap.Graph, args []string) (heapAnswer, error) {
		refs, err := g.Refs(args[len(args)-1])
		return heapAnswer{refs, func(w io.Writer) { heaptext.Refs(w, refs, q.all) }}, err
	})
}

func (q *heapQuestion) aboutObjects(name, short string) *cobra.Command {
	cmd := &cobra.Command{
		Use: name + " TRACE... TYPE|ADDRESS", Short: short, Args: cobra.MinimumNArgs(2),
		Long: short + ".\nTYPE is a short or full name, such as Page, Shop.Page or 'List<Page>'. ADDRESS is hexadecimal.",
	}
	q.subjects = 1
	cmd.Flags().Int32Var(&q.snapshot, "snapshot", 0, "look in snapshot `N` (default: the last complete one)")
	return cmd
}

// complete adds the flags that all questions share, and the steps around the answer.
func (q *heapQuestion) complete(cmd *cobra.Command, all string, answer func(*heap.Heap, *heap.Graph, []string) (heapAnswer, error)) *cobra.Command {
	q.format = "text"
	choiceFlag(cmd, &q.format, "format", "the answer's format", "text", "json")
	flags := cmd.Flags()
	flags.BoolVar(&q.all, "all", false, all+", as JSON always does")
	flags.Int32Var(&q.pid, "pid", 0, "the process with id `N`, if several have snapshots")
	flags.StringSliceVar(&q.own, "own", nil, "treat modules, namespaces or types that match `PATTERN` as your code (* is any text)")
	flags.StringSliceVar(&q.library, "library", nil, "treat modules, namespaces or types that match `PATTERN` as a library's")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		// A temporary import needs no derived tables.
		opened, err := openTraceWith(cmd, args[:len(args)-q.subjects], agent.Options{Derive: func(*trace.Reader) error { return nil }})
		if err != nil {
			return err
		}
		defer opened.Close()
		h, err := q.chooseHeap(cmd, opened.Reader)
		if err != nil {
			return err
		}
		g, err := h.Graph(q.snapshot)
		if err != nil {
			return err
		}
		a, err := answer(h, g, args)
		if err != nil {
			return err
		}
		return q.write(cmd.OutOrStdout(), a)
	}
	return cmd
}

func (q *heapQuestion) chooseHeap(cmd *cobra.Command, r *trace.Reader) (*heap.Heap, error) {
	heaps, err := analyze.OpenHeaps(cmd.Context(), r, analyze.Options{Owners: stacks.NewOwnership(q.own, q.library), Symbols: q.symbols.resolver(cmd)})
	if err != nil {
		return nil, err
	}
	if heaps == nil {
		return nil, errors.New("this trace has no heap snapshot: record a .NET program with --snapshot-every 10s, " +
			"or run `leaktrace snapshot` while it is being recorded")
	}
	var names []string
	for _, h := range heaps {
		if h.PID == q.pid || q.pid == 0 && len(heaps) == 1 {
			return h, nil
		}
		names = append(names, fmt.Sprintf("%d (%s)", h.PID, h.Name))
	}
	return nil, usageErrorf("choose a process with --pid; these have snapshots: %s", strings.Join(names, ", "))
}

func (q *heapQuestion) write(stdout io.Writer, a heapAnswer) error {
	if q.format == "json" {
		return plain.JSON(stdout, a.result)
	}
	w := bufio.NewWriter(stdout)
	a.text(w)
	return w.Flush()
}
