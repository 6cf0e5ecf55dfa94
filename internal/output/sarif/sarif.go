// Package sarif writes a report or a comparison as SARIF 2.1.0, which code scanning shows beside the line.
package sarif

import (
	"cmp"
	"io"
	"net/url"
	"strings"

	"leaktrace/internal/checkout"
	"leaktrace/internal/finding"
	"leaktrace/internal/output"
	"leaktrace/internal/output/diff"
	"leaktrace/internal/safe/plain"
)

// rules has one for each finding.Label. A level is that of a finding that fails no gate.
var rules = []rule{
	{"leak", message{"Handles, threads or objects pile up and are never released."}, configuration{"error"}},
	{"undisposed", message{"Handles are left to the garbage collector to close."}, configuration{"warning"}},
	{"unclear", message{"A count grows, but the trace cannot tell whether it leaks."}, configuration{"note"}},
	{"unclosed", message{"The program opened a handle and did not close it."}, configuration{"warning"}},
	{"plateau", message{"A count looks bounded, like that of a pool or a cache."}, configuration{"note"}},
}

// Report writes the findings that are listed.
func Report(w io.Writer, r *finding.Report, tree checkout.Tree) error {
	listed := r.Listed()
	findings, repeats := output.Distinct(listed)
	results := []result{}
	for _, f := range findings {
		text := f.Headline() + ": " + f.Evidence + "."
		if elsewhere := repeats.Elsewhere(f); elsewhere != "" {
			text += " There are " + elsewhere + "."
		}
		results = append(results, resultOf(f, text, tree))
	}
	return write(w, results, r.Trace.Judgeable, output.Notes(r, listed, false))
}

// baselineStates leaves out what is fixed. What is unverified may well still be there.
var baselineStates = map[diff.Status]string{diff.New: "new", diff.Worse: "updated", diff.Unchanged: "unchanged", diff.Unverified: "unchanged"}

// Comparison writes the findings that are not fixed.
func Comparison(w io.Writer, r diff.Result, tree checkout.Tree) error {
	results := []result{}
	for _, change := range r.Changes {
		if state := baselineStates[change.Status]; state != "" {
			found := resultOf(change.Subject, strings.ToUpper(string(change.Status))+": "+change.Subject.Headline()+". "+change.Reason, tree)
			found.BaselineState = state
			results = append(results, found)
		}
	}
	return write(w, results, r.After.Judgeable, append(finding.CoverageLines(r.Coverage...), r.Notes...))
}

func write(w io.Writer, results []result, judgeable bool, notes []string) error {
	done := invocation{Successful: judgeable}
	for _, note := range notes {
		done.Notifications = append(done.Notifications, notification{"note", messageOf(note)})
	}
	only := run{Invocations: []invocation{done}, Results: results}
	only.Tool.Driver = driver{"leaktrace", rules}
	return plain.JSON(w, log{"https://json.schemastore.org/sarif-2.1.0.json", "2.1.0", []run{only}})
}

func resultOf(f *finding.Finding, text string, tree checkout.Tree) result {
	r := result{
		RuleID: f.Label(), Level: "error", Message: messageOf(strings.TrimSpace(text + " " + f.Advice)),
		Fingerprints: map[string]string{"leaktraceId/v1": f.ID},
	}
	for _, known := range rules {
		if known.ID == r.RuleID && !f.FailsGate {
			r.Level = known.Default.Level
		}
	}
	// GitHub refuses a whole file in which one result has no location.
	blamed := finding.Frame{Module: cmp.Or(f.Process, "unknown")}
	if len(f.Stack) > 0 {
		blamed = f.Stack[f.Blamed()]
		var frames []stackFrame
		for _, frame := range f.Stack {
			frames = append(frames, stackFrame{locationOf(frame, tree)})
		}
		r.Stacks = []stack{{frames}}
	}
	r.Locations = []location{locationOf(blamed, tree)}
	return r
}

// locationOf names the module where the file is unknown.
func locationOf(frame finding.Frame, tree checkout.Tree) (l location) {
	parts := checkout.Split(cmp.Or(frame.File, frame.Module, "unknown"))
	file := parts[len(parts)-1]
	if frame.Own && frame.File != "" {
		file, _ = tree.Find(frame.File)
	}
	// A colon would make what stands before it a scheme.
	l.Physical.Artifact.URI = strings.ReplaceAll((&url.URL{Path: file}).EscapedPath(), ":", "%3A")
	l.Physical.Region.StartLine = max(frame.Line, 1)
	if frame.Function != "" {
		l.Logical = []logicalLocation{{frame.Function}}
	}
	return l
}

// SARIF takes brackets for a link, and braces for a placeholder.
var escapeMessage = strings.NewReplacer("[", `\[`, "]", `\]`, "{", "{{", "}", "}}").Replace

func messageOf(text string) message { return message{escapeMessage(plain.Text(text))} }
