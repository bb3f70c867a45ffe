package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"ebb/eventlog/disk"
)

// A newFile is readable by its owner alone, gets its name only when it is
// whole and on disk, and never takes the place of another file.
type newFile struct {
	*os.File
	path string
}

// createFile is called before the work whose result the file will hold, so
// that a bad path is refused while nothing has been done.
func createFile(path string) (*newFile, error) {
	if _, err := os.Lstat(path); err == nil {
		return nil, alreadyThere(path)
	}
	f, err := os.CreateTemp(filepath.Dir(path), filepath.Base(path)+".*.partial")
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return nil, refusal("unwritable", fmt.Sprintf("cannot write %s: %v", path, pathErr.Err),
			"name a file in a folder that exists and that you can write to")
	}
	return &newFile{f, path}, err
}

func (f *newFile) keep() error {
	if err := errors.Join(f.Sync(), f.Close()); err != nil {
		return err
	}
	// An empty file reserves the name, and is then replaced. Unlike a hard link, this works on a removable disk.
	claim, err := os.OpenFile(f.path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if errors.Is(err, fs.ErrExist) {
		return alreadyThere(f.path)
	} else if err != nil {
		return err
	}
	if err := errors.Join(claim.Close(), os.Rename(f.Name(), f.path)); err != nil {
		return err
	}
	return disk.Sync(filepath.Dir(f.path))
}

// discard removes the partial file. After keep there is none.
func (f *newFile) discard() {
	_ = f.Close()
	_ = os.Remove(f.Name())
}

func alreadyThere(path string) error {
	return refusal("exists", path+" already exists",
		"ebb never overwrites a file: choose another name, or move that one away")
}
