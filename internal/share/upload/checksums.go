package upload

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"strings"

	"leaktrace/internal/share/pack"
)

const (
	manifestName  = "manifest.json"
	checksumsName = "checksums.json"
)

// checksum identifies the contents of a file.
type checksum struct {
	Size   int64  `json:"size"`
	SHA256 string `json:"sha256"`
}

// checksums is checksums.json: every other file of a trace, by its path with forward slashes.
type checksums map[string]checksum

// copyAndSum copies from to to, and returns the checksum of what passed.
func copyAndSum(to io.Writer, from io.Reader) (checksum, error) {
	hash := sha256.New()
	size, err := io.Copy(io.MultiWriter(to, hash), from)
	return checksum{size, hex.EncodeToString(hash.Sum(nil))}, err
}

// check refuses a list that could not be written inside one folder.
func (c checksums) check() error {
	if _, ok := c[manifestName]; !ok {
		return fmt.Errorf("it does not list %s", manifestName)
	}
	for name, sum := range c {
		if !pack.SafePath(name) || strings.EqualFold(name, checksumsName) || sum.Size < 0 {
			return fmt.Errorf("it lists %q, which cannot be a file of a trace", name)
		}
	}
	return nil
}

func safeFolderName(name string) bool { return pack.SafePath(name) && !strings.Contains(name, "/") }

func (c checksums) encode() []byte {
	data, _ := json.MarshalIndent(c, "", "  ") // Strings and integers always encode.
	return data
}

func sumOf(data []byte) checksum {
	sum, _ := copyAndSum(io.Discard, bytes.NewReader(data)) // memory always reads
	return sum
}
