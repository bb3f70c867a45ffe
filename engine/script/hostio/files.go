package hostio

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"
)

// FileRequest is one call of node:fs/promises, as bundler/js/fs.js sends it.
type FileRequest struct {
	Op, Path, To     string
	Data             []byte
	Flag             string
	Mode             uint32
	Recursive, Force bool
	Flush            bool
}

// FileAnswer is the outcome of a FileRequest.
type FileAnswer struct {
	Code, Message string // set on failure
	Data          []byte
	Entries       []FileEntry
}

// FileEntry is a file that stat or readdir found.
type FileEntry struct {
	Name               string
	File, Folder, Link bool
	Size               int64
	Modified           float64 // unix milliseconds
}

var writeFlags = map[string]int{"w": os.O_TRUNC, "wx": os.O_EXCL, "a": os.O_APPEND, "ax": os.O_APPEND | os.O_EXCL}

// errFolder is Node's own refusal to rm a folder without `recursive`.
var errFolder = errors.New("the path is a folder: pass { recursive: true }")

// In returns a copy that shares no memory with the script, and whose relative paths start at dir.
func (r FileRequest) In(dir string) FileRequest {
	for _, path := range []*string{&r.Path, &r.To} {
		// An empty path must stay one: it names nothing, and joined it would name the whole project.
		if *path != "" && !filepath.IsAbs(*path) {
			*path = filepath.Join(dir, *path)
		}
	}
	r.Data = bytes.Clone(r.Data)
	return r
}

// Do performs the operation. A failure has the code that Node would give it.
func (r FileRequest) Do(context.Context) (answer FileAnswer) {
	var err error
	switch r.Op {
	case "read":
		answer.Data, err = r.read()
	case "write":
		err = r.write()
	case "unlink":
		err = syscall.Unlink(r.Path)
	case "rm":
		err = r.remove()
	case "rename":
		err = syscall.Rename(r.Path, r.To)
	case "mkdir":
		if r.Recursive {
			err = os.MkdirAll(r.Path, fs.FileMode(r.Mode))
		} else {
			err = os.Mkdir(r.Path, fs.FileMode(r.Mode))
		}
	case "stat":
		answer.Entries, err = r.stat()
	case "readdir":
		answer.Entries, err = r.list()
	}
	if err == nil {
		return answer
	}
	code := "ERR_INVALID_ARG_VALUE"
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		code, err = unix.ErrnoName(errno), errno
	} else if errors.Is(err, errFolder) {
		code = "ERR_FS_EISDIR"
	} else if errors.Is(err, errTooLarge) {
		code = "ERR_FS_FILE_TOO_LARGE"
	}
	return FileAnswer{Code: code, Message: fmt.Sprintf("%s: %v, %s '%s'", code, err, r.Op, r.Path)}
}

func (r FileRequest) read() ([]byte, error) {
	file, err := os.Open(r.Path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return readAll(file)
}

func (r FileRequest) write() error {
	flag, ok := writeFlags[r.Flag]
	if !ok {
		return fmt.Errorf("the flag %q is not one of w, wx, a and ax", r.Flag)
	}
	file, err := os.OpenFile(r.Path, os.O_WRONLY|os.O_CREATE|flag, fs.FileMode(r.Mode))
	if err != nil {
		return err
	}
	if _, err = file.Write(r.Data); err == nil && r.Flush {
		err = file.Sync()
	}
	return errors.Join(err, file.Close())
}

func (r FileRequest) remove() error {
	info, err := os.Lstat(r.Path)
	switch {
	case err != nil:
	case r.Recursive:
		err = os.RemoveAll(r.Path)
	case info.IsDir():
		err = errFolder
	default:
		err = os.Remove(r.Path)
	}
	if r.Force && errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

func (r FileRequest) stat() ([]FileEntry, error) {
	info, err := os.Stat(r.Path)
	if err != nil {
		return nil, err
	}
	entry := entryOf(info.Name(), info.Mode())
	entry.Size = info.Size()
	entry.Modified = float64(info.ModTime().UnixMicro()) / 1000
	return []FileEntry{entry}, nil
}

func (r FileRequest) list() ([]FileEntry, error) {
	found, err := os.ReadDir(r.Path)
	entries := make([]FileEntry, len(found))
	for i, entry := range found {
		entries[i] = entryOf(entry.Name(), entry.Type())
	}
	return entries, err
}

func entryOf(name string, mode fs.FileMode) FileEntry {
	return FileEntry{Name: name, File: mode.IsRegular(), Folder: mode.IsDir(), Link: mode&fs.ModeSymlink != 0}
}
