package finding

import (
	"cmp"
	"strings"

	"github.com/dustin/go-humanize"

	"leaktrace/internal/resource"
)

// Amount is the number that a headline gives.
func (f *Finding) Amount() int64 {
	switch {
	case f.Label() == UnclosedLabel:
		return f.Unclosed
	case f.Verdict == Undisposed || f.Outstanding == 0:
		return cmp.Or(f.Finalized+f.Outstanding, f.Peak)
	}
	return f.Outstanding
}

// UnclosedLabel is also the word that --fail-on takes.
const UnclosedLabel = "unclosed"

// Label is the verdict, or UnclosedLabel for a finding that is listed only for that.
func (f *Finding) Label() string {
	if f.FailsGate && !f.Verdict.NeedsAttention() && f.Unclosed > 0 {
		return UnclosedLabel
	}
	return string(f.Verdict)
}

// Noun names n of what the finding counts, as in "Event handles".
func (f *Finding) Noun(n int64) string {
	kind := resource.Named(f.Resource)
	switch {
	case f.Thing != "" && kind.Finalizable && !strings.HasPrefix(f.Thing, f.Type):
		return f.Thing + " (" + f.Type + ")"
	case f.Thing != "":
		return f.Thing
	case kind.VagueTypes && f.TargetType != "":
		return kind.Noun(f.Type, n) + " to " + f.TargetType
	}
	return kind.Noun(f.Type, n)
}

// Things reads "900 Event handles".
func (f *Finding) Things(n int64) string {
	if f.InBytes() {
		return f.Type
	}
	return humanize.Comma(n) + " " + f.Noun(n)
}

// Subject reads "900 Event handles in orders.exe (pid 4312)".
func (f *Finding) Subject(n int64) string {
	if f.InBytes() {
		return "the " + f.Type + " of " + ProcessName(f.Process, f.PID)
	}
	return f.Things(n) + " in " + ProcessName(f.Process, f.PID)
}

// Place reads "from new_event (orders.c:9), called by begin_session". It is empty if nothing is known.
func (f *Finding) Place() string {
	switch {
	case len(f.Stack) > 0:
	case f.Runtime != "" && len(f.Names) > 0 && !strings.EqualFold(f.Names[0].Name, f.Type):
		return "such as " + f.Names[0].Name
	case f.Field != "":
		return "held by " + f.Field
	default:
		return ""
	}
	site := f.Stack[0]
	s := "from " + site.Short()
	if !strings.Contains(f.Evidence, f.OtherProcess) {
		s += " in " + f.OtherProcess
	}
	if f.Caller != "" {
		s += ", called by " + strings.TrimPrefix(f.Caller, site.Module+"!")
	}
	if caller := f.Stack[f.Blamed()]; f.Blamed() > 0 && caller.File != "" {
		s += " (" + caller.Position() + ")"
	}
	return s
}

// Headline is the Subject and the Place.
func (f *Finding) Headline() string {
	return strings.TrimSpace(f.Subject(f.Amount()) + " " + f.Place())
}

// Short reads "new_event (orders.c:9)".
func (f Frame) Short() string {
	name := cmp.Or(f.Function, f.String())
	if f.File == "" {
		return name
	}
	return name + " (" + f.Position() + ")"
}

// NamesText lists at most so many names, each with its count.
func NamesText(all []Name, most int) string {
	var texts []string
	for _, n := range all[:min(len(all), most)] {
		if n.Count > 1 {
			n.Name += " ×" + humanize.Comma(n.Count)
		}
		texts = append(texts, n.Name)
	}
	if len(all) > most {
		texts = append(texts, "…")
	}
	return strings.Join(texts, ", ")
}
