// Package private makes folders that only their owner can read, since traces hold command lines and paths.
package private

import (
	"fmt"
	"os"
)

// NewFolder creates dir, or takes it over if it is empty. A folder that holds anything is refused.
func NewFolder(dir string) error {
	if entries, err := os.ReadDir(dir); err == nil && len(entries) > 0 {
		return fmt.Errorf("%s is not empty, and is never overwritten: choose another folder with -o", dir)
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	return restrict(dir)
}
