// Package private makes folders that only their owner can read, since traces hold command lines and paths.
package private

import (
	"errors"
	"fmt"
	"os"
)

// NewFolder creates dir, or takes it over if it is empty. A folder that holds anything is refused.
func NewFolder(dir string) error {
	if err := CheckEmpty(dir); err != nil {
		return err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	return restrict(dir)
}

// CheckEmpty says early whether NewFolder would refuse dir.
func CheckEmpty(dir string) error {
	if dir == "" {
		return errors.New("no folder was named")
	}
	if _, err := os.Stat(dir); err != nil {
		return nil //nolint:nilerr // what is wrong, if anything, shows when the folder is made
	}
	if entries, err := os.ReadDir(dir); err != nil || len(entries) > 0 {
		return fmt.Errorf("%s exists and is not an empty folder, so it is never overwritten: choose another with -o", dir)
	}
	return nil
}
