// Package pack makes copies of a trace to hand on: as a folder, redacted or not, or as one zip file.
package pack

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"unicode"
)

// File is one version of a file in a trace. Derived tables can be replaced, so the name is not enough.
type File struct {
	// Name starts from the trace's folder, and has forward slashes.
	Name           string
	Size, Modified int64
}

// IsPart is true of a table's file.
func (f File) IsPart() bool { return partName.MatchString(f.Name) }

var partName = regexp.MustCompile(`^([a-z][a-z0-9_]*)/part-\d+\.parquet$`)

// Files finds a trace's parts, and its symbol files if asked. Whatever else lies in the folder stays behind.
func Files(dir string, symbolFiles bool) ([]File, error) {
	var files []File
	err := fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		symbols := symbolFiles && strings.HasPrefix(name, "pdbs/") && SafePath(name)
		switch {
		case err != nil:
			return err
		case entry.IsDir() && (name == "_journal" || strings.Contains(name, "/") && !symbols):
			return fs.SkipDir
		case entry.IsDir() || strings.HasPrefix(entry.Name(), ".") || !symbols && !partName.MatchString(name):
			return nil
		case !entry.Type().IsRegular():
			return fmt.Errorf("%s in %s is a link, and only files are sent: put the file itself there", name, dir)
		}
		info, err := entry.Info()
		if err == nil {
			files = append(files, File{name, info.Size(), info.ModTime().UnixNano()})
		}
		return err
	})
	return files, err
}

// SafePath is true for a name that stays inside the folder that it is joined to.
func SafePath(name string) bool {
	return fs.ValidPath(name) && name != "." && filepath.IsLocal(name) &&
		!strings.ContainsAny(name, `\:`) && !strings.ContainsFunc(name, unicode.IsControl)
}
