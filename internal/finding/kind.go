package finding

import "leaktrace/internal/resource"

// Kind names what a finding counts: its Type, with the resource's noun if the type alone says too little.
func (f Finding) Kind() string {
	if kind := resource.Named(f.Resource); kind.VagueTypes {
		return kind.Noun(f.Type, 1)
	}
	return f.Type
}

// WholeHeap is the Type of a finding about the managed heap's size, which counts no objects.
const WholeHeap = "managed heap"
