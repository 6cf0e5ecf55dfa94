//go:build !windows

package private

import "os"

func restrict(dir string) error { return os.Chmod(dir, 0o700) }
