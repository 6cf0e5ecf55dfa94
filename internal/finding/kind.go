package finding

import "leaktrace/internal/resource"

// Kind names what a finding counts: its Type, with the resource's noun if the type alone says too little.
func (f Finding) Kind() string {
	if kind := resource.Named(f.Resource); kind.VagueTypes {
		return kind.Noun(f.Type, 1)
	}
	return f.Type
}

// These are the Types of the findings about memory, which count no things.
const (
	WholeHeap    = "managed heap"
	NativeMemory = "native memory"
)

// InBytes is true of a finding about memory.
func (f Finding) InBytes() bool { return f.Type == WholeHeap || f.Type == NativeMemory }
