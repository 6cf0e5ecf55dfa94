package output

import (
	"fmt"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"leaktrace/internal/finding"
)

// Repeats holds, for a finding that is shown, the same one in other processes.
type Repeats map[*finding.Finding][]*finding.Finding

// Distinct keeps the worst of each finding, so that one bug in many worker processes does not fill the screen.
func Distinct(all []finding.Finding) (distinct []*finding.Finding, repeats Repeats) {
	type identity struct{ id, label string }
	worst, repeats := map[identity]*finding.Finding{}, Repeats{}
	for i := range all {
		f := &all[i]
		key := identity{f.ID, f.Label()}
		// With neither a site nor a process's name, the same id means only the same type.
		if first := worst[key]; first != nil && first.ProcessKey != f.ProcessKey && f.Site+f.Process != "" {
			repeats[first] = append(repeats[first], f)
		} else {
			worst[key], distinct = f, append(distinct, f)
		}
	}
	return distinct, repeats
}

// Elsewhere reads "580 more in 29 other processes".
func (r Repeats) Elsewhere(f *finding.Finding) string {
	var total int64
	for _, other := range r[f] {
		total += other.Amount()
	}
	if total == 0 {
		return ""
	}
	return fmt.Sprintf("%s more in %s", humanize.Comma(total), english.Plural(len(r[f]), "other process", ""))
}
