package disk

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// SyncTree flushes a folder and all that is in it.
func SyncTree(dir string) error {
	return fs.WalkDir(os.DirFS(dir), ".", func(path string, entry fs.DirEntry, err error) error {
		switch {
		case path == "lost+found": // a volume's, and only root's to read
			return fs.SkipDir
		case err == nil && (entry.IsDir() || entry.Type().IsRegular()):
			err = Sync(filepath.Join(dir, path))
		}
		if errors.Is(err, fs.ErrNotExist) && path != "." {
			return nil // it was removed meanwhile
		}
		return err
	})
}
