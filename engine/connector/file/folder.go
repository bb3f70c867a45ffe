// Package file owns the source that reads a folder and the destination that writes to one. Together they
// move each message exactly once, whenever the process stops.
package file

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// The program at the other end of a folder is often another user, let in by group.
const (
	folderMode = 0o750
	fileMode   = 0o640
)

// state tells a file from a changed or a different one.
type state struct {
	regular  bool
	size     int64
	inode    uint64
	modified int64
	born     int64 // inodes are reused, so a second `cp -p` of one file differs only in this
}

func listNames(dir string) ([]string, error) {
	f, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return f.Readdirnames(-1)
}

// move renames a file into dir as name or, if that is taken, as name with a number before its extension.
func move(from, dir, name string) error {
	const (
		counted = 9   // past this many, counting would cost a try for each earlier namesake
		longest = 220 // leaves room for the number in a name of 255 bytes
	)
	err := renameNew(from, filepath.Join(dir, name))
	name = strings.ToValidUTF8(name[max(0, len(name)-longest):], "")
	extension := filepath.Ext(name)
	for try := int64(2); errors.Is(err, fs.ErrExist) && try <= 2*counted; try++ {
		n := try
		if try > counted {
			n = time.Now().UnixNano()
		}
		err = renameNew(from, filepath.Join(dir, strings.TrimSuffix(name, extension)+"."+strconv.FormatInt(n, 10)+extension))
	}
	return err
}

// renameNew never replaces a file. Network file systems cannot promise that in one step, so there it looks first.
func renameNew(from, to string) error {
	err := uninterrupted(func() error { return renameExclusive(from, to) })
	if !errors.Is(err, errors.ErrUnsupported) {
		return err
	}
	if _, err := os.Lstat(to); err == nil {
		return fs.ErrExist
	}
	return os.Rename(from, to)
}

func uninterrupted(call func() error) error {
	for {
		if err := call(); !errors.Is(err, syscall.EINTR) {
			return err
		}
	}
}

// nameless drops the path from an error, since a file's name can identify a patient.
func nameless(err error) error {
	var (
		path *fs.PathError
		link *os.LinkError
	)
	switch {
	case errors.As(err, &path):
		return path.Err
	case errors.As(err, &link):
		return link.Err
	}
	return err
}
