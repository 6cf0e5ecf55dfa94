// Package symbolize names the function, file and line of the places on a trace's stacks.
package symbolize

import (
	"cmp"
	"context"
	"path/filepath"
	"slices"

	"leaktrace/internal/finding"
	"leaktrace/internal/symbolize/image"
	"leaktrace/internal/symbolize/locate"
	"leaktrace/internal/symbolize/stacks"
	"leaktrace/trace"
)

// Resolver finds and reads the symbols of one trace.
type Resolver struct {
	Locator *locate.Locator
	// FetchAll asks servers for every module, not only for those in findings.
	FetchAll bool
	// Sources is the folder that holds the program's source, if known.
	Sources string

	// missing is keyed by the module's name, which is all that a finding's frame has.
	missing map[string][]finding.MissingSymbols
	// accepted holds the PDB of each assembly that was found although the trace does not identify its build.
	accepted map[*stacks.Module]image.PDB
	// locations are those of the last Resolve.
	locations []*stacks.Location
}

// Resolve names whichever of all it can, and reports whether it changed any. Servers are asked only
// for the modules of wanted. A module whose symbols cannot be used is no error: Annotate tells of it.
func (r *Resolver) Resolve(ctx context.Context, t *trace.Reader, all, wanted []*stacks.Location) (changed bool, err error) {
	inFindings := map[*stacks.Module]bool{}
	for _, l := range wanted {
		inFindings[l.Module] = true
	}
	near := placesNear(t)
	r.locations = all
	r.missing = map[string][]finding.MissingSymbols{}
	for _, s := range searches(all) {
		s.locator, s.near, s.pdb = r.Locator, near, cmp.Or(r.accepted[s.module], recordedPDB(s.module))
		s.near.Offline = !r.FetchAll && !inFindings[s.module]
		err := s.run(ctx)
		if ctx.Err() != nil {
			return changed, context.Cause(ctx)
		}
		if err != nil && inFindings[s.module] {
			r.missing[s.module.Name] = append(r.missing[s.module.Name], s.describe(err))
		}
		changed = changed || s.changed
	}
	return changed, nil
}

func placesNear(t *trace.Reader) locate.Request {
	return locate.Request{
		Trees:   []string{filepath.Join(t.Dir(), "pdbs")},
		Folders: append(localFolders(t.Manifest().Inputs), t.Dir(), filepath.Join(t.Dir(), "..")),
	}
}

// searches groups by module the locations that a PDB could add to.
func searches(all []*stacks.Location) []*search {
	var ordered []*search
	byModule := map[*stacks.Module]*search{}
	for _, l := range all {
		if l.Module == nil || len(l.Symbols) > 0 && l.Symbols[0].Line > 0 {
			continue
		}
		// The runtime names managed code, and only an IL offset leads to its line.
		if l.Module.Managed && (l.Token == 0 || l.IL < 0) || !l.Module.Managed && l.Method != "" {
			continue
		}
		if byModule[l.Module] == nil {
			byModule[l.Module] = &search{module: l.Module}
			ordered = append(ordered, byModule[l.Module])
		}
		byModule[l.Module].locations = append(byModule[l.Module].locations, l)
	}
	return ordered
}

func (s *search) describe(err error) finding.MissingSymbols {
	m := finding.MissingSymbols{Module: s.module.Name, Reason: err.Error()}
	if s.identified() {
		m.PDB, m.GUID, m.Age = locate.FileName(s.pdb.Path), s.pdb.ID.GUID.String(), int32(s.pdb.ID.Age)
	}
	return m
}

// Annotate gives findings the text of their line, and lists the missing PDBs that matter to them.
func (r *Resolver) Annotate(report *finding.Report) {
	for i := range report.Findings {
		f := &report.Findings[i]
		if r.Sources != "" && len(f.Stack) > 0 && f.Stack[0].Line > 0 {
			r.addSource(f)
		}
		for _, module := range f.ModulesToName() {
			for _, m := range r.missing[module] {
				if !slices.Contains(report.MissingSymbols, m) {
					report.MissingSymbols = append(report.MissingSymbols, m)
				}
			}
		}
	}
}
