// Package checkout finds the files that a trace names in a checkout, whichever machine and folder they were built in.
package checkout

import (
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
)

// Tree is the files of a checkout.
type Tree struct {
	files fs.FS
	// start is the folder, from the root, that it was found from.
	start string
}

// Around returns the Git checkout that holds dir, or else dir itself.
func Around(dir string) Tree {
	dir, _ = filepath.Abs(dir) // without a working folder, no file is found
	for root := dir; root != filepath.Dir(root); root = filepath.Dir(root) {
		if _, err := os.Stat(filepath.Join(root, ".git")); err == nil {
			start, _ := filepath.Rel(root, dir)
			return Tree{os.DirFS(root), filepath.ToSlash(start)}
		}
	}
	return Tree{os.DirFS(dir), "."}
}

// Find returns the path, from the root, of the file that shares the longest ending with a recorded path.
// If there is none, it returns the file's name alone.
func (t Tree) Find(recorded string) (file string, found bool) {
	parts := Split(recorded)
	for i := range parts {
		for _, folder := range []string{t.start, "."} {
			if file, found := Follow(t.files, folder, parts[i:]); found {
				return file, true
			}
		}
	}
	return parts[len(parts)-1], false
}

// Split cuts a path of any system into its parts.
func Split(recorded string) []string {
	return strings.Split(path.Clean(strings.ReplaceAll(recorded, `\`, "/")), "/")
}

// Follow follows the parts of a path in any case, since compilers for Windows do not keep it.
func Follow(tree fs.FS, folder string, parts []string) (name string, found bool) {
	name = folder
	for _, part := range parts {
		entries, _ := fs.ReadDir(tree, name) // what cannot be listed has no match
		var match string
		for _, entry := range entries {
			if entry.Name() == part || match == "" && strings.EqualFold(entry.Name(), part) {
				match = entry.Name()
			}
		}
		if match == "" {
			return "", false
		}
		name = path.Join(name, match)
	}
	info, err := fs.Stat(tree, name)
	return name, err == nil && info.Mode().IsRegular()
}
