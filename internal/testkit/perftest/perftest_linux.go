package perftest

import (
	"testing"

	"leaktrace/internal/source/linux"
	"leaktrace/internal/testkit/testenv"
)

// NeedRights skips a test, or under .ci/run fails it, if this user may not record system calls.
func NeedRights(t testing.TB) {
	t.Helper()
	source := linux.Open(linux.Options{})
	source.Close()
	testenv.Need(t, "the right to record system calls", source.Refusal)
}
