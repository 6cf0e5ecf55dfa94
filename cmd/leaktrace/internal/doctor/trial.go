//go:build windows || linux

package doctor

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"time"

	"leaktrace/agent"
	"leaktrace/internal/analyze"
	"leaktrace/internal/finding"
	"leaktrace/trace"
)

// leaked is how many handles the child leaks.
const leaked = 100

// childPatience ends the recording if the child hangs.
const childPatience = 2 * time.Minute

func record(ctx context.Context, c *checklist, self, dir string) (*trace.Reader, error) {
	var complaint strings.Builder
	status, err := agent.Record(ctx, agent.Recording{
		Options: agent.Options{Dir: dir, Warn: func(message string) { c.note("session", message) }},
		Command: []string{self, ChildCommand}, Stderr: &complaint, Duration: childPatience,
	})
	if err != nil {
		return nil, err
	}
	if status != 0 {
		return nil, fmt.Errorf("the child failed with exit status %d: %s", status, &complaint)
	}
	return trace.Open(dir)
}

// checkFindings expects exactly the child's leak.
func checkFindings(ctx context.Context, c *checklist, recorded *trace.Reader, self string) *finding.Report {
	result, err := analyze.Run(ctx, recorded, analyze.Options{})
	if err != nil {
		c.check("report", err, "")
		return nil
	}
	leak, err := findLeak(result.Report)
	if c.check("handle events", err, fmt.Sprintf("the child leaked %d handles, and all were found", leaked)); err == nil {
		c.check("call stacks", checkSite(leak, filepath.Base(self)), "they are blamed on "+leak.Site)
	}
	return result.Report
}

func findLeak(report *finding.Report) (leak finding.Finding, err error) {
	var opened, outstanding int64
	for _, f := range report.Findings {
		if f.Type == leakedType {
			opened, outstanding = opened+f.Opened, outstanding+f.Outstanding
			if f.Outstanding > leak.Outstanding {
				leak = f
			}
		}
	}
	switch {
	case opened == 0:
		err = errors.New("none arrived from the child; " + noEventsAdvice)
	case outstanding != leaked:
		err = fmt.Errorf("the child leaked %d of its %d handles, but the trace shows %d of %d, with %d events lost",
			leaked, 2*leaked, outstanding, opened, report.Trace.LostEvents)
	}
	return leak, err
}

// checkSite leaves the verdict alone: the child's few milliseconds of work, after a long start-up, may well be unclear.
func checkSite(leak finding.Finding, executable string) error {
	switch {
	case len(leak.Stack) == 0:
		return errors.New("the handle events came without stacks, so no call site can be named")
	case leak.Outstanding != leaked || !strings.EqualFold(leak.Stack[0].Module, executable):
		return fmt.Errorf("expected %d open handles at one site in %s, but found %d at %s", leaked, executable, leak.Outstanding, leak.Site)
	}
	return nil
}
