//go:build !linux

package counters

// Usages has nothing to add outside Linux.
func Usages(int32) []Usage { return nil }
