package fleet

import (
	"maps"
	"slices"
	"strings"
	"time"
)

// Filter chooses the traces that began at Since or later, and have all of Labels. The zero value chooses all.
type Filter struct {
	Since  time.Time
	Labels map[string]string
}

// ChoosesAll is true of the zero value.
func (f Filter) ChoosesAll() bool { return f.Since.IsZero() && len(f.Labels) == 0 }

// Chooses judges one trace.
func (f Filter) Chooses(started time.Time, labels map[string]string) bool {
	for key, value := range f.Labels {
		if labels[key] != value {
			return false
		}
	}
	return !started.Before(f.Since)
}

// MayChooseIn judges a partition by its folder's name.
func (f Filter) MayChooseIn(partition string) bool {
	return IsPartition(partition) && partition >= partitionName(f.Since)
}

// IsPartition is true of a folder's name such as date=2026-03-01.
func IsPartition(name string) bool { return strings.HasPrefix(name, "date=") }

func (f Filter) String() string {
	var flags []string
	if !f.Since.IsZero() {
		flags = append(flags, "--since "+f.Since.UTC().Format(time.RFC3339))
	}
	for _, key := range slices.Sorted(maps.Keys(f.Labels)) {
		flags = append(flags, "--label "+key+"="+f.Labels[key])
	}
	return strings.Join(flags, " ")
}
