package dotnet

import (
	"math"
	"slices"

	"leaktrace/internal/analyze/detect"
	"leaktrace/internal/analyze/judge"
	"leaktrace/internal/resource"
	"leaktrace/internal/table"
)

const (
	// loaderAllocator is what the types and objects of a collectible load context refer to, and so what keeps it loaded.
	loaderAllocator = "System.Reflection.LoaderAllocator"
	// unloadCollections is how many full collections it takes to unload a context.
	unloadCollections = 2
)

// withUnloading allows for the time that a collectible context takes to go.
func (d detector) withUnloading(c detect.Candidate) detect.Candidate {
	if c.Kind != resource.Assembly || !c.Decision().Listed() || !slices.ContainsFunc(c.Main.Beneath(), resource.LoadsIntoContext.MatchString) {
		return c
	}
	var tested int64
	full := detect.Filter(d.GCs, func(gc table.GC) bool { return gc.Generation >= detect.OldestGeneration })
	if len(full) >= unloadCollections {
		tested = c.Cluster.OpenedBetween(math.MinInt64, full[len(full)-unloadCollections].Nanos)
	}
	return c.With(judge.Events, judge.NotYetCollected, tested < judge.MinForSite && c.Cluster.Trend.Growing())
}

// pathToContexts is nil unless a pile keeps collectible load contexts alive.
func (c *comparison) pathToContexts(p pile) []string {
	for _, m := range p.members {
		if c.TypeOf(m.id).Name == loaderAllocator && c.RootOf(m.id).Kind != table.RootFinalizer {
			return c.Summary(c.holderOf(p.top), m.id)
		}
	}
	return nil
}

// holdingContexts gives objects to the site whose assemblies they keep loaded.
func holdingContexts(c detect.Candidate, path []string, sites []detect.Candidate) detect.Candidate {
	loaders := detect.Filter(sites, func(site detect.Candidate) bool { return site.IsListedSite(resource.Assembly) })
	if len(loaders) == 1 {
		c.Repeats, c.Held.RootPath = loaders[0].Cluster, path
	}
	return c
}
