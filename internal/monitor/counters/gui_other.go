//go:build !windows

package counters

import "iter"

// GUI yields nothing: only Windows has GDI and USER objects.
func GUI(int32) iter.Seq2[Counter, int64] { return func(func(Counter, int64) bool) {} }

// Quota is 0 outside Windows.
func Quota(Counter) int64 { return 0 }
