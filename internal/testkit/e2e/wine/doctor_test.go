//go:build linux && amd64

package wine

import "testing"

func TestDoctorPasses(t *testing.T) {
	m := newMachine(t)
	m.start("leaky", "logger", "other").wait(0)
	m.start("leaktrace", "doctor").wait(0).
		expect("ok    privileges", "5 of 6 are free", "leaked 100 handles, and all were found", "blamed on leaktrace.exe", "ok    user provider").
		expectNot("FAIL")
	m.expectNoSession()
}

func TestDoctorNamesTheBrokenLink(t *testing.T) {
	for env, link := range map[string]string{
		"STANDIN_QUIRKS=not-elevated":     "privileges",
		"STANDIN_FAIL=ProcessTrace=4201":  "session",
		"STANDIN_QUIRKS=silent":           "handle events",
		"STANDIN_QUIRKS=no-kernel-stacks": "call stacks",
		"STANDIN_QUIRKS=no-user-events":   "user provider",
	} {
		t.Run(link, func(t *testing.T) {
			m := newMachine(t)
			m.with(env).start("leaktrace", "doctor").wait(1).expect("FAIL  "+link, "1 of the checks failed")
			m.expectNoSession()
		})
	}
	t.Run("logger slots", func(t *testing.T) {
		m := newMachine(t)
		m.fillLoggerSlots()
		m.start("leaktrace", "doctor").wait(1).expect("FAIL  logger slots", "WPR_initiated")
	})
}
