package paths

import (
	"os"
	"path/filepath"
	"runtime"
	"strings"
)

// links resolves symbolic links in paths that may not exist yet, and remembers each folder it has seen.
type links map[string]string

func (l links) resolve(path string) string {
	parent := filepath.Dir(path)
	if parent == path {
		return path
	}
	if known, ok := l[path]; ok {
		return known
	}
	parent = l.resolve(parent)
	resolved := filepath.Join(parent, filepath.Base(path))
	l[path] = resolved // ends a loop of links
	if target, err := os.Readlink(resolved); err == nil {
		// A link to nowhere counts as the place it will lead to once that is made.
		if resolved, err = filepath.EvalSymlinks(resolved); err != nil {
			if !filepath.IsAbs(target) {
				target = filepath.Join(parent, target)
			}
			resolved = l.resolve(filepath.Clean(target))
		}
	}
	l[path] = resolved
	return resolved
}

// canonical is the same for two paths that lead to one place. macOS ignores case by default.
func (l links) canonical(path string) string {
	if !filepath.IsAbs(path) {
		return path // it is on a server
	}
	if runtime.GOOS == "darwin" {
		return strings.ToLower(l.resolve(path))
	}
	return l.resolve(path)
}

// within reports whether path is dir or lies under it.
func within(path, dir string) bool {
	rest, ok := strings.CutPrefix(path, dir)
	return ok && (rest == "" || rest[0] == '/' || dir == "/")
}
