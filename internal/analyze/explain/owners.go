package explain

import (
	"cmp"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"

	"leaktrace/internal/analyze/site"
	"leaktrace/internal/finding"
	"leaktrace/internal/resource"
	"leaktrace/internal/table"
)

// constructor picks the type out of a library's constructor.
var constructor = regexp.MustCompile(`^(?:System|Microsoft)\.(?:[\w.]*\.)?(\w+)\.\.ctor$`)

// recognise names the kind of bug behind a finding in .NET code, and moves it to the line that made the resource's owner.
func (f *Facts) recognise(it *item) {
	if it.recognised || !it.suspects(it.Resource) || !it.process.Managed {
		return
	}
	it.recognised = true
	beneath := it.beneath()
	if it.main.Objects && it.Resource == resource.GDI.Name {
		beneath = append(beneath, "System.Drawing."+it.Type)
	}
	for i := range resource.Bugs {
		bug := &resource.Bugs[i]
		if bug.Kind.Name != it.Resource || !slices.ContainsFunc(beneath, bug.Sign.MatchString) {
			continue
		}
		if f.moveToOwner(it, bug) || it.main.Author == site.ByProgram && !bug.Ambiguous() {
			it.bug, it.Thing = bug, bug.Thing
			break
		}
	}
	if it.bug == nil && it.Resource == resource.Handle.Name && it.main.Author == site.ByProgram {
		for _, function := range beneath {
			if made := constructor.FindStringSubmatch(function); made != nil && !strings.HasPrefix(made[1], "Safe") {
				// The JIT inlines a FileStream's constructor, and leaves that of its insides.
				it.owner = strings.TrimSuffix(strings.TrimPrefix(made[1], "OS"), "Strategy")
				it.Thing = english.PluralWord(2, it.owner, "")
				break
			}
		}
	}
	it.excuse(beneath)
	it.advise()
}

// beneath is the fullest list of the calls beneath the site: the JIT inlines some of them in time. A first use takes detours.
func (it *item) beneath() []string {
	fullest := it.main.Beneath()
	for _, g := range it.cluster.Groups {
		if calls := g.Beneath(); g.Opened > 1 && g.Ordinal == it.main.Ordinal && len(calls) > len(fullest) {
			fullest = calls
		}
	}
	return fullest
}

// handsOver matches the library functions that give their caller something to dispose, or that act for an object of the caller's.
var handsOver = regexp.MustCompile(`\.(\.ctor|get_\w+|set_\w+|(Try|Begin|End|Unsafe|Safe)?(Open|Create|Start|Accept|Connect|From|Load|Get|Append|Enumerate|MoveNext|Clone|Duplicate|Bind|Listen|Run|Register)\w*)$`)

// excuse spares the program what the runtime or a library leaves to the finalizer by itself, since no line of the program's could dispose that.
func (it *item) excuse(beneath []string) {
	if !it.cluster.Dropped() || it.bug != nil || it.main.Unnamed {
		return
	}
	// Beside the kernel's events, a wrapper that is known only as an object holds no descriptor.
	harmless := it.main.Objects && it.Resource == resource.Handle.Name && it.process.Sees(resource.Handle)
	outermost := slices.IndexFunc(beneath, func(function string) bool {
		return strings.HasPrefix(function, "System.") || strings.HasPrefix(function, "Microsoft.")
	})
	switch {
	case it.main.Calls == nil && !harmless:
		return
	case it.main.Author == site.ByProgram && (outermost != 0 || handsOver.MatchString(beneath[0])):
		return
	case it.main.Calls != nil && harmless:
		it.Verdict = finding.Plateau
	default:
		it.Verdict = finding.Unclear
	}
	it.words, it.owner, it.Thing = leftByLibrary, "", ""
	it.Evidence += leftByLibrary.because
}

// ownerRatio is how many times more, or fewer, owners than resources can still be their cause.
const ownerRatio = 4

// moveToOwner looks for a line that made owners about as often as the resource was lost.
func (f *Facts) moveToOwner(it *item, bug *resource.Bug) bool {
	if bug.Owner == nil {
		return false
	}
	lost := it.Outstanding + it.Finalized
	makers := filter(f.makers(it.process, bug.Owner), func(m site.Maker) bool { return m.Count*ownerRatio >= lost })
	if here := it.line(); here.Function != "" && slices.ContainsFunc(makers, func(m site.Maker) bool { return m.Line().Function == here.Function }) {
		makers = filter(makers, func(m site.Maker) bool { return m.Line().Function == here.Function })
	}
	if len(makers) == 0 {
		return false
	} else if slices.ContainsFunc(makers, func(m site.Maker) bool { return m.Line() == it.line() }) {
		return true
	}
	misfit := func(m site.Maker) float64 { return math.Abs(math.Log(float64(m.Count) / float64(it.Opened))) }
	slices.SortStableFunc(makers, func(a, b site.Maker) int { return cmp.Compare(misfit(a), misfit(b)) })
	if it.main.Author == site.ByProgram {
		it.MadeAt = it.main.Path[0]
	} else {
		it.ID = hashID(it.Resource, it.Type, makers[0].SiteName(), bug.Thing)
	}
	it.lead, it.Site, it.Call, it.Caller, it.Inferred = makers[0].Group, makers[0].Site(), makers[0].Call(), "", true
	it.Caveats = append(slices.DeleteFunc(it.Caveats, func(c string) bool { return c == noOwnFrame }),
		fmt.Sprintf("The site is inferred: a library opens these for their owners, of which this line made %s.", count(makers[0].Count)))
	for _, other := range makers[1:min(len(makers), 3)] {
		it.Caveats = append(it.Caveats, fmt.Sprintf("Another candidate: %s %s made %s.", other.Site(), other.Path[0].Position(), count(other.Count)))
	}
	return true
}

// makers lists the lines that allocate a type, or call a function that allocates, with how often each did.
func (f *Facts) makers(p *site.Process, owner *regexp.Regexp) (makers []site.Maker) {
	byType, calls := map[string]map[table.StackID]int64{}, map[table.StackID]bool{}
	for _, a := range p.Allocations {
		if a.Sampled || p.OwnSites[a.Stack] == "" {
			continue
		}
		if _, known := calls[a.Stack]; !known {
			calls[a.Stack] = owner.MatchString(site.Of(f.Stacks.Stack(a.Stack)).Call())
		}
		if calls[a.Stack] || owner.MatchString(a.Type) {
			if byType[a.Type] == nil {
				byType[a.Type] = map[table.StackID]int64{}
			}
			byType[a.Type][a.Stack] += a.Count
		}
	}
	// A call allocates most of its types once, so the middle count of a line's types is the number of its calls.
	byLine := map[site.Line][]site.Maker{}
	for _, counts := range byType {
		for _, m := range p.Makers(counts) {
			byLine[m.Line()] = append(byLine[m.Line()], m)
		}
	}
	for _, types := range byLine {
		most := slices.MaxFunc(types, func(a, b site.Maker) int { return cmp.Compare(a.Count, b.Count) }).Count
		// The rest are made on the first call alone.
		types = filter(types, func(m site.Maker) bool { return m.Count*ownerRatio*ownerRatio >= most })
		slices.SortFunc(types, func(a, b site.Maker) int { return cmp.Or(cmp.Compare(a.Count, b.Count), cmp.Compare(a.Stack, b.Stack)) })
		makers = append(makers, types[len(types)/2])
	}
	slices.SortFunc(makers, func(a, b site.Maker) int { return cmp.Compare(a.Stack, b.Stack) })
	return makers
}

// blames is true of the line that a finding leads with, and of the one that opened its resources.
func (it *item) blames(line site.Line) bool {
	return line.Function != "" && (line == it.line() || line == it.main.Line())
}

// line is the program's line that a finding blames, if it blames one.
func (it *item) line() site.Line { return cmp.Or(it.lead, it.main).Line() }
