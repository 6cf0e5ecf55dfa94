package record

import "errors"

// Causes for the end of the context given to Run, besides the passing of a duration.
var (
	// ErrInterrupted is Ctrl-C. A launched command gets it too, once tracing has stopped.
	ErrInterrupted = errors.New("interrupted")
	// ErrHurry means that the system is about to end this process, as when its console closes.
	ErrHurry = errors.New("terminating")
)
