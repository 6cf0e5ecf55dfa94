// Package pace times the recorder's polling. On a busy machine a wake-up costs far more than what is done in it, so all share a few.
package pace

import "time"

// Beat is the period of what polls while the target is quiet.
const Beat = 200 * time.Millisecond

// Next is the time until the beat that comes nearest to a period from now.
func Next(period time.Duration) time.Duration {
	return time.Until(time.Now().Add(max(period, Beat)).Round(Beat))
}
