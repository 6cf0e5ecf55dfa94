package upload

import (
	"fmt"
	"io/fs"
	"os"
	"regexp"
	"strings"
)

// localFile is one version of a file in a trace. Derived tables can be replaced, so the name is not enough.
type localFile struct {
	name           string
	size, modified int64
}

var partName = regexp.MustCompile(`^([a-z][a-z0-9_]*)/part-\d+\.parquet$`)

// listFiles finds a trace's parts, and its symbol files if asked. Whatever else lies in the folder stays behind.
func listFiles(dir string, symbolFiles bool) ([]localFile, error) {
	var files []localFile
	err := fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		symbols := symbolFiles && strings.HasPrefix(name, "pdbs/") && safePath(name)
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
			files = append(files, localFile{name, info.Size(), info.ModTime().UnixNano()})
		}
		return err
	})
	return files, err
}
