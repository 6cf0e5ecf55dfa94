// Package doctor checks that this machine can record and query.
package doctor

import (
	"context"
	"errors"
	"fmt"
	"io"
	"runtime"
	"strings"

	"leaktrace/internal/safe/plain"
	"leaktrace/internal/share/query"
)

// ChildCommand is the hidden subcommand under which this executable must call RunChild.
const ChildCommand = "doctor-child"

// checklist prints each check's result as it comes.
type checklist struct {
	out    io.Writer
	failed int
	// bundle is where to save the child's raw events, if anywhere.
	bundle string
}

func (c *checklist) print(status, subject, text string) {
	text = strings.ReplaceAll(strings.TrimSpace(text), "\n", " ")
	fmt.Fprintf(c.out, "%-4s  %-15s %s\n", status, subject, plain.Text(text))
}

// note reports a limit that does not stop a recording.
func (c *checklist) note(subject, text string) { c.print("note", subject, text) }

// check reports err, or if there is none what was found.
func (c *checklist) check(subject string, err error, found string) {
	if err != nil {
		c.failed++
		c.print("FAIL", subject, err.Error())
		return
	}
	c.print("ok", subject, found)
}

// Run writes a line to out for each check, and returns an error if any failed.
func Run(ctx context.Context, out io.Writer, bundle string) error {
	if bundle != "" && runtime.GOOS != "windows" {
		return errors.New("a bundle holds ETW's events, so only Windows can save one")
	}
	c := &checklist{out: out, bundle: bundle}
	checkRecording(ctx, c)
	if _, err := query.DefaultEngine(); err != nil {
		c.note("SQL", err.Error())
	} else {
		c.check("SQL", nil, "DuckDB is available to `leaktrace query`")
	}
	if c.failed > 0 {
		return fmt.Errorf("this machine cannot record yet: %d of the checks failed", c.failed)
	}
	return nil
}
