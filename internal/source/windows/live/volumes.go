package live

import "strings"

// Volumes maps the prefixes of the kernel's paths to local drives and folders, all without a final backslash.
type Volumes map[string]string

// Local translates a path from an image event. It reports false, and leaves
// the path as it is, unless the file lies on one of the volumes: opening a
// network path could hang, and would offer the user's credentials to its server.
func (v Volumes) Local(path string) (string, bool) {
	for prefix, local := range v {
		if n := len(prefix); len(path) > n && path[n] == '\\' && strings.EqualFold(path[:n], prefix) {
			return local + path[n:], true
		}
	}
	return path, false
}
