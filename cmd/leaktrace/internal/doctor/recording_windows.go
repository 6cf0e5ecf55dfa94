package doctor

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"leaktrace/internal/finding"
	"leaktrace/internal/record/etwcapture"
	"leaktrace/internal/resource"
	"leaktrace/internal/safe/atomicfile"
	"leaktrace/internal/safe/scratch"
	"leaktrace/internal/share/query"
	"leaktrace/internal/source/windows/bundle"
	"leaktrace/internal/source/windows/evntrace"
	"leaktrace/internal/table"
	"leaktrace/trace"
)

func checkRecording(ctx context.Context, c *checklist) {
	self, selfErr := os.Executable()
	dir, dirErr := scratch.Dir()
	if err := errors.Join(selfErr, dirErr); err != nil {
		c.check("session", err, "")
		return
	}
	defer scratch.Remove(dir)
	// Whether a token may trace the kernel is a matter of access lists, so the test of it is to try.
	raw := new(bundle.Bundle)
	recorded, err := record(bundle.With(ctx, raw), c, self, filepath.Join(dir, "launch"))
	if errors.Is(err, etwcapture.ErrNotElevated) {
		c.check("privileges", err, "")
		return
	}
	if err == nil {
		c.check("privileges", nil, "this user may trace the kernel")
	}
	if !checkSlots(c) {
		return
	}
	if c.check("session", err, "started, delivered events and stopped"); err != nil {
		return
	}
	if c.bundle != "" {
		c.check("bundle", saveBundle(c.bundle, raw, recorded), "the child's raw events are in "+c.bundle)
	}
	report := checkFindings(ctx, c, recorded, self)
	c.check("user provider", checkCollection(recorded), "the child's .NET runtime events arrived in the same session")
	// The rest would only fail for the same cause.
	if c.failed > 0 {
		return
	}
	checkGUI(c, recorded, report)
	checkQuery(ctx, c, self, recorded.Dir())
	checkAttaching(ctx, c, self, dir)
	checkRuntimes(ctx, c, dir)
}

func saveBundle(path string, raw *bundle.Bundle, recorded *trace.Reader) error {
	var child int32
	err := trace.Scan(recorded, func(p *table.Process) {
		if p.Target && child == 0 {
			child = p.PID
		}
	})
	var saved bytes.Buffer
	if err = errors.Join(err, raw.Save(&saved, uint32(child))); err != nil {
		return err
	}
	return atomicfile.Replace(path, 0o600, func(w io.Writer) error {
		_, err := saved.WriteTo(w)
		return err
	})
}

// rowsOf counts a table's rows that pass a test. A table that cannot be read has none.
func rowsOf[T any, P interface {
	*T
	Table() string
}](recorded *trace.Reader, wanted func(*T) bool) (n int) {
	_ = trace.Scan[T, P](recorded, func(row *T) {
		if wanted(row) {
			n++
		}
	})
	return n
}

// assume names what leaktrace took for granted, if that did not hold.
func assume(held bool, assumption string) error {
	if held {
		return nil
	}
	return errors.New("this assumption failed: " + assumption)
}

func checkGUI(c *checklist, recorded *trace.Reader, report *finding.Report) {
	for _, coverage := range report.Coverage {
		for _, gap := range coverage.NotChecked {
			if gap.Resource == resource.GDI.Name {
				c.note("GDI and USER", "they are not recorded: "+gap.Reason)
				return
			}
		}
	}
	found := func(test func(finding.Finding) bool) bool { return slices.ContainsFunc(report.Findings, test) }
	var err error
	for _, typeName := range []string{"Pen", "Accelerator"} {
		made := func(f finding.Finding) bool { return f.Type == typeName && f.Opened >= leaked }
		err = cmp.Or(err,
			assume(found(func(f finding.Finding) bool { return resource.Named(f.Resource).Quota > 0 }), "Win32k's events reach a kernel session"),
			assume(found(made), "the events, with any renaming, give an object the type "+typeName),
			assume(found(func(f finding.Finding) bool { return made(f) && f.Site != "" }), "the events carry stacks"),
			assume(found(func(f finding.Finding) bool { return made(f) && f.Outstanding >= leaked }), "the clean-up at exit has no frame of the program's"))
	}
	c.check("GDI and USER", err, fmt.Sprintf("the child leaked %d pens and accelerator tables, and all were found", leaked))
	if rowsOf(recorded, func(q *table.QuotaCount) bool { return q.Count >= leaked }) == 0 {
		c.note("GUI counts", "GetGuiResources did not count them, so findings cannot be audited against it")
	} else {
		c.check("GUI counts", nil, "GetGuiResources counted them too")
	}
}

func checkQuery(ctx context.Context, c *checklist, self, dir string) {
	if _, err := query.DefaultEngine(); err != nil {
		return // the last check says so
	}
	answer, err := exec.CommandContext(ctx, self, "query", dir, "--format", "csv", "--sql", "SELECT count(*) AS n FROM unclosed WHERE type = '"+leakedType+"'").CombinedOutput()
	counted := err == nil && slices.Equal(strings.Fields(string(answer)), []string{"n", strconv.Itoa(leaked)})
	c.check("query", assume(counted, "DuckDB reads a trace at a Windows path; it said: "+string(answer)), "DuckDB counts the same handles")
}

// checkSlots counts the kernel loggers that others hold. Two of the eight slots are kept for loggers with fixed names.
func checkSlots(c *checklist) bool {
	const slots = 6
	names, err := evntrace.SystemLoggers()
	if err != nil {
		c.note("logger slots", "they cannot be counted: "+err.Error())
		return true
	}
	names = slices.DeleteFunc(names, func(name string) bool { return name == "NT Kernel Logger" || name == "Circular Kernel Context Logger" })
	if len(names) >= slots {
		err = fmt.Errorf("none is free; stop one of these with `logman stop NAME -ets`: %s", strings.Join(names, ", "))
	}
	c.check("logger slots", err, fmt.Sprintf("%d of %d are free", slots-len(names), slots))
	return err == nil
}

func checkCollection(recorded *trace.Reader) error {
	arrived := false
	err := trace.Scan(recorded, func(gc *table.GC) { arrived = arrived || gc.Number == collection })
	if err == nil && !arrived {
		return errors.New("the child's events did not arrive, so .NET frames would have no names; record .NET programs with PerfView or --via eventpipe")
	}
	return err
}
