package testenv

import "leaktrace/internal/source/linux"

// PerfRefusal is the kernel's reason, if this user may not record system calls.
func PerfRefusal() error {
	source := linux.Open(linux.Options{})
	defer source.Close()
	return source.Refusal
}
