package finding

import "leaktrace/internal/table"

// Kind names what a finding counts. It is the Type, unless that is only a GC handle's "strong" or "pinned".
func (f Finding) Kind() string {
	if f.Resource == table.ResourceGCHandle {
		return f.Type + " GC handle"
	}
	return f.Type
}
