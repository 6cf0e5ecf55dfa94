package redact

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"

	"leaktrace/internal/safe/private"
)

// minSaltBytes keeps a salt from being guessed, after which names could be guessed too.
const minSaltBytes = 16

// New returns a Redactor with the salt in a file, which it creates if need be.
// An empty path means the user's own salt, in the user's configuration folder.
func New(saltFile string) (*Redactor, error) {
	if saltFile == "" {
		config, err := os.UserConfigDir()
		if err != nil {
			return nil, fmt.Errorf("there is nowhere to keep the salt (%w): name a file with --salt-file", err)
		}
		saltFile = filepath.Join(config, "leaktrace", "salt")
	}
	salt, err := os.ReadFile(saltFile)
	if errors.Is(err, fs.ErrNotExist) || err == nil && len(salt) == 0 {
		salt, err = createSalt(saltFile)
	}
	if err != nil {
		return nil, fmt.Errorf("the salt cannot be kept (%w): name another file with --salt-file", err)
	}
	salt = bytes.TrimSpace(bytes.TrimPrefix(salt, []byte("\ufeff")))
	if len(salt) < minSaltBytes {
		return nil, fmt.Errorf("the salt in %s has %d bytes and needs at least %d: delete the file to get a new one", saltFile, len(salt), minSaltBytes)
	}
	return &Redactor{salt}, nil
}

// createSalt takes a lock, so that two first uploads at once agree on one salt.
func createSalt(path string) ([]byte, error) {
	if _, err := os.Stat(filepath.Dir(path)); err != nil {
		if err := private.NewFolder(filepath.Dir(path)); err != nil {
			return nil, err
		}
	}
	lock := flock.New(path + ".lock")
	if err := lock.Lock(); err != nil {
		return nil, err
	}
	defer lock.Close()
	if salt, _ := os.ReadFile(path); len(salt) > 0 {
		return salt, nil
	}
	salt := []byte(rand.Text() + "\n")
	return salt, os.WriteFile(path, salt, 0o600)
}
