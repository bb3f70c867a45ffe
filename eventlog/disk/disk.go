// Package disk owns the few file operations whose result must survive a power cut.
package disk

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

// Sync flushes a file, or the names in a folder. Some network shares have no
// flush for folders, and leave it to their server to keep the names.
func Sync(path string) error {
	err := flush(path)
	if unsupported(err) {
		if info, statErr := os.Stat(path); statErr == nil && info.IsDir() {
			return nil
		}
	}
	return err
}

// RequireSync flushes a data folder, and refuses one whose file system has no flush for folders.
func RequireSync(dir string) error {
	err := flush(dir)
	if unsupported(err) {
		return fmt.Errorf("%s is on a file system that refuses fsync on folders, so a power cut could lose "+
			"acknowledged messages; keep the data folder on a local disk: %w", dir, err)
	}
	return err
}

func unsupported(err error) bool {
	return errors.Is(err, syscall.EINVAL) || errors.Is(err, errors.ErrUnsupported)
}

func flush(path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}

// MkdirAll makes a folder and its parents, and flushes the name of each that it made.
func MkdirAll(dir string, perm fs.FileMode) error {
	if info, err := os.Stat(dir); err == nil && info.IsDir() {
		return nil
	}
	parent := filepath.Dir(dir)
	if parent != dir {
		if err := MkdirAll(parent, perm); err != nil {
			return err
		}
	}
	if err := os.MkdirAll(dir, perm); err != nil {
		return err
	}
	return Sync(parent)
}

// WriteNew makes a file, and any folder above it, without flushing them. It fails if the file exists.
func WriteNew(path string, data []byte, perm fs.FileMode) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, perm)
	if err != nil {
		return err
	}
	_, err = f.Write(data)
	return errors.Join(err, f.Close())
}

// Replace gives path the content data, readable by its owner alone. A stop
// leaves the old content or the new, and perhaps a file named path+".partial".
func Replace(path string, data []byte) error {
	partial := path + ".partial"
	f, err := os.OpenFile(partial, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = f.Write(data)
	if err = errors.Join(err, f.Sync(), f.Close()); err != nil {
		return errors.Join(err, os.Remove(partial))
	}
	if err := os.Rename(partial, path); err != nil {
		return err
	}
	return Sync(filepath.Dir(path))
}
