package live

import (
	"fmt"
	"slices"
	"strings"
)

// SpellTypes returns the wanted object types as Windows spells them, each once.
func SpellTypes(wanted, known []string) ([]string, error) {
	var spelled []string
	for _, name := range wanted {
		i := slices.IndexFunc(known, func(k string) bool { return strings.EqualFold(k, name) })
		if i < 0 {
			return nil, fmt.Errorf("this Windows has no handle type %q; choose from: %s",
				name, strings.Join(slices.Sorted(slices.Values(known)), ", "))
		}
		if !slices.Contains(spelled, known[i]) {
			spelled = append(spelled, known[i])
		}
	}
	return spelled, nil
}
