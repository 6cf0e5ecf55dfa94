package symbolize

import (
	"context"
	"errors"

	"leaktrace/internal/symbolize/assembly"
	"leaktrace/internal/symbolize/image"
	"leaktrace/internal/symbolize/program"
	"leaktrace/internal/symbolize/stacks"
	"leaktrace/trace"
)

// Assemblies finds those of a trace in the places where symbols are looked for, but on no server.
func (r *Resolver) Assemblies(ctx context.Context, t *trace.Reader) program.Finder {
	r.accepted = map[*stacks.Module]image.PDB{}
	return func(module *stacks.Module, trustFolder bool, use func(*assembly.File) error) error {
		s := &search{locator: r.Locator, near: placesNear(t), module: module, pdb: recordedPDB(module)}
		req := s.request(module.Path)
		if !s.identified() && !trustFolder {
			req = s.request()
		}
		req.Name, req.Offline = module.Name, true
		req.Use = usingImage(func(f *image.File) error {
			if s.identified() && !s.isBuild(f) {
				return errAnotherBuild
			}
			managed, err := assembly.Open(f)
			if err != nil {
				return damaged(err)
			}
			if err = use(managed); err == nil && len(f.PDBs) > 0 && !s.identified() {
				r.accepted[module] = f.PDBs[len(f.PDBs)-1]
			}
			return err
		})
		return errors.Join(ctx.Err(), s.locator.Find(ctx, req))
	}
}
